"""Placement of handicap stones, and recognition of a handicap that no client declared."""

from collections.abc import Sequence

import numpy as np

from go_engine.rules.board import BLACK, WHITE

# Directions from the centre as (up, right), in the order of the GTP specification.
_CORNERS = ((-1, -1), (1, 1), (1, -1), (-1, 1))
_SIDES = ((0, -1), (0, 1), (-1, 0), (1, 0))
_CENTRE = (0, 0)

_EDGE_DISTANCE_WEIGHT = 1.5  # relative to the distance from a stone


def infer_handicap(
    setup: Sequence[tuple[int, int]], moves: Sequence[tuple[int, int]], pass_move: int
) -> int:
    """Return the number of black stones that a game starts with, or 0 if they are no handicap.

    `setup` and `moves` hold (colour, point) pairs. Clients send handicap stones as either. They
    send other setup positions in the same way, but follow them with consecutive white stones.
    """
    if any(colour == WHITE for colour, _ in setup):
        return 0
    move_count = 0
    for colour, point in moves:
        if colour != BLACK or point == pass_move:
            break
        move_count += 1
    replies = moves[move_count : move_count + 2]
    is_setup = sum(colour == WHITE and point != pass_move for colour, point in replies) == 2
    stone_count = len(setup) + move_count
    return 0 if is_setup or stone_count < 2 else stone_count


def get_max_fixed_handicap(size: int) -> int:
    """Return the largest handicap for which GTP defines a placement on a board of `size`."""
    if size < 7:
        return 0
    return 9 if size % 2 and size > 7 else 4


def get_fixed_handicap_points(size: int, count: int) -> list[int]:
    """Return GTP's placement of `count` stones, from 2 to `get_max_fixed_handicap(size)`."""
    edge_offset = 3 if size >= 13 else 2
    coordinates = {-1: edge_offset, 0: size // 2, 1: size - 1 - edge_offset}
    centre_count = count % 2 if count > 4 else 0
    directions = [*_CORNERS, *_SIDES][: count - centre_count] + [_CENTRE] * centre_count
    return [coordinates[-up] * size + coordinates[right] for up, right in directions]


def get_free_handicap_points(size: int, count: int) -> list[int]:
    """Return a placement of `count` stones that starts with the fixed handicap points.

    Each further stone goes on the point that is farthest from the edge and the earlier stones.
    """
    points = get_fixed_handicap_points(size, min(count, get_max_fixed_handicap(size)))
    rows, columns = np.divmod(np.arange(size * size), size)
    edge_distances = 1 + np.minimum.reduce([rows, columns, size - 1 - rows, size - 1 - columns])
    distances = _EDGE_DISTANCE_WEIGHT * edge_distances
    for index in range(count):
        if index == len(points):
            points.append(int(distances.argmax()))
        row, column = divmod(points[index], size)
        distances = np.minimum(distances, np.hypot(rows - row, columns - column))
    return points
