"""An engine's subprocess, whose reads are bounded in time and in memory."""

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Sequence

import psutil

_READ_BYTES = 2**16
_STDERR_TAIL_BYTES = 500
_POLL_SECONDS = 0.2
_STDERR_TIMEOUT_SECONDS = 1


class OutputLimitError(Exception):
    """A line is longer than the caller allows."""


class EngineProcess:
    """Only `kill` may be called from another thread."""

    def __init__(self, command: Sequence[str]) -> None:
        # In its own session, the engine can be killed together with a wrapper script's children.
        self._process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        self.pid = self._process.pid
        self._stdin = self._process.stdin
        self._stdout = self._process.stdout
        os.set_blocking(self._stdin.fileno(), False)
        self._unread = bytearray()
        self._is_killed = False
        self._stderr_tail = b""
        # An engine blocks if its standard error is not drained, even between commands.
        self._stderr_thread = threading.Thread(target=self._drain_stderr, daemon=True)
        self._stderr_thread.start()

    def write_line(self, line: str, deadline: float) -> None:
        """Raise TimeoutError if the engine's input is still full at the monotonic `deadline`."""
        unwritten = line.encode() + b"\n"
        # If the engine has exited, the next read reports it.
        with contextlib.suppress(BrokenPipeError):
            while unwritten and self._wait(self._stdin.fileno(), selectors.EVENT_WRITE, deadline):
                unwritten = unwritten[self._stdin.write(unwritten) or 0 :]

    def read_line(self, deadline: float, max_bytes: int) -> bytes:
        """Return the next line with its line break, or b"" at the end of the output.

        Raises:
            TimeoutError: if the line is incomplete at the monotonic `deadline`.
            OutputLimitError: if it is longer than `max_bytes`.
        """
        while not (length := self._unread.find(b"\n") + 1) and len(self._unread) <= max_bytes:
            is_readable = self._wait(self._stdout.fileno(), selectors.EVENT_READ, deadline)
            if not (is_readable and (chunk := self._stdout.read(_READ_BYTES))):
                return b""
            self._unread += chunk
        if not 0 < length <= max_bytes:
            raise OutputLimitError
        line = bytes(self._unread[:length])
        del self._unread[:length]
        return line

    def wait_for_exit(self, timeout_seconds: float) -> int | None:
        """Return the exit status, or None if the process is still running after the timeout."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(timeout_seconds)
        return None

    def read_stderr_tail(self) -> str:
        """Return the end of the standard error. Call `kill` first, so that it is complete."""
        self._stderr_thread.join(_STDERR_TIMEOUT_SECONDS)
        return self._stderr_tail.decode(errors="replace").strip()

    def kill(self) -> None:
        """Kill the engine with its descendants, and end any read or write."""
        if self._is_killed:
            return
        self._is_killed = True
        descendants = []  # a wrapper such as `timeout` moves its child to another process group
        if self._process.returncode is None:
            with contextlib.suppress(psutil.Error):
                descendants = psutil.Process(self.pid).children(recursive=True)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        for descendant in descendants:
            with contextlib.suppress(psutil.Error):
                descendant.kill()

    def close(self) -> None:
        self.kill()
        self._stdin.close()
        self._stdout.close()
        self._process.wait()

    def _wait(self, descriptor: int, event: int, deadline: float) -> bool:
        """Wait until `descriptor` is ready for `event`. Return False after a call of `kill`."""
        with selectors.PollSelector() as selector:
            selector.register(descriptor, event)
            while not self._is_killed:
                if (seconds_left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                if selector.select(min(seconds_left, _POLL_SECONDS)):
                    return True
        return False

    def _drain_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while chunk := stderr.read(_READ_BYTES):
                self._stderr_tail = (self._stderr_tail + chunk)[-_STDERR_TAIL_BYTES:]
