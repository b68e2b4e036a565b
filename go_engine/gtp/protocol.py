"""GTP framing: parsing of request lines, and writing of responses."""

import os
import queue
import re
import threading
from typing import BinaryIO, NamedTuple, TextIO

MAX_LINE_BYTES = 65536

_MAX_QUEUED_LINES = 64
_END_OF_INPUT = b""
# Control characters other than tab, and the byte order mark.
_IGNORED_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ufeff]")


class Request(NamedTuple):
    """One parsed command line."""

    id: str  # empty if the command has none
    name: str
    arguments: list[str]
    is_too_long: bool = False


def parse_request(line: bytes) -> Request | None:
    """Return the request in `line`, or None if the line is blank or a comment."""
    text = _IGNORED_CHARACTERS.sub("", os.fsdecode(line)).partition("#")[0]
    words = [word for word in text.replace("\t", " ").split(" ") if word]
    if not words:
        return None
    request_id = words.pop(0) if words[0].isascii() and words[0].isdecimal() else ""
    return Request(request_id, words[0] if words else "", words[1:], len(line) > MAX_LINE_BYTES)


class Channel:
    """The engine's end of a GTP connection.

    A background thread reads the input, so that a search can poll for a new command.
    """

    def __init__(self, input_stream: BinaryIO, output_stream: TextIO) -> None:
        self._output_stream = output_stream
        self._lines: queue.Queue[bytes] = queue.Queue(_MAX_QUEUED_LINES)
        self._peeked_line: bytes | None = None
        self._request_id = ""
        self._is_streaming = False
        threading.Thread(target=self._read_lines, args=(input_stream,), daemon=True).start()

    def has_input(self, timeout_seconds: float = 0.0) -> bool:
        """Return whether any line, or the end of the input, arrives within `timeout_seconds`."""
        if self._peeked_line is None and (timeout_seconds or not self._lines.empty()):
            try:
                self._peeked_line = self._lines.get(timeout=timeout_seconds)
            except queue.Empty:
                return False
        return self._peeked_line is not None

    def receive_request(self) -> Request | None:
        """Block until the next request and return it, or return None at the end of the input."""
        while line := self._lines.get() if self._peeked_line is None else self._peeked_line:
            self._peeked_line = None
            if request := parse_request(line):
                self._request_id = request.id
                return request
        return None

    def begin_stream(self) -> None:
        """Send the success header now. `send_line` then adds lines, until `send_response`."""
        self._is_streaming = True
        self.send_line(f"={self._request_id}")

    def send_line(self, line: str) -> None:
        print(line, file=self._output_stream, flush=True)

    def send_response(self, text: str, *, success: bool = True) -> None:
        """Send the response to the current request, or end the stream with `text` as last line."""
        if self._is_streaming:
            self.send_line(text + "\n" if text else "")
        else:
            self.send_line(f"{'=' if success else '?'}{self._request_id} {text}\n")
        self._is_streaming = False

    def _read_lines(self, input_stream: BinaryIO) -> None:
        while line := input_stream.readline(MAX_LINE_BYTES + 1):
            self._lines.put(line)
            while line and not line.endswith(b"\n"):  # discards the rest of an overlong line
                line = input_stream.readline(MAX_LINE_BYTES)
        self._lines.put(_END_OF_INPUT)
