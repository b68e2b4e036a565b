"""Depth-first proof-number search for whether a chain can be captured in a small fight.

The defender may always pass, and wins by making the chain pass-alive, by connecting it to a safe
stone, or by a repetition. A chain in seki therefore survives. There are no ko threats outside the
zone, as in the confirmation phase of Japanese rules, so bent four in the corner is captured.

A node's *proof* and *disproof* numbers estimate the work to show that its side to move wins or
loses. They are 0 once that is shown.
"""

from typing import Annotated, NamedTuple

import numpy as np

from go_engine.common.arrays import Array, Int32, Int64, Struct, UInt64
from go_engine.common.jit import jit
from go_engine.rules.board import Board
from go_engine.rules.pass_alive import OWNER_MASK, update_pass_alive_area
from go_engine.scoring.fights import Fight
from go_engine.scoring.tactics import NO_CELL, copy_position, is_playable, play_cell
from go_engine.search.rng import combine_hash, get_table_index

_MAX_DEPTH = 80
_MAX_MOVES = 64  # of one node; further moves are ignored
_TABLE_SIZE = 2**16
_INFINITY = 2**24


class _Problem(NamedTuple):
    target: int
    zone: Array
    safe_stones: Array


class CaptureResult(NamedTuple):
    is_captured: bool | None  # None if the node limit was reached first
    winning_cell: int  # the first player's winning move; NO_CELL for a pass, or without a win
    node_count: int


class _Entry(Struct):
    """An entry of the transposition table."""

    key: UInt64
    proof: Int32
    disproof: Int32


class _Frame(Struct):
    """A node on the current path. The search leaves it when either number reaches its limit."""

    board: Board
    ko_cell: Int64
    key: UInt64
    proof_limit: Int64
    disproof_limit: Int64
    child_count: Int64
    selected_index: Int64
    cells: Annotated[Array, np.int64, _MAX_MOVES]
    proofs: Annotated[Array, np.int64, _MAX_MOVES]  # each for the child's side to move
    disproofs: Annotated[Array, np.int64, _MAX_MOVES]


def solve_capture(
    fight: Fight, target: int, safe_stones: list[int], first_colour: int, max_nodes: int
) -> CaptureResult:
    """Search whether the chain at the cell `target` is captured with `first_colour` to move.

    `safe_stones` are cells of the defender's chains that are assumed to live.
    """
    frames = _Frame.zeros(_MAX_DEPTH + 1)
    root = frames[0]
    copy_position(fight.board, root.board)
    root.board.to_move = first_colour
    problem = _Problem(target, fight.zone, np.array(safe_stones, np.int64))
    proof, disproof, node_count = _search(frames, _Entry.zeros(_TABLE_SIZE), problem, max_nodes)
    if proof and disproof:
        return CaptureResult(None, NO_CELL, node_count)
    is_attacker_first = bool(first_colour != fight.board.stones[target])
    winning_cell = NO_CELL if proof else int(root.cells[root.selected_index])
    return CaptureResult((proof == 0) == is_attacker_first, winning_cell, node_count)


@jit
def _search(frames: Array, table: Array, problem: _Problem, max_nodes: int) -> tuple[int, int, int]:
    """Return the proof and disproof numbers of `frames[0]`, and the count of expanded nodes."""
    frames[0].proof_limit = frames[0].disproof_limit = _INFINITY
    frames[0].key = _compute_key(frames[0])
    depth = node_count = 0
    is_new = True
    while True:
        frame = frames[depth]
        if is_new:
            _expand(frames, depth, table, problem)
            node_count += 1
        proof, disproof, second_proof = _select_child(frame)
        is_new = proof < frame.proof_limit and disproof < frame.disproof_limit
        is_new &= node_count < max_nodes
        if is_new:
            child = frames[depth + 1]
            _play_child(frame, frame.cells[frame.selected_index], child)
            child.proof_limit = frame.disproof_limit - disproof + frame.proofs[frame.selected_index]
            # The margin of a quarter avoids alternating between two children at every node.
            child.disproof_limit = min(frame.proof_limit, second_proof + second_proof // 4 + 1)
            depth += 1
        elif depth == 0:
            return proof, disproof, node_count
        else:
            entry = table[get_table_index(frame.key, len(table))]
            depth -= 1
            parent = frames[depth]
            entry.key = frame.key
            entry.proof = parent.proofs[parent.selected_index] = proof
            entry.disproof = parent.disproofs[parent.selected_index] = disproof


@jit
def _select_child(frame: _Frame) -> tuple[int, int, int]:
    """Select the child that is easiest to disprove.

    Returns the node's proof and disproof numbers, and its proof number without that child.
    """
    proof = second_proof = _INFINITY
    max_child_proof = open_count = 0
    for index in range(frame.child_count):
        if frame.disproofs[index] < proof:
            second_proof, proof = proof, frame.disproofs[index]
            frame.selected_index = index
        else:
            second_proof = min(second_proof, frame.disproofs[index])
        max_child_proof = max(max_child_proof, frame.proofs[index])
        open_count += frame.proofs[index] > 0
    # A sum over the children would count each transposition many times.
    return proof, min(max_child_proof + max(open_count - 1, 0), _INFINITY), second_proof


@jit
def _expand(frames: Array, depth: int, table: Array, problem: _Problem) -> None:
    """List the moves of `frames[depth]`, and the initial numbers of the node after each."""
    frame = frames[depth]
    _generate_moves(frame, problem)
    child = frames[depth + 1]
    for index in range(frame.child_count):
        _play_child(frame, frame.cells[index], child)
        proof, disproof = _evaluate_child(frames, depth + 1, table, problem)
        frame.proofs[index] = proof
        frame.disproofs[index] = disproof
        if disproof == 0:
            frame.child_count = index + 1
            return


@jit
def _generate_moves(frame: _Frame, problem: _Problem) -> None:
    """List the moves of `frame`. The attacker has none once the target is pass-alive."""
    board = frame.board
    defender = board.stones[problem.target]
    is_attacker = board.to_move != defender
    frame.child_count = 0
    if is_attacker:
        update_pass_alive_area(board)
        if board.pass_alive_area[problem.target] & OWNER_MASK == defender:
            return
    if not is_attacker or frame.ko_cell != NO_CELL:
        frame.cells[0] = NO_CELL
        frame.child_count = 1
    for cell in problem.zone:
        if frame.child_count < _MAX_MOVES and is_playable(board, cell, frame.ko_cell):
            frame.cells[frame.child_count] = cell
            frame.child_count += 1


@jit
def _play_child(frame: _Frame, cell: int, child: _Frame) -> None:
    copy_position(frame.board, child.board)
    _, child.ko_cell = play_cell(child.board, cell)
    child.key = _compute_key(child)


@jit
def _compute_key(frame: _Frame) -> np.uint64:
    return combine_hash(frame.board.position_hash, 2 * frame.ko_cell + frame.board.to_move)


@jit
def _evaluate_child(frames: Array, depth: int, table: Array, problem: _Problem) -> tuple[int, int]:
    """Return the proof and disproof numbers of the unexpanded node `frames[depth]`."""
    board = frames[depth].board
    key = frames[depth].key
    defender = frames[0].board.stones[problem.target]
    if board.stones[problem.target] != defender:
        return _INFINITY, 0
    head = board.chain_head[problem.target]
    has_survived = depth == _MAX_DEPTH
    for stone in problem.safe_stones:
        has_survived |= board.chain_head[stone] == head
    for earlier_depth in range(depth):
        has_survived |= frames[earlier_depth].key == key
    is_defender = board.to_move == defender
    if has_survived:
        return (0, _INFINITY) if is_defender else (_INFINITY, 0)
    entry = table[get_table_index(key, len(table))]
    if entry.key == key:
        return int(entry.proof), int(entry.disproof)
    liberty_count = int(board.liberties[head])
    return (1, liberty_count) if is_defender else (liberty_count, 1)
