"""Area scoring: every stone counts, and so does every empty point that reaches only one colour."""

import math

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.board import (
    BLACK,
    BORDER,
    CELL_COUNT,
    EMPTY,
    NEIGHBOUR_OFFSETS,
    WHITE,
    Board,
    move_to_cell,
)
from go_engine.rules.colours import COLOUR_LETTERS

_REACHES_BOTH = BLACK | WHITE


@jit
def score_area(board: Board, owners: Array) -> int:
    """Return Black's area minus White's, without komi, counting every stone as alive.

    Writes the owner of each cell (BLACK, WHITE or EMPTY) into the [CELL_COUNT] array `owners`.
    """
    owners.fill(EMPTY)
    while _propagate_colours(board, owners):
        pass
    lead = 0
    for cell in range(CELL_COUNT):
        if owners[cell] == _REACHES_BOTH:
            owners[cell] = EMPTY
        lead += int(owners[cell] == BLACK) - int(owners[cell] == WHITE)
    return lead


@jit
def _propagate_colours(board: Board, reached_colours: Array) -> bool:
    """Run one forward and one backward sweep of a flood fill, and return whether a cell changed.

    `reached_colours` holds, for each cell, the bitwise OR of the colours that it reaches.
    """
    first_cell = move_to_cell(board, 0)
    last_cell = move_to_cell(board, board.area - 1)
    changed = False
    for sweep in (range(first_cell, last_cell + 1, 1), range(last_cell, first_cell - 1, -1)):
        for cell in sweep:
            colours = board.stones[cell]
            if colours == BORDER:
                continue
            if colours == EMPTY:
                for offset in NEIGHBOUR_OFFSETS:
                    colours |= reached_colours[cell + offset]
            changed |= colours != reached_colours[cell]
            reached_colours[cell] = colours
    return changed


def format_result(margin: float) -> str:
    """Return Black's `margin` as a GTP or SGF result: `B+2.5`, `W+4`, `0`, or `B+R` if infinite."""
    if margin == 0:
        return "0"
    winner = BLACK if margin > 0 else WHITE
    amount = "R" if math.isinf(margin) else f"{abs(margin):g}"
    return f"{COLOUR_LETTERS[winner]}+{amount}"
