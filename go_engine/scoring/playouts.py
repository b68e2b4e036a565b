"""Monte Carlo playouts, which estimate who owns each point."""

from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.common.memory import create_stack_allocator
from go_engine.rules.board import BLACK, BORDER, CELL_COUNT, EMPTY, WHITE, Board
from go_engine.rules.pass_alive import OWNER_MASK, update_pass_alive_area
from go_engine.rules.scoring import score_area
from go_engine.scoring.playout_policy import is_acceptable, select_reply
from go_engine.scoring.tactics import NO_CELL, copy_position, find_vital_point, play_cell
from go_engine.search.rng import RngState, sample_integer

_MAX_MOVES_PER_POINT = 3  # ends a playout that cycles

_allocate_cells = create_stack_allocator(np.int64, CELL_COUNT)
_allocate_colours = create_stack_allocator(np.uint8, CELL_COUNT)


class Ownership(NamedTuple):
    """Fractions of the playouts, as [WHITE + 1, CELL_COUNT] arrays indexed by colour and cell."""

    owned: Array  # the cell ended in the colour's area
    secure: Array  # the cell ended in the colour's pass-alive area, which excludes a seki


def estimate_ownership(board: Board, playout_count: int) -> Ownership:
    """Run playouts on the whole board with a fixed seed. Each colour starts half of them."""
    counts = Ownership(*np.zeros((2, WHITE + 1, CELL_COUNT)))
    cells = np.flatnonzero(board.stones != BORDER)
    _run_playouts(board, Board.new(), cells, RngState.new(), playout_count, counts)
    return Ownership(counts.owned / playout_count, counts.secure / playout_count)


@jit
def _run_playouts(
    start: Board, board: Board, cells: Array, rng: RngState, playout_count: int, counts: Ownership
) -> None:
    owners = _allocate_colours()
    first_players = _allocate_colours()
    no_cell = int(np.int64(NO_CELL))  # for a literal, Numba would compile the callee again
    board.area = start.area
    for index in range(playout_count):
        copy_position(start, board)
        board.to_move = BLACK + index % 2
        play_to_end(board, cells, no_cell, no_cell, first_players, rng)
        score_area(board, owners)
        update_pass_alive_area(board)
        for cell in cells:
            counts.owned[owners[cell], cell] += 1
            counts.secure[board.pass_alive_area[cell] & OWNER_MASK, cell] += 1


@jit
def play_to_end(
    board: Board, zone: Array, last_cell: int, ko_cell: int, first_players: Array, rng: RngState
) -> None:
    """Play until both sides pass. Only a reply can be outside the cells of `zone`.

    Each EMPTY element of `first_players`, [CELL_COUNT], gets the first colour to play on its cell.
    """
    candidates = _allocate_cells()
    candidate_count = _collect_empty_cells(board, zone, candidates)
    pass_count = 0
    for _ in range(_MAX_MOVES_PER_POINT * len(zone)):
        cell = NO_CELL if last_cell == NO_CELL else select_reply(board, last_cell, ko_cell, rng)
        if cell == NO_CELL:
            cell, candidate_count = _sample_move(board, candidates, candidate_count, ko_cell, rng)
        pass_count = count_passes(pass_count, cell, ko_cell)
        if pass_count == 2:
            return
        if first_players[cell] == EMPTY:
            first_players[cell] = board.to_move
        is_capture, ko_cell = play_cell(board, cell)
        if is_capture:
            candidate_count = _collect_empty_cells(board, zone, candidates)
        last_cell = cell


@jit
def count_passes(pass_count: int, cell: int, ko_cell: int) -> int:
    """Return the consecutive passes after a move on `cell`. A pass to lift a ko ban is not one."""
    return pass_count + 1 if cell == NO_CELL and ko_cell == NO_CELL else 0


@jit
def _collect_empty_cells(board: Board, zone: Array, cells: Array) -> int:
    count = 0
    for cell in zone:
        cells[count] = cell
        count += board.stones[cell] == EMPTY
    return count


@jit
def _sample_move(
    board: Board, candidates: Array, count: int, ko_cell: int, rng: RngState
) -> tuple[int, int]:
    """Return a random acceptable cell or NO_CELL, and the new length of `candidates[:count]`.

    Candidates that are found to be occupied are removed.
    """
    for untried_count in range(count, 0, -1):
        index = sample_integer(rng, untried_count)
        cell = candidates[index]
        candidates[index] = candidates[untried_count - 1]
        candidates[untried_count - 1] = cell
        if board.stones[cell] != EMPTY:
            count -= 1
            candidates[untried_count - 1] = candidates[count]
        elif is_acceptable(board, cell, ko_cell):
            vital_point = find_vital_point(board, cell)
            return vital_point if is_acceptable(board, vital_point, ko_cell) else cell, count
    return NO_CELL, count
