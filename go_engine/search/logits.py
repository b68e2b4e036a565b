"""Converts the network's policy output to the logits of a node."""

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.symmetry import transform_point
from go_engine.search.tree import MASKED, argmax

_MAX_LOGIT = np.float32(1e4)
_INFINITY = np.float32(np.inf)


@jit
def invert_symmetry(policy: Array, symmetry: int, board_size: int, logits: Array) -> None:
    """Copy `policy`, [area + 1], which was predicted under `symmetry`, to `logits` without it."""
    for row in range(board_size):
        for column in range(board_size):
            point = transform_point(symmetry, board_size, row, column)
            logits[row * board_size + column] = policy[point]
    logits[-1] = policy[-1]


@jit
def scale_and_mask(logits: Array, temperature: float, move_mask: Array) -> bool:
    """Apply `temperature` and `move_mask` to `logits`, and return whether all were finite."""
    inverse_temperature = np.float32(1 / temperature)
    is_finite = True
    for move in range(len(logits)):
        logit = logits[move]
        is_finite &= abs(logit) < _INFINITY
        # The clamp also replaces NaN, so every node keeps a move that selection can index.
        logit = min(logit, _MAX_LOGIT) if logit > -_MAX_LOGIT else -_MAX_LOGIT
        logits[move] = logit * inverse_temperature if move_mask[move] else np.float32(MASKED)
    return is_finite


@jit
def subtract_penalty(logits: Array, penalty: float, is_penalized: Array) -> None:
    for move in range(len(logits)):
        logits[move] -= np.float32(penalty) * is_penalized[move]


@jit
def raise_pass_logit(logits: Array, min_offset: float) -> None:
    """Raise the pass's logit to at least the highest logit plus `min_offset`."""
    logits[-1] = max(logits[-1], logits[argmax(logits)] + np.float32(min_offset))
