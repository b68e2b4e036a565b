"""Encodes a position as int8 input planes, from the perspective of the player to move.

There are four feature sets, which differ in their plane count: tactical, extended, history (AlphaGo
Zero's) and Leela Zero's. Every plane is binary except `KOMI` and `KOMI_EXCESS`.
"""

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.common.memory import create_stack_allocator
from go_engine.rules.board import (
    BLACK,
    CELL_COUNT,
    EMPTY,
    HISTORY_LENGTH,
    Board,
    estimate_liberties,
    get_cell,
    get_komi_for_mover,
    get_opponent,
)
from go_engine.rules.ladders import mark_ladders
from go_engine.rules.pass_alive import OWNER_MASK, update_pass_alive_area
from go_engine.rules.symmetry import transform_point

# Plane indices of the tactical feature set.
ONES = 0
KOMI = 1  # in half points, positive if the player to move receives it, clipped to int8
AFTER_PASS = 2
LAST_MOVE = 3
MOVE_BEFORE_LAST = 4
OWN_STONES = 5  # followed by planes for the stones with 1, 2 and 3 liberties
OPPONENT_STONES = 9  # followed by the same three planes
MASKED_MOVE = 13  # empty points that the move mask excludes
CAPTURES = 14  # allowed moves that capture
RISKS_SELF_ATARI = 15  # other allowed moves with at most 1 estimated liberty
TACTICAL_PLANE_COUNT = 16

# The extended set starts with the tactical planes.
KOMI_EXCESS = 16  # sums to the half points that `KOMI` clips; the same under every symmetry
LADDERED_STONES = 17  # this plane and the next four are the bit flags of `ladders`, in order
LADDER_ATTACKS = 18
LADDER_ESCAPES = 19
FAILED_ESCAPES = 20
ATARIS = 21
OWN_PASS_ALIVE_AREA = 22
OPPONENT_PASS_ALIVE_AREA = 23
EXTENDED_PLANE_COUNT = 24

# The history set starts with own and opposing stones for each recent position, newest first.
BLACK_TO_MOVE = 2 * HISTORY_LENGTH
HISTORY_PLANE_COUNT = BLACK_TO_MOVE + 1

# Leela Zero's set adds one plane to the history set.
WHITE_TO_MOVE = HISTORY_PLANE_COUNT
LEELA_PLANE_COUNT = WHITE_TO_MOVE + 1

KOMI_UNIT = 30  # the komi, in half points, that is scaled to 1.0

_MAX_ENCODED_LIBERTIES = 3
_INT8_MAX = 127
_allocate_cell_flags = create_stack_allocator(np.uint8, CELL_COUNT)


def get_plane_scales(plane_count: int) -> Array:
    """Return the float32 factors, [plane_count], by which a network multiplies its input."""
    scales = np.ones(plane_count, np.float32)
    if plane_count in (TACTICAL_PLANE_COUNT, EXTENDED_PLANE_COUNT):
        scales[KOMI] /= KOMI_UNIT
    if plane_count == EXTENDED_PLANE_COUNT:
        scales[KOMI_EXCESS] = 0  # only the heads read this plane
    return scales


@jit
def encode_features(board: Board, move_mask: Array, symmetry: int, planes: Array) -> None:
    """Fill `planes`, int8 [planes, area], with the features of `board` under `symmetry`.

    `len(planes)` selects the feature set. `move_mask` is bool [area + 1], and is not transformed.
    """
    for plane in range(len(planes)):
        _fill_plane(planes[plane], 0)
    if len(planes) == TACTICAL_PLANE_COUNT:
        _encode_tactical_features(board, move_mask, symmetry, planes)
    elif len(planes) == EXTENDED_PLANE_COUNT:
        _encode_tactical_features(board, move_mask, symmetry, planes)
        _encode_komi_excess(board, planes)
        _encode_ladders_and_area(board, move_mask, symmetry, planes)
    else:
        _encode_history_features(board, symmetry, planes)


@jit
def _fill_plane(plane: Array, value: int) -> None:
    for point in range(len(plane)):
        plane[point] = value


@jit
def _encode_history_features(board: Board, symmetry: int, planes: Array) -> None:
    _fill_plane(planes[BLACK_TO_MOVE], int(board.to_move == BLACK))
    if len(planes) == LEELA_PLANE_COUNT:
        _fill_plane(planes[WHITE_TO_MOVE], int(board.to_move != BLACK))
    for row in range(board.width):
        for column in range(board.width):
            history = board.stone_history[get_cell(row, column)]  # two bits per position
            if history == EMPTY:
                continue
            point = transform_point(symmetry, board.width, row, column)
            for age in range(HISTORY_LENGTH):
                stone = (history >> 2 * age) & 0b11
                planes[2 * age, point] = stone == board.to_move
                planes[2 * age + 1, point] = stone == get_opponent(board.to_move)


@jit
def _encode_tactical_features(board: Board, move_mask: Array, symmetry: int, planes: Array) -> None:
    size = board.width
    komi_half_points = int(2 * get_komi_for_mover(board))
    _fill_plane(planes[ONES], 1)
    _fill_plane(planes[KOMI], min(max(komi_half_points, -_INT8_MAX), _INT8_MAX))
    # The network learned that a second pass counts dead stones as alive, unlike territory scoring.
    is_after_pass = board.consecutive_pass_count > 0 and not board.has_territory_scoring
    _fill_plane(planes[AFTER_PASS], int(is_after_pass))
    for plane, move in ((LAST_MOVE, board.last_move), (MOVE_BEFORE_LAST, board.move_before_last)):
        if 0 <= move < board.area:
            planes[plane, transform_point(symmetry, size, move // size, move % size)] = 1
    for row in range(size):
        for column in range(size):
            cell = get_cell(row, column)
            point = transform_point(symmetry, size, row, column)
            if board.stones[cell] != EMPTY:
                stone_plane = OWN_STONES if board.stones[cell] == board.to_move else OPPONENT_STONES
                liberty_count = board.liberties[board.chain_head[cell]]
                liberty_offset = liberty_count * (liberty_count <= _MAX_ENCODED_LIBERTIES)
                planes[stone_plane, point] = 1
                planes[stone_plane + liberty_offset, point] = 1
            elif move_mask[row * size + column]:
                estimated_liberties, is_capture = estimate_liberties(board, cell)
                planes[CAPTURES, point] = is_capture
                planes[RISKS_SELF_ATARI, point] = (estimated_liberties <= 1) & (not is_capture)
            else:
                planes[MASKED_MOVE, point] = 1


@jit
def _encode_komi_excess(board: Board, planes: Array) -> None:
    excess = int(2 * get_komi_for_mover(board)) - planes[KOMI, 0]
    if excess != 0:
        quotient, remainder = divmod(excess, board.area)
        for point in range(board.area):
            planes[KOMI_EXCESS, point] = quotient + (point < remainder)


@jit
def _encode_ladders_and_area(board: Board, move_mask: Array, symmetry: int, planes: Array) -> None:
    ladder_flags = _allocate_cell_flags()
    mark_ladders(board, move_mask, ladder_flags)
    update_pass_alive_area(board)
    size = board.width
    mover = board.to_move
    for row in range(size):
        first_point = transform_point(symmetry, size, row, 0)
        step = transform_point(symmetry, size, row, 1) - first_point
        for column in range(size):
            cell = get_cell(row, column)
            point = first_point + column * step
            owner = board.pass_alive_area[cell] & OWNER_MASK
            planes[OWN_PASS_ALIVE_AREA, point] = owner == mover
            planes[OPPONENT_PASS_ALIVE_AREA, point] = owner == get_opponent(mover)
            flags = ladder_flags[cell]
            if flags:
                for plane in range(LADDERED_STONES, ATARIS + 1):
                    planes[plane, point] = (flags >> (plane - LADDERED_STONES)) & 1
