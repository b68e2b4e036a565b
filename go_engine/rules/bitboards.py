"""Bitboards that hold one set of points for each colour, so that one operation serves both.

A bitboard is an int64 [ROW_COUNT] array with one word a row. Rows count from 1, and the words
before and after them are zero. Black has bit `column` of a word, and White `HALF_WIDTH + column`.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.board import BLACK, MAX_SIZE, WHITE, Board, get_cell

ROW_COUNT = MAX_SIZE + 2
HALF_WIDTH = 32


@jit
def pack_row(board: Board, row: int) -> int:
    """Return the word that holds the stones of each colour in `row`."""
    word = 0
    for column in range(board.width):
        stone = board.stones[get_cell(row - 1, column)]
        word |= (stone & BLACK | (stone & WHITE) << HALF_WIDTH - 1) << column
    return word


@jit
def swap_halves(word: int) -> int:
    return word >> HALF_WIDTH | word << HALF_WIDTH


@jit
def find_lowest_bit(word: int) -> int:
    """Return the index of the lowest set bit of the non-zero `word`."""
    return int(trailing_zeros(word))


@jit
def dilate_row(points: Array, row: int) -> int:
    """Return the word of the points in `row` that have a neighbour in `points`.

    The result may include bits next to the board's edges.
    """
    return int(points[row - 1] | points[row + 1] | points[row] << 1 | points[row] >> 1)


@jit
def flood_fill(points: Array, allowed: Array, width: int) -> None:
    """Add to `points`, a subset of `allowed`, every point connected to it within `allowed`."""
    row = 1
    while row <= width:
        # Step back only if this row's new points extend into the previous row.
        mask = allowed[row]
        word = (points[row - 1] | points[row] | points[row + 1]) & mask
        points[row] = _fill_runs(word, mask)
        can_extend = row > 1 and points[row] & allowed[row - 1] & ~points[row - 1] != 0
        row += -1 if can_extend else 1


@jit
def _fill_runs(word: int, mask: int) -> int:
    """Return the runs of set bits of `mask` that intersect `word`, which is a subset of `mask`."""
    word |= ((mask + word) ^ mask) & mask  # the carry propagates to the high end of each run
    for shift in (1, 2, 4, 8, 16):
        word |= (word >> shift) & mask
        mask &= mask >> shift
    return word
