"""A GTP client that runs an engine as a subprocess."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Self

from go_engine.common.errors import KosumiError
from go_engine.gtp.engine_process import EngineProcess, OutputLimitError

DEFAULT_TIMEOUT_SECONDS = 600
MAX_RESPONSE_BYTES = 4 * 2**20  # an analysis line with every move's ownership takes 1.5 MB
_EXIT_TIMEOUT_SECONDS = 5
# Any command ends a stream. This one has no side effects, and every engine implements it.
_END_STREAM_COMMAND = "name"


class GtpTimeoutError(KosumiError):
    """The engine did not respond within the timeout, and was killed."""


class GtpExitError(KosumiError):
    """The engine exited, or closed its output, before it completed a response."""


class GtpOutputError(KosumiError):
    """The engine wrote over `MAX_RESPONSE_BYTES` without completing a response, and was killed."""


class GtpCommandError(KosumiError):
    """The engine rejected a command. It still accepts further commands."""


class GtpClient:
    """A connection to one engine process, whose errors quote the end of its standard error.

    Call `close`, or use the client as a context manager. Only `kill` is thread-safe.
    """

    def __init__(
        self, command: Sequence[str], timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        """Start the engine with the argument list `command`, without a shell.

        `timeout_seconds` applies to each response, and to each line of a stream.
        """
        self.program = command[0]
        self._timeout_seconds = timeout_seconds
        self._process = EngineProcess(command)
        self._reset_limits()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    def send_command(self, command: str) -> str:
        """Send `command`, and return the text of the response without the leading `=`.

        Raises:
            GtpCommandError: if the engine rejects `command`.
            GtpExitError: if the engine exits first.
            GtpOutputError: if the response is too long.
            GtpTimeoutError: if the response is incomplete after the timeout.
        """
        self._write_command(command)
        return self._read_response(command)

    @contextlib.contextmanager
    def stream_command(self, command: str) -> Iterator[Iterator[str]]:
        """Send a streaming command such as `lz-analyze`, and provide an iterator over its lines.

        The block is entered once the engine has accepted `command`. Leaving it without an
        exception ends the stream and discards the unread lines. The errors are those of
        `send_command`.
        """
        self._write_command(command)
        self._read_first_line(command)
        is_ended = False

        def read_lines() -> Iterator[str]:
            nonlocal is_ended
            while not is_ended:
                self._reset_limits()
                if line := self._read_line(command).strip():
                    yield line
                is_ended = not line

        yield read_lines()
        self._write_command(_END_STREAM_COMMAND)
        while not is_ended:
            self._bytes_left = MAX_RESPONSE_BYTES
            is_ended = self._read_line(command).isspace()
        self._read_response(_END_STREAM_COMMAND)

    def kill(self) -> None:
        """Kill the engine, so that a pending command raises GtpExitError."""
        self._process.kill()

    def close(self) -> None:
        """Kill the engine, close its pipes and wait for it to exit."""
        self._process.close()

    def _reset_limits(self) -> None:
        self._deadline = time.monotonic() + self._timeout_seconds
        self._bytes_left = MAX_RESPONSE_BYTES

    def _write_command(self, command: str) -> None:
        self._reset_limits()
        try:
            self._process.write_line(command, self._deadline)
        except TimeoutError:
            raise self._abort_on_timeout(command) from None

    def _read_response(self, command: str) -> str:
        return self._read_text(self._read_first_line(command), command)

    def _read_first_line(self, command: str) -> str:
        """Return the first line of a success response, skipping any output that precedes it."""
        while not (line := self._read_line(command)).startswith(("=", "?")):
            pass
        if line.startswith("?"):
            reason = self._read_text(line, command)
            raise GtpCommandError(f"GTP engine {self.program} rejected {command!r}: {reason}")
        return line

    def _read_text(self, first_line: str, command: str) -> str:
        """Read up to the empty line that ends a response, and return the response's text."""
        lines = [first_line[1:]]
        while (line := self._read_line(command)).strip():
            lines.append(line)
        return "".join(lines).strip()

    def _read_line(self, command: str) -> str:
        try:
            line = self._process.read_line(self._deadline, self._bytes_left)
        except TimeoutError:
            raise self._abort_on_timeout(command) from None
        except OutputLimitError:
            cause = f"wrote over {MAX_RESPONSE_BYTES:,} bytes"
            raise self._abort(GtpOutputError, cause, command) from None
        if not line:
            status = self._process.wait_for_exit(_EXIT_TIMEOUT_SECONDS)
            cause = "closed its output" if status is None else f"exited with status {status}"
            raise self._abort(GtpExitError, cause, command)
        self._bytes_left -= len(line)
        return line.decode(errors="replace").replace("\r", "")

    def _abort_on_timeout(self, command: str) -> KosumiError:
        return self._abort(GtpTimeoutError, f"timed out after {self._timeout_seconds:g} s", command)

    def _abort(self, error_type: type[KosumiError], cause: str, command: str) -> KosumiError:
        """Kill the engine, and return the error to raise."""
        self._process.kill()
        message = f"GTP engine {self.program} {cause} on {command!r}"
        if stderr_tail := self._process.read_stderr_tail():
            message += f"; its standard error ends with {stderr_tail!r}"
        return error_type(message)
