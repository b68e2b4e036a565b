"""The eight symmetries of the board, each numbered by its three bit flags."""

import functools

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit

SYMMETRY_COUNT = 8
_FLIP_ROWS, _FLIP_COLUMNS, _TRANSPOSE = 1, 2, 4


@jit
def transform_point(symmetry: int, width: int, row: int, column: int) -> int:
    """Return the move to which `symmetry` maps the point at `row` and `column`."""
    if symmetry & _FLIP_ROWS:
        row = width - 1 - row
    if symmetry & _FLIP_COLUMNS:
        column = width - 1 - column
    return column * width + row if symmetry & _TRANSPOSE else row * width + column


@functools.cache
def get_move_table(width: int) -> Array:
    """Return the [SYMMETRY_COUNT, area + 1] image of each move. A pass maps to itself."""
    pass_move = width * width
    points = [divmod(move, width) for move in range(pass_move)]
    return np.array(
        [
            [transform_point(symmetry, width, *point) for point in points] + [pass_move]
            for symmetry in range(SYMMETRY_COUNT)
        ]
    )
