"""Local board queries and moves under the simple ko rule, for playouts and the capture search."""

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.common.memory import create_stack_allocator
from go_engine.rules.board import (
    DIAGONAL_OFFSETS,
    EMPTY,
    NEIGHBOUR_OFFSETS,
    Board,
    copy_chains,
    estimate_liberties,
    get_opponent,
    has_liberty_count,
    place_stone,
)
from go_engine.rules.move_mask import is_own_eye

NO_CELL = 0  # a border cell, which also stands for a pass
MAX_NAKADE_SIZE = 6
SURROUNDING_OFFSETS = NEIGHBOUR_OFFSETS + DIAGONAL_OFFSETS

_allocate_board = create_stack_allocator(Board.dtype, 1)
_allocate_cells = create_stack_allocator(np.int64, MAX_NAKADE_SIZE + 1)


@jit
def copy_position(source: Board, destination: Board) -> None:
    """Copy the chains, the hash and the side to move, but not the history."""
    copy_chains(source, destination)
    destination.position_hash = source.position_hash
    destination.to_move = source.to_move


@jit
def is_playable(board: Board, cell: int, ko_cell: int) -> bool:
    """Return whether the side to move may play on `cell`, and fills no own eye by doing so."""
    if board.stones[cell] != EMPTY or cell == ko_cell:
        return False
    liberty_estimate, is_capture = estimate_liberties(board, cell)
    return is_capture or (liberty_estimate > 0 and not is_own_eye(board, cell))


@jit
def play_cell(board: Board, cell: int) -> tuple[bool, int]:
    """Play on `cell`, or pass if it is NO_CELL.

    Returns whether the move captured, and the cell that the ko rule now forbids or NO_CELL.
    """
    colour = board.to_move
    board.to_move = get_opponent(colour)
    if cell == NO_CELL:
        return False, NO_CELL
    captured_count = 0
    captured_cell = NO_CELL
    for offset in NEIGHBOUR_OFFSETS:
        if has_liberty_count(board, cell + offset, get_opponent(colour), 1):
            captured_cell = cell + offset
            captured_count += board.chain_length[board.chain_head[captured_cell]]
    place_stone(board, cell, colour)
    head = board.chain_head[cell]
    is_ko = captured_count == 1 and board.chain_length[head] == 1 and board.liberties[head] == 1
    return captured_count > 0, captured_cell if is_ko else NO_CELL


@jit
def count_empty_neighbours(board: Board, cell: int) -> int:
    count = 0
    for offset in NEIGHBOUR_OFFSETS:
        count += board.stones[cell + offset] == EMPTY
    return count


@jit
def find_liberty(board: Board, stone: int, excluded_cell: int) -> int:
    """Return a liberty of the chain at `stone` other than `excluded_cell`, or NO_CELL."""
    for _ in range(board.chain_length[board.chain_head[stone]]):
        for offset in NEIGHBOUR_OFFSETS:
            if board.stones[stone + offset] == EMPTY and stone + offset != excluded_cell:
                return stone + offset
        stone = board.next_stone[stone]
    return NO_CELL


@jit
def is_self_atari(board: Board, cell: int) -> bool:
    """Return whether a move on `cell` captures nothing and leaves at most one liberty."""
    only_liberty = NO_CELL
    for offset in NEIGHBOUR_OFFSETS:
        neighbour = cell + offset
        liberty_count = board.liberties[board.chain_head[neighbour]]
        liberty = NO_CELL
        if board.stones[neighbour] == EMPTY:
            liberty = neighbour
        elif board.stones[neighbour] == board.to_move:
            if liberty_count > 2:
                return False
            liberty = find_liberty(board, neighbour, cell)
        elif board.stones[neighbour] == get_opponent(board.to_move) and liberty_count == 1:
            return False
        if liberty != NO_CELL:
            if only_liberty != NO_CELL and only_liberty != liberty:
                return False
            only_liberty = liberty
    return True


@jit
def is_killing_sacrifice(board: Board, cell: int) -> bool:
    """Return whether the self-atari on `cell` is a throw-in or a nakade.

    A throw-in is one stone that gives atari. A nakade puts every surrounding chain in atari, and
    its capture leaves a space for only one eye. Any other self-atari would lose a seki.
    """
    successor = _allocate_board()[0]
    copy_position(board, successor)
    play_cell(successor, cell)
    head = successor.chain_head[cell]
    size = successor.chain_length[head]
    if size > MAX_NAKADE_SIZE:
        return False
    gives_atari = has_safe_neighbour = False
    degree_sum = max_degree = 0
    stone = cell
    for _ in range(size):
        degree = 0
        for offset in NEIGHBOUR_OFFSETS:
            neighbour_head = successor.chain_head[stone + offset]
            degree += neighbour_head == head
            if successor.stones[stone + offset] == successor.to_move:
                gives_atari |= successor.liberties[neighbour_head] == 1
                has_safe_neighbour |= successor.liberties[neighbour_head] > 1
        degree_sum += degree
        max_degree = max(max_degree, degree)
        stone = successor.next_stone[stone]
    if size == 1:
        return gives_atari
    # One point of a nakade shape is adjacent to all others, except for a corner of one square.
    square_count = degree_sum // 2 - (size - 1)
    return not has_safe_neighbour and square_count <= 1 and max_degree + square_count == size - 1


@jit
def find_vital_point(board: Board, cell: int) -> int:
    """Return the point with the most empty neighbours in the empty region of `cell`.

    Ties favour `cell`. Returns NO_CELL unless the region has 3 to MAX_NAKADE_SIZE points.
    """
    region = _allocate_cells()
    region[0] = vital_point = cell
    size = 1
    index = max_degree = 0
    while index < size:
        degree = 0
        for offset in NEIGHBOUR_OFFSETS:
            neighbour = region[index] + offset
            if board.stones[neighbour] == EMPTY:
                degree += 1
                region[size] = neighbour
                size += not _contains_cell(region, size, neighbour)
                if size > MAX_NAKADE_SIZE:
                    return NO_CELL
        if degree > max_degree:
            vital_point, max_degree = region[index], degree
        index += 1
    return vital_point if size >= 3 else NO_CELL


@jit
def _contains_cell(cells: Array, count: int, cell: int) -> bool:
    is_found = False
    for index in range(count):
        is_found |= cells[index] == cell
    return is_found
