"""Parsing of command arguments. Errors use the messages of the GTP specification."""

import re
from collections import deque
from collections.abc import Iterable

from go_engine.common.errors import KosumiError
from go_engine.rules.colours import COLOURS_BY_GTP_NAME
from go_engine.rules.coordinates import OffBoardError, from_gtp

_INTEGER_PATTERN = re.compile(r"[+-]?[0-9]{1,10}")
_FLOAT_PATTERN = re.compile(r"[+-]?([0-9]{1,30}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")


class GtpSyntaxError(KosumiError):
    """An argument is missing, malformed or unexpected."""

    def __init__(self) -> None:
        super().__init__("syntax error")


def parse_integer(word: str) -> int:
    """Return `word` as a GTP integer, which is never negative."""
    if not _INTEGER_PATTERN.fullmatch(word) or int(word) < 0:
        raise GtpSyntaxError
    return int(word)


def parse_vertex(word: str, board_size: int, off_board_message: str) -> int:
    """Return the move for the vertex `word`. One off the board fails with `off_board_message`."""
    try:
        return from_gtp(word, board_size)
    except OffBoardError:
        raise KosumiError(off_board_message) from None
    except KosumiError:
        raise GtpSyntaxError from None


class ArgumentReader:
    """The unread arguments of one command. The reader is true while any remain.

    Each `read_*` method consumes its arguments, and raises `GtpSyntaxError` if one is missing or
    malformed.
    """

    def __init__(self, words: Iterable[str]) -> None:
        self._words = deque(words)

    def __bool__(self) -> bool:
        return bool(self._words)

    def peek(self) -> str:
        """Return the next argument in lower case without consuming it, or "" if there is none."""
        return self._words[0].lower() if self._words else ""

    def expect_end(self) -> None:
        if self._words:
            raise GtpSyntaxError

    def read_word(self) -> str:
        if not self._words:
            raise GtpSyntaxError
        return self._words.popleft()

    def read_remaining(self) -> list[str]:
        return [self.read_word() for _ in range(len(self._words))]

    def read_colour(self) -> int:
        if (colour := COLOURS_BY_GTP_NAME.get(self.read_word().lower())) is None:
            raise GtpSyntaxError
        return colour

    def read_integer(self) -> int:
        return parse_integer(self.read_word())

    def read_float(self) -> float:
        if not _FLOAT_PATTERN.fullmatch(word := self.read_word()):
            raise GtpSyntaxError
        return float(word)

    def read_boolean(self) -> bool:
        if (word := self.read_word().lower()) not in ("true", "false"):
            raise GtpSyntaxError
        return word == "true"

    def read_vertex(self, board_size: int, off_board_message: str = "illegal move") -> int:
        return parse_vertex(self.read_word(), board_size, off_board_message)
