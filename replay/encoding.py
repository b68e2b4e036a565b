"""Packs a position and its policy target into one row of 6-bit symbols, one symbol per move.

A row takes 273 bytes on 19x19 and 63 on 9x9. An occupied point needs no probability, so a symbol
encodes either a stone or a probability:

    0        an empty point (EMPTY), or the pass, that the move mask excludes
    1, 2     a BLACK or WHITE stone
    3        an allowed move with probability 0
    4 to 63  an allowed move with exp(-0.25 * (symbol - 4)) times the highest probability

The row therefore also stores the move mask, which under superko does not follow from the stones.
Quantization adds a KL divergence of at most about 0.25**2 / 24. Each group of four symbols fills
three bytes, little-endian.
"""

import math

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.board import Board, get_cell
from go_engine.search.tree import MASKED

ZERO_PROBABILITY_SYMBOL = 3  # also the lowest symbol of an allowed move
_MAX_PROBABILITY_SYMBOL = 4
_SYMBOL_COUNT = 64
_LOG_STEP = 0.25

SYMBOL_PROBABILITIES = np.concatenate(
    [
        np.zeros(_MAX_PROBABILITY_SYMBOL),
        np.exp(-_LOG_STEP * np.arange(_SYMBOL_COUNT - _MAX_PROBABILITY_SYMBOL)),
    ]
).astype(np.float32)
"""The probability of each symbol, relative to the highest probability in its row."""


def get_row_bytes(board_size: int) -> int:
    return 3 * math.ceil((board_size**2 + 1) / 4)


@jit
def get_symbol(row: Array, move: int) -> int:
    offset = move // 4 * 3
    group = row[offset] | (row[offset + 1] << 8) | (row[offset + 2] << 16)
    return int((np.int64(group) >> (move % 4 * 6)) & (_SYMBOL_COUNT - 1))


@jit
def pack_stones(board: Board, colours: Array, row: Array) -> None:
    """Overwrite `row` with `colours`, [CELL_COUNT], which are stones or final owners."""
    for offset in range(len(row)):
        row[offset] = 0
    for board_row in range(board.width):
        for column in range(board.width):
            _set_symbol(row, board_row * board.width + column, colours[get_cell(board_row, column)])


@jit
def pack_policy(policy: Array, row: Array) -> None:
    """Add `policy`, [area + 1], to `row` after `pack_stones`. Moves not allowed must be MASKED."""
    max_probability = 0.0
    for probability in policy:
        max_probability = max(max_probability, probability)
    for move, probability in enumerate(policy):
        if probability > 0:
            step_count = int(math.log(max_probability / probability) / _LOG_STEP + 0.5)
            _set_symbol(row, move, min(_MAX_PROBABILITY_SYMBOL + step_count, _SYMBOL_COUNT - 1))
        elif probability != MASKED:
            _set_symbol(row, move, ZERO_PROBABILITY_SYMBOL)


@jit
def _set_symbol(row: Array, move: int, symbol: int) -> None:
    """Set the symbol of `move`, which must currently be 0."""
    offset = move // 4 * 3
    group = np.int64(symbol) << (move % 4 * 6)
    for byte_index in range(3):
        row[offset + byte_index] |= (group >> (8 * byte_index)) & 0xFF
