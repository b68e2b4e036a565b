"""Conversion between move indices, GTP vertices and SGF points.

| System | Top left of 9x9 | Bottom right | Pass   |
|--------|-----------------|--------------|--------|
| move   | 0               | 80           | 81     |
| GTP    | A9              | J1           | `pass` |
| SGF    | aa              | ii           | empty  |
"""

import functools
import re
from string import ascii_letters

from go_engine.common.errors import KosumiError
from go_engine.common.validation import check_integer, check_type
from go_engine.rules.board import MAX_SIZE, MIN_SIZE

GTP_COLUMNS = "ABCDEFGHJKLMNOPQRSTUVWXYZ"


class OffBoardError(KosumiError):
    """A well-formed vertex lies outside the board."""


def to_gtp(move: int, size: int) -> str:
    """Return the GTP vertex of `move`, such as `D4` or `pass`, on a `size` x `size` board."""
    size = check_board_size(size)
    row, column = divmod(check_integer("move", move, 0, size * size), size)
    return "pass" if row == size else f"{GTP_COLUMNS[column]}{size - row}"


@functools.cache
def get_vertices(size: int) -> tuple[str, ...]:
    """Return the GTP vertex of each move on a `size` x `size` board."""
    return tuple(to_gtp(move, size) for move in range(size * size + 1))


def from_gtp(vertex: str, size: int) -> int:
    """Return the move for a case-insensitive GTP `vertex` on a `size` x `size` board.

    Raises:
        OffBoardError: if `vertex` is well-formed but outside the board.
        KosumiError: if `vertex` is malformed.
    """
    check_type("vertex", vertex, str, "a string such as 'D4' or 'pass'")
    size = check_board_size(size)
    if vertex.lower() == "pass":
        return size * size
    match = re.fullmatch(r"([A-HJ-Z])([0-9]{1,2})", vertex, re.IGNORECASE | re.ASCII)
    if not match:
        raise KosumiError(f"{vertex!r} is not a vertex such as D4")
    row = size - int(match[2])
    column = GTP_COLUMNS.index(match[1].upper())
    if not (0 <= row < size and column < size):
        raise OffBoardError(f"{vertex} is off the {size}x{size} board")
    return row * size + column


def to_sgf(move: int, size: int) -> str:
    """Return the SGF point of `move`, which is the empty string for a pass."""
    row, column = divmod(move, size)
    return "" if row == size else ascii_letters[column] + ascii_letters[row]


def from_sgf(point: str, size: int) -> int:
    """Return the move for an SGF `point`. Both the empty string and FF[3]'s `tt` are a pass."""
    if point in ("", "tt"):
        return size * size
    if not re.fullmatch("[a-zA-Z]{2}", point):
        raise KosumiError(f"{point[:20]!r} is not an SGF point such as 'dd'")
    column, row = map(ascii_letters.index, point)
    if max(row, column) >= size:
        raise OffBoardError(f"{point!r} is off the board, whose size is {size}x{size}")
    return row * size + column


def check_board_size(size: object) -> int:
    return check_integer("board size", size, MIN_SIZE, MAX_SIZE)
