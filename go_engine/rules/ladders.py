"""A ladder reader: a search in which the attacker may only give atari to one chain, the *target*.

The defender answers each atari by extending, or by capturing a chain next to the target. The target
is captured if it then has one liberty, and escapes if it has three. The defender wins every ko.

A result depends only on the stones and the move mask, never on the order in which moves are tried:
a node divides its node budget equally among its moves, and a line that exhausts its share escapes.
"""

from typing import Annotated

import numpy as np

from go_engine.common.arrays import Array, Int64, Struct
from go_engine.common.jit import jit
from go_engine.common.memory import create_stack_allocator
from go_engine.rules.board import (
    CELL_COUNT,
    EMPTY,
    NEIGHBOUR_OFFSETS,
    Board,
    cell_to_move,
    copy_chains,
    estimate_liberties,
    get_cell,
    get_colour,
    get_opponent,
    has_liberty_count,
    is_adjacent_to_chain,
    place_stone,
)

# The bit flags that `mark_ladders` writes. All but the first are on moves that the mask allows.
LADDERED_STONE = 1  # its chain has 1 liberty and cannot escape, or has 2 and can be captured
LADDER_ATTACK = 2  # an atari that captures its target
LADDER_ESCAPE = 4  # an extension or a capture that saves an own chain in atari
FAILED_ESCAPE = 8  # an extension that does not save an own chain in atari
ATARI = 16  # a move on a liberty of an opposing chain that has two

_NODE_BUDGET = 2**14  # for each first move: allows a ladder across 19x19 with 7 two-way branches
_ESCAPE_LIBERTIES = 3
_NO_CELL = 0


class _Frame(Struct):
    """A node of the search, with its untried moves."""

    board: Board  # only the fields that `copy_chains` copies are valid
    colour: Int64  # the side to move
    target: Int64  # a stone of the target
    child_budget: Int64
    move_count: Int64
    moves: Annotated[Array, np.int64, CELL_COUNT // 2]  # cells


# Each frame on the stack at least halves the budget. One more frame holds the first moves.
_allocate_frames = create_stack_allocator(_Frame.dtype, _NODE_BUDGET.bit_length() + 2)
_allocate_flags = create_stack_allocator(np.uint8, CELL_COUNT)


@jit
def mark_ladders(board: Board, move_mask: Array, flags: Array) -> None:
    """Fill the uint8 [CELL_COUNT] array `flags` with this module's bit flags.

    `move_mask`, bool [area + 1], restricts the first move of the side to move.
    """
    frames = _allocate_frames()
    flags.fill(0)
    for head in range(get_cell(0, 0), get_cell(board.width, 0)):
        if (board.chain_head[head] == head) & (board.liberties[head] < _ESCAPE_LIBERTIES):
            if board.liberties[head] == 1:
                is_captured = _read_defences(board, move_mask, head, frames, flags)
            else:
                is_captured = _read_attacks(board, move_mask, head, frames, flags)
            if is_captured:
                stone = head
                for _ in range(board.chain_length[head]):
                    flags[stone] |= LADDERED_STONE
                    stone = board.next_stone[stone]


@jit
def mark_lost_ladder_moves(board: Board, move_mask: Array, is_lost: Array) -> None:
    """Fill `is_lost`, bool [area + 1], with the allowed moves that only run a lost ladder.

    Such a move extends an own chain in atari to two liberties, and neither saves nor captures any.
    """
    frames = _allocate_frames()
    flags = _allocate_flags()
    flags.fill(0)
    is_lost.fill(False)
    for head in range(get_cell(0, 0), get_cell(board.width, 0)):
        is_in_atari = (board.chain_head[head] == head) & (board.liberties[head] == 1)
        if is_in_atari and board.stones[head] == board.to_move:
            _read_defences(board, move_mask, head, frames, flags)
    for cell in range(get_cell(0, 0), get_cell(board.width, 0)):
        if flags[cell] == FAILED_ESCAPE:
            liberty_count, is_capture = estimate_liberties(board, cell)
            is_lost[cell_to_move(board, cell)] = liberty_count > 1 and not is_capture


@jit
def _read_attacks(board: Board, move_mask: Array, target: int, frames: Array, flags: Array) -> bool:
    """Return whether `target`, with two liberties, can be captured, and flag the mover's ataris."""
    attacker = get_opponent(get_colour(board, target))
    is_mover = attacker == board.to_move
    first, second = _find_liberties(board, target)
    is_captured = False
    for cell, extension in ((first, second), (second, first)):
        if is_mover:
            if not move_mask[cell_to_move(board, cell)]:
                continue
            flags[cell] |= ATARI
        if _is_viable_attack(board, target, cell, extension) and _is_captured_after(
            board, target, cell, attacker, frames
        ):
            if not is_mover:
                return True
            flags[cell] |= LADDER_ATTACK
            is_captured = True
    return is_captured


@jit
def _read_defences(
    board: Board, move_mask: Array, target: int, frames: Array, flags: Array
) -> bool:
    """Return whether `target`, in atari, cannot escape, and flag the mover's defences."""
    defender = get_colour(board, target)
    is_mover = defender == board.to_move
    extension, _ = _find_liberties(board, target)
    moves = frames[-1].moves
    is_captured = does_extension_fail = True
    for index in range(_generate_defences(board, target, extension, moves)):
        cell = moves[index]
        if is_mover and not move_mask[cell_to_move(board, cell)]:
            continue
        if not _is_captured_after(board, target, cell, defender, frames):
            if not is_mover:
                return False
            flags[cell] |= LADDER_ESCAPE
            is_captured = False
            does_extension_fail &= cell != extension
    if is_mover and does_extension_fail and move_mask[cell_to_move(board, extension)]:
        flags[extension] |= FAILED_ESCAPE
    return is_captured


@jit
def _is_captured_after(board: Board, target: int, cell: int, colour: int, frames: Array) -> bool:
    """Return whether `target` is captured after `colour` plays on `cell`.

    The search is depth-first. A node's last move is played in place, so only a node with untried
    moves keeps a frame, and a forced sequence copies no board.
    """
    defender = get_colour(board, target)
    copy_chains(board, frames[0].board)
    budget = _NODE_BUDGET
    depth = 0
    while True:
        frame = frames[depth]
        place_stone(frame.board, cell, colour)
        # The newest stone of the target is the one next to its liberties.
        is_extension = frame.board.chain_head[cell] == frame.board.chain_head[target]
        frame.target = cell if is_extension else target
        frame.colour = get_opponent(colour)
        winner = _expand_frame(frame) if budget > 0 else defender
        if winner == EMPTY:
            frame.child_budget = (budget - 1) // frame.move_count
        else:
            depth -= 1
            while depth >= 0 and frames[depth].colour == winner:
                depth -= 1
            if depth < 0:
                return bool(winner != defender)
            frame = frames[depth]
        frame.move_count -= 1
        cell = frame.moves[frame.move_count]
        colour = frame.colour
        target = frame.target
        budget = frame.child_budget
        if frame.move_count > 0:
            depth += 1
            copy_chains(frame.board, frames[depth].board)


@jit
def _expand_frame(frame: _Frame) -> int:
    """Return the winning colour if the node is terminal. Else fill its moves and return EMPTY."""
    board = frame.board
    target = frame.target
    defender = get_colour(board, target)
    liberty_count = board.liberties[board.chain_head[target]]
    if frame.colour == defender:
        extension, _ = _find_liberties(board, target)
        frame.move_count = _generate_defences(board, target, extension, frame.moves)
        return EMPTY if frame.move_count else get_opponent(defender)
    if liberty_count == 1:
        return get_opponent(defender)
    if liberty_count >= _ESCAPE_LIBERTIES:
        return defender
    first, second = _find_liberties(board, target)
    frame.move_count = 0
    for cell, extension in ((first, second), (second, first)):
        frame.moves[frame.move_count] = cell
        frame.move_count += _is_viable_attack(board, target, cell, extension)
    return EMPTY if frame.move_count else defender


@jit
def _find_liberties(board: Board, stone: int) -> tuple[int, int]:
    """Return the liberties of the chain of `stone`, which has one or two. One is returned twice."""
    is_in_atari = board.liberties[board.chain_head[stone]] == 1
    first = _NO_CELL
    while True:
        for offset in NEIGHBOUR_OFFSETS:
            cell = stone + offset
            if (board.stones[cell] == EMPTY) & (cell != first):
                if is_in_atari:
                    return cell, cell
                if first != _NO_CELL:
                    return first, cell
                first = cell
        stone = board.next_stone[stone]


@jit
def _is_viable_attack(board: Board, target: int, cell: int, extension: int) -> bool:
    """Return False if the atari on `cell` is suicide, takes a ko, or clearly loses to `extension`.

    `cell` and `extension` are the liberties of `target`.
    """
    defender = get_colour(board, target)
    has_liberty = is_connected = False
    captured_count = 0
    empty_count = 0
    for offset in NEIGHBOUR_OFFSETS:
        stone = board.stones[cell + offset]
        head = board.chain_head[cell + offset]
        is_in_atari = board.liberties[head] == 1
        has_liberty |= (stone == EMPTY) | ((stone == get_opponent(defender)) & (not is_in_atari))
        captured_count += board.chain_length[head] * ((stone == defender) & is_in_atari)
        is_connected |= stone == get_opponent(defender)
        empty_count += (board.stones[extension + offset] == EMPTY) & (extension + offset != cell)
    is_suicide_or_ko = not has_liberty and captured_count <= (0 if is_connected else 1)
    if is_suicide_or_ko or empty_count >= _ESCAPE_LIBERTIES:
        return False
    for offset in NEIGHBOUR_OFFSETS:
        head = board.chain_head[extension + offset]
        liberty_count = (board.liberties[head] - 1) * (board.stones[extension + offset] == defender)
        if (
            liberty_count >= _ESCAPE_LIBERTIES
            and liberty_count - is_adjacent_to_chain(board, cell, head) >= _ESCAPE_LIBERTIES
        ):
            return False
    return True


@jit
def _generate_defences(board: Board, target: int, extension: int, moves: Array) -> int:
    """Fill `moves` with the distinct cells that may save `target`, and return their count."""
    attacker = get_opponent(get_colour(board, target))
    moves[0] = extension
    move_count = 1 if _may_gain_liberties(board, extension, get_opponent(attacker)) else 0
    stone = target
    for _ in range(board.chain_length[board.chain_head[target]]):
        for offset in NEIGHBOUR_OFFSETS:
            if has_liberty_count(board, stone + offset, attacker, 1):
                cell, _ = _find_liberties(board, stone + offset)
                is_new = True
                for index in range(move_count):
                    is_new &= moves[index] != cell
                moves[move_count] = cell
                move_count += is_new
        stone = board.next_stone[stone]
    return move_count


@jit
def _may_gain_liberties(board: Board, cell: int, colour: int) -> bool:
    """Return whether a move of `colour` on `cell` captures, or may have two or more liberties."""
    upper_bound = 0
    is_capture = False
    for offset in NEIGHBOUR_OFFSETS:
        stone = board.stones[cell + offset]
        liberty_count = board.liberties[board.chain_head[cell + offset]]
        upper_bound += (stone == EMPTY) + (stone == colour) * (liberty_count - 1)
        is_capture |= has_liberty_count(board, cell + offset, get_opponent(colour), 1)
    return is_capture | (upper_bound > 1)
