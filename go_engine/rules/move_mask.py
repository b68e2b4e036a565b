"""The mask of moves that a player considers: the legal moves that a `MoveFilter` allows."""

from pydantic import Field

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.common.settings import Settings
from go_engine.rules.board import (
    BORDER,
    DIAGONAL_OFFSETS,
    EMPTY,
    LEGAL,
    NEIGHBOUR_OFFSETS,
    Board,
    check_legality,
    get_cell,
    get_opponent,
    is_trivially_legal,
)
from go_engine.rules.pass_alive import HAS_DEAD_STONES, update_pass_alive_area


class MoveFilter(Settings):
    """Settings for the move mask, which excludes some legal moves from the policy and the search.

    A network learns a policy only for the allowed moves, so its model file stores these settings.
    """

    keep_eyes: bool = True
    """Eye-filling mask: exclude every move that fills one of the player's own true eyes, which is a
    point surrounded by own stones, none in atari, that the opponent's diagonal stones do not make
    false. AlphaGo Zero uses false."""

    pass_after: float = Field(0.5, ge=0, le=2)
    """Minimum game length before a pass, in moves per board point. An earlier pass is allowed only
    in reply to a pass, or when no other move is allowed. AlphaGo Zero uses 0, which always allows
    a pass."""

    skip_pass_alive: bool = False
    """Pass-alive mask: exclude every move inside the opponent's pass-alive area, and inside the
    player's own pass-alive regions that hold no opposing stone. AlphaGo Zero uses false."""


@jit
def fill_move_mask(board: Board, history: Array, move_filter: MoveFilter, mask: Array) -> None:
    """Write into the boolean [area + 1] array `mask` which moves the side to move may choose.

    At least one move is always allowed.
    """
    if move_filter.skip_pass_alive:
        update_pass_alive_area(board)
    allowed_count = 0
    for row in range(board.width):
        for column in range(board.width):
            cell = get_cell(row, column)
            is_allowed = is_trivially_legal(board, cell)
            if is_allowed != (board.stones[cell] == EMPTY):  # empty, but not trivially legal
                is_eye = move_filter.keep_eyes and is_own_eye(board, cell)
                is_allowed = not is_eye and check_legality(board, history, cell) == LEGAL
            if move_filter.skip_pass_alive:
                area = board.pass_alive_area[cell]
                is_allowed &= (area == EMPTY) | (area == board.to_move | HAS_DEAD_STONES)
            mask[row * board.width + column] = is_allowed
            allowed_count += is_allowed
    may_pass_first = board.move_count >= int(move_filter.pass_after * board.area)
    mask[board.area] = may_pass_first or board.consecutive_pass_count > 0 or allowed_count == 0


@jit
def is_own_eye(board: Board, cell: int) -> bool:
    """Return whether `cell` is a true eye of the side to move.

    Every neighbour must be an own stone that is not in atari. The opponent may occupy one diagonal
    point, or none if `cell` is on the edge.
    """
    for offset in NEIGHBOUR_OFFSETS:
        stone = board.stones[cell + offset]
        if stone != BORDER and (
            stone != board.to_move or board.liberties[board.chain_head[cell + offset]] == 1
        ):
            return False
    opponent_diagonals = 0
    is_on_edge = False
    for offset in DIAGONAL_OFFSETS:
        opponent_diagonals += board.stones[cell + offset] == get_opponent(board.to_move)
        is_on_edge |= board.stones[cell + offset] == BORDER
    return opponent_diagonals + is_on_edge < 2
