"""Moves and setup stones, and their validation against a board size."""

from collections.abc import Iterable
from typing import NamedTuple

from go_engine.common.errors import KosumiError
from go_engine.common.validation import check_integer, convert_integer, format_rejection
from go_engine.rules.colours import check_colour
from go_engine.rules.coordinates import from_gtp


class IllegalMoveError(KosumiError):
    """The rules forbid a move. The game is unchanged."""


class Move(NamedTuple):
    """A move or a setup stone of one colour."""

    colour: int
    point: int  # `row * size + column` from the top left; `size * size` is a pass


def parse_move(point: int | str, size: int) -> int:
    """Return `point` as a move index that is on the board or a pass."""
    if isinstance(point, str):
        return from_gtp(point, size)
    move = convert_integer(point)
    if move is not None and 0 <= move <= size * size:
        return move
    allowed = f"an integer from 0 to {size * size} or a vertex such as 'D4'"
    message = format_rejection("move", point, allowed)
    if move is None:
        raise KosumiError(message)
    raise IllegalMoveError(f"{message} (off the board)")


def check_setup(setup: Iterable[Move], size: int) -> tuple[Move, ...]:
    """Return `setup` as a tuple of stones on distinct points of the board."""
    try:
        entries = iter(setup)
    except TypeError:
        raise KosumiError(format_rejection("setup", setup, "an iterable of Move")) from None
    stones: dict[int, Move] = {}
    for index, entry in enumerate(entries):
        name = f"setup[{index}]"
        stone = _check_setup_stone(name, entry, size)
        if stone.point in stones:
            message = format_rejection(f"{name}.point", stone.point, "an unoccupied point")
            raise IllegalMoveError(message)
        stones[stone.point] = stone
    return tuple(stones.values())


def _check_setup_stone(name: str, entry: Move, size: int) -> Move:
    try:
        colour, point = entry
    except (TypeError, ValueError):
        raise KosumiError(format_rejection(name, entry, "a Move(colour, point)")) from None
    colour = check_colour(f"{name}.colour", colour)
    try:
        return Move(colour, check_integer(f"{name}.point", point, 0, size * size - 1))
    except KosumiError as error:
        raise IllegalMoveError(str(error)) from None
