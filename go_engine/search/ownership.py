"""The ownership that each node's own evaluation gives, which analysis averages over subtrees.

A tree stores it for Black, as int8 multiples of 1 / OWNERSHIP_SCALE.
"""

import math

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.board import BLACK, WHITE, get_cell
from go_engine.rules.symmetry import transform_point

OWNERSHIP_SCALE = 127

_FIXED_POINT_SCALE = np.float32(2**20)
_INFINITY = np.float32(np.inf)


@jit
def sum_ownership(ownership: Array) -> float:
    """Return the sum of `ownership`, [area], or NaN if any element is not finite."""
    # Fixed-point addition is associative, which lets the compiler vectorize the loop.
    total = np.int32(0)
    is_finite = True
    for point in range(len(ownership)):
        total += np.int32(ownership[point] * _FIXED_POINT_SCALE)
        is_finite &= abs(ownership[point]) < _INFINITY
    return float(total / _FIXED_POINT_SCALE) if is_finite else math.nan


@jit
def store_predicted_ownership(
    ownership: Array, symmetry: int, to_move: int, board_size: int, stored: Array
) -> None:
    """Quantize `ownership`, [area], predicted for `to_move` under `symmetry`, into `stored`."""
    scale = np.float32(OWNERSHIP_SCALE if to_move == BLACK else -OWNERSHIP_SCALE)
    for row in range(board_size):
        for column in range(board_size):
            point = transform_point(symmetry, board_size, row, column)
            stored[row * board_size + column] = np.rint(scale * ownership[point])


@jit
def store_final_ownership(owners: Array, board_size: int, stored: Array) -> None:
    """Convert the [CELL_COUNT] `owners` of a finished game into `stored`, [area]."""
    for row in range(board_size):
        for column in range(board_size):
            owner = owners[get_cell(row, column)]
            sign = int(owner == BLACK) - int(owner == WHITE)
            stored[row * board_size + column] = OWNERSHIP_SCALE * sign


@jit
def estimate_score_variance(stored: Array) -> float:
    """Return the variance of the score if the points of `stored`, [area], were independent."""
    square_sum = 0
    for point in range(len(stored)):
        square_sum += int(stored[point]) * int(stored[point])
    return len(stored) - square_sum / OWNERSHIP_SCALE**2
