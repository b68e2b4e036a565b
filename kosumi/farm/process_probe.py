"""Finds out whether a process works, waits or is stopped, without its cooperation."""

import contextlib
import sys
import time
from collections import Counter
from pathlib import Path

import filelock
import psutil

from kosumi.farm.stall_detector import ProcessState

_SAMPLE_COUNT = 10
_SAMPLE_INTERVAL_SECONDS = 0.1
_MIN_RUNNING_CPU_SECONDS = 0.1  # the background threads of an idle Ray worker use a tenth of it


def probe_process(pid: int, compile_lock_path: Path) -> ProcessState:
    """Observe process `pid` on this node for a second.

    It counts as running if it only lacks a free core, or if it may be waiting for another process
    to compile a kernel.
    """
    process = psutil.Process(pid)
    if process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
        return "stopped"
    initial_cpu_seconds = get_cpu_seconds(process)
    runnable_counts: Counter[int] = Counter()
    for _ in range(_SAMPLE_COUNT):
        runnable_counts.update(_list_runnable_threads(process))
        time.sleep(_SAMPLE_INTERVAL_SECONDS)
    is_running = (
        get_cpu_seconds(process) - initial_cpu_seconds >= _MIN_RUNNING_CPU_SECONDS
        or max(runnable_counts.values(), default=0) > _SAMPLE_COUNT / 2
        or _is_locked(compile_lock_path)
    )
    return "running" if is_running else "idle"


def get_cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _list_runnable_threads(process: psutil.Process) -> list[int]:
    if sys.platform != "linux":  # only there is a thread's id also a process id
        return []
    thread_ids = []
    for thread in process.threads():
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(thread.id).status() == psutil.STATUS_RUNNING:
                thread_ids.append(thread.id)
    return thread_ids


def _is_locked(path: Path) -> bool:
    try:
        with filelock.FileLock(path, blocking=False):
            return False
    except filelock.Timeout:
        return True
