"""Removes the compilation caches of versions that are no longer in use."""

import contextlib
import fcntl
import os
import shutil
import time
from pathlib import Path

import filelock

COMPILE_LOCK_NAME = "lock"
DIRECTORY_NAME_LENGTH = 16  # hexadecimal digits
MAX_IDLE_SECONDS = 14 * 24 * 3600


def mark_cache_in_use(directory: Path) -> None:
    """Record the time of use, and hold a shared lock on `directory` until this process exits."""
    with contextlib.suppress(OSError):  # the first compilation reports an unusable directory
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.utime(descriptor)


def remove_unused_caches(parent_directory: Path) -> None:
    """Remove each cache that no process holds, and none has opened for `MAX_IDLE_SECONDS`."""
    for directory in parent_directory.glob("[0-9a-f]" * DIRECTORY_NAME_LENGTH):
        with contextlib.suppress(OSError):  # includes a lock that another process holds
            if time.time() - directory.stat().st_mtime > MAX_IDLE_SECONDS:
                _remove_cache(directory)


def _remove_cache(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Releases before 0.20 hold only this lock, while they load or save a kernel.
        with filelock.FileLock(directory / COMPILE_LOCK_NAME, timeout=0):
            shutil.rmtree(directory)
    finally:
        os.close(descriptor)
