"""The Ray actor class, which runs one role object in its own process."""

import logging
import os
import queue
import time
from collections.abc import Callable
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any, NamedTuple

USER_HOME_VARIABLE = "KOSUMI_USER_HOME"


class CallReport(NamedTuple):
    """Accompanies the result of each of the driver's calls, and covers the time since the last."""

    cpu_seconds: float
    busy_seconds: float  # wall time in calls, including those of other actors
    warnings: list[str]


class ProcessInfo(NamedTuple):
    pid: int
    device: str
    compile_lock_path: Path


class RoleHost:
    """Untyped by itself. `ManagedActor` and `PeerMethod` are its typed interfaces."""

    def __init__(self, thread_count: int, has_gpu: bool) -> None:
        # torch reads these variables on import, so the role is built in a later call.
        os.environ["OMP_NUM_THREADS"] = str(thread_count)
        if not has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        if USER_HOME_VARIABLE in os.environ:  # only Ray's daemons need the private home directory
            os.environ["HOME"] = os.environ[USER_HOME_VARIABLE]
        self._log_records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        for package in ("evaluator", "go_engine", "kosumi", "learner"):
            logging.getLogger(package).addHandler(QueueHandler(self._log_records))
        self._busy_seconds = 0.0
        self._peer_call_error: Exception | None = None

    def build_role(
        self, factory: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> tuple[ProcessInfo, CallReport]:
        """Create the role. Start-up does not count as its CPU time."""
        from go_engine.common.jit import get_compile_lock_path
        from go_engine.inference.devices import get_default_device

        self._role = factory(*args, **kwargs)
        process = ProcessInfo(os.getpid(), get_default_device(), get_compile_lock_path())
        self._reported_cpu_seconds = time.process_time()
        return process, self._create_report()

    def call_role(self, method_name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, CallReport]:
        """Serve the driver. If another actor's call has failed, raise its error instead."""
        if self._peer_call_error is not None:
            raise self._peer_call_error
        return self._run_method(method_name, args, kwargs), self._create_report()

    def serve_peer(self, method_name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Serve another actor, and return None on failure. Only the driver handles errors."""
        if self._peer_call_error is None:
            try:
                return self._run_method(method_name, args, kwargs)
            except Exception as error:
                self._peer_call_error = error
        return None

    def _run_method(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        start_time = time.monotonic()
        result = getattr(self._role, name)(*args, **kwargs)
        self._busy_seconds += time.monotonic() - start_time
        return result

    def _create_report(self) -> CallReport:
        cpu_seconds = time.process_time() - self._reported_cpu_seconds
        records = (self._log_records.get() for _ in range(self._log_records.qsize()))
        report = CallReport(
            cpu_seconds, self._busy_seconds, [item.getMessage() for item in records]
        )
        self._reported_cpu_seconds += cpu_seconds
        self._busy_seconds = 0.0
        return report
