"""Stops a live run from another process."""

import contextlib
import socket
import time

import psutil

from go_engine.common.errors import KosumiError
from kosumi.run.directory import RunDirectory

_STOP_TIMEOUT_SECONDS = 300
_POLL_SECONDS = 0.2


def stop_driver(run: RunDirectory) -> None:
    """Send SIGTERM to the driver of `run`, and wait until it releases the run's lock."""
    if not (starts := list(run.starts.read_entries())):
        raise KosumiError(f"{run.starts.path} has no valid entry: send the driver SIGTERM yourself")
    start = starts[-1]
    if start["host"] != socket.gethostname():
        raise KosumiError(f"the driver of {run.path} runs on {start['host']}: stop it there")
    with contextlib.suppress(psutil.NoSuchProcess):
        driver = psutil.Process(start["pid"])
        if "train" in driver.cmdline():  # the process id may have been reused
            driver.terminate()
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    while run.is_live():
        if time.monotonic() > deadline:
            raise KosumiError(
                f"process {start['pid']} did not stop within {_STOP_TIMEOUT_SECONDS} s; "
                "killing it loses no stored games"
            )
        time.sleep(_POLL_SECONDS)
