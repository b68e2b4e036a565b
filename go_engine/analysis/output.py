"""Writes responses as JSON lines, on a thread of its own."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

import pydantic_core


class ResponseWriter:
    """Writes responses in the order of their submission. It is thread-safe.

    Submitting does not wait for the client, which may write all its queries before it reads.
    """

    def __init__(self, stream: BinaryIO, max_backlog: int, on_failure: Callable[[], None]) -> None:
        """`send` blocks while `max_backlog` responses are unwritten.

        After the first failed write, `on_failure` is called and all responses are dropped.
        """
        self.error: OSError | None = None
        self._stream = stream
        self._on_failure = on_failure
        self._backlog = threading.Semaphore(max_backlog)
        self._executor = ThreadPoolExecutor(1, "output")

    def send(self, response: Mapping[str, Any], *, wait: bool = False) -> None:
        """Submit `response`. With `wait`, return only once it is written."""
        if self.error:
            return
        line = pydantic_core.to_json(response, inf_nan_mode="null") + b"\n"
        self._backlog.acquire()
        written = self._executor.submit(self._write_line, line)
        if wait:
            written.result()

    def close(self) -> None:
        """Wait until the backlog is written."""
        self._executor.shutdown()

    def _write_line(self, line: bytes) -> None:
        self._backlog.release()
        if self.error:
            return
        try:
            self._stream.write(line)
            self._stream.flush()
        except OSError as error:
            self.error = error
            self._on_failure()
