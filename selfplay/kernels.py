"""Kernels that run between searches: record the position, play the move, start the next search."""

from typing import Annotated, NamedTuple

import numpy as np

from go_engine.common.arrays import Array, Bool, Float32, Int32, Struct
from go_engine.common.jit import jit
from go_engine.rules.board import CELL_COUNT, EMPTY, WHITE
from go_engine.rules.scoring import score_area
from go_engine.search import puct, root
from go_engine.search.rng import sample_uniform
from go_engine.search.simulation import SearchParams
from go_engine.search.terminal import is_terminal
from go_engine.search.tree import (
    NO_NODE,
    ROOT,
    BatchedTree,
    Tree,
    advance_root,
    begin_search,
    find_child,
    get_mean_utility,
    get_tree,
    is_searching,
)
from replay.encoding import get_row_bytes, pack_policy, pack_stones
from selfplay.estimates import estimate_move
from selfplay.preparation import (
    Preparation,
    StartPlan,
    advance_preparation,
    begin_preparation,
    is_preparing,
)
from selfplay.settings import SelfPlaySettings


class GameStatus(Struct):
    is_over: Bool
    start_move_count: Int32  # the moves before the first recorded position
    black_lead: Int32  # the area score without komi, once the game is scored
    decided_streak: Int32  # consecutive moves beyond `decided_utility`; negative if White leads
    resign_threshold: Float32
    resigned_colour: Int32  # EMPTY if neither player resigned
    min_resign_values: Annotated[Array, np.float32, WHITE + 1]  # by colour


class TrajectoryBuffers(NamedTuple):
    """The trajectories of the games in progress. GameRecord describes their fields.

    They are indexed by the board's move count. Before a game's start, only `moves` is valid.
    """

    statuses: Array  # [game_count] of GameStatus
    preparations: Array  # [game_count] of Preparation
    moves: Array  # [game_count, move_cap]
    rows: Array  # [game_count, move_cap + 1, row_bytes]
    utilities: Array  # [game_count, move_cap]
    scores: Array  # [game_count, move_cap]
    is_target: Array  # [game_count, move_cap]
    scratch_policy: Array  # [area + 1]
    scratch_owners: Array  # [CELL_COUNT]


def create_trajectory_buffers(game_count: int, board_size: int, move_cap: int) -> TrajectoryBuffers:
    return TrajectoryBuffers(
        statuses=GameStatus.zeros(game_count),
        preparations=Preparation.zeros(game_count),
        moves=np.zeros((game_count, move_cap), np.int16),
        rows=np.zeros((game_count, move_cap + 1, get_row_bytes(board_size)), np.uint8),
        utilities=np.zeros((game_count, move_cap), np.float32),
        scores=np.zeros((game_count, move_cap), np.float32),
        is_target=np.zeros((game_count, move_cap), np.bool_),
        scratch_policy=np.zeros(board_size**2 + 1, np.float32),
        scratch_owners=np.zeros(CELL_COUNT, np.uint8),
    )


@jit
def start_game(
    tree: Tree, buffers: TrajectoryBuffers, slot: int, board_size: int, plan: StartPlan, visits: int
) -> None:
    """Reset `tree` and the buffers of `slot` for `plan`, and begin the first search."""
    begin_preparation(tree, buffers.preparations[slot], buffers.moves[slot], board_size, plan)
    status = buffers.statuses[slot]
    status.is_over = False
    status.decided_streak = 0
    status.resigned_colour = EMPTY
    status.min_resign_values.fill(1)
    _begin_start_search(tree, buffers, slot, visits)


@jit
def make_moves(
    trees: BatchedTree,
    buffers: TrajectoryBuffers,
    params: SearchParams,
    settings: SelfPlaySettings,
    max_reused_nodes: int,
) -> int:
    """Move or resign in every game whose search is complete, and return how many games ended.

    The caller must restart each game that ended before calling this again.
    """
    finished_count = 0
    for slot in range(len(trees.roots)):
        tree = get_tree(trees, slot)
        if is_searching(tree):
            continue
        if is_preparing(buffers.preparations[slot]):
            advance_preparation(tree, buffers.preparations[slot], buffers.moves[slot], params)
            _begin_start_search(tree, buffers, slot, params.search.visits)
            continue
        board = tree.root.board
        status = buffers.statuses[slot]
        if _check_resignation(tree, status):
            status.is_over = True
            status.resigned_colour = board.to_move
            pack_stones(board, board.stones, buffers.rows[slot, board.move_count])
            finished_count += 1
            continue
        black_utility = _record_and_play_move(tree, buffers, slot, params, max_reused_nodes)
        if is_terminal(board, params.move_cap):
            status.is_over = True
            status.black_lead = score_area(board, buffers.scratch_owners)
            pack_stones(board, buffers.scratch_owners, buffers.rows[slot, board.move_count])
            finished_count += 1
            continue
        _update_decided_streak(status, black_utility, settings.decided_utility)
        is_decided = abs(status.decided_streak) >= settings.decided_moves
        reduces_visits = is_decided and sample_uniform(tree.root.rng) < settings.quick_share
        buffers.is_target[slot, board.move_count] = not reduces_visits
        begin_search(tree, settings.quick_visits if reduces_visits else params.search.visits)
    return finished_count


@jit
def _begin_start_search(tree: Tree, buffers: TrajectoryBuffers, slot: int, visits: int) -> None:
    """Begin the search for the next step of the preparation, or for the first recorded move."""
    move_count = tree.root.board.move_count
    buffers.statuses[slot].start_move_count = move_count
    buffers.is_target[slot, move_count] = True
    needs_only_policy = buffers.preparations[slot].opening_move_count > 0
    begin_search(tree, 0 if needs_only_policy else visits)


@jit
def _check_resignation(tree: Tree, status: GameStatus) -> bool:
    """Update `status.min_resign_values`, and return whether the player to move resigns.

    The resign value is the higher of the utilities of the root and its most visited move, so both
    must be below the threshold. A player never resigns on the first move or without a search.
    """
    board = tree.root.board
    if board.move_count == 0 or tree.nodes[ROOT].first_child == NO_NODE:
        return False
    best_child = tree.nodes[find_child(tree, ROOT, puct.select_most_visited_move(tree))]
    resign_value = max(get_mean_utility(tree.nodes[ROOT]), -get_mean_utility(best_child))
    colour = board.to_move
    status.min_resign_values[colour] = min(status.min_resign_values[colour], resign_value)
    return resign_value < status.resign_threshold


@jit
def _record_and_play_move(
    tree: Tree, buffers: TrajectoryBuffers, slot: int, params: SearchParams, max_reused_nodes: int
) -> float:
    """Record the search result, play the selected move, and return its utility for Black."""
    board = tree.root.board
    move_index = board.move_count
    root.fill_policy_target(tree, params.search, buffers.scratch_policy)
    pack_stones(board, board.stones, buffers.rows[slot, move_index])
    pack_policy(buffers.scratch_policy, buffers.rows[slot, move_index])
    move = root.select_move(tree, params.search)
    utility, score = estimate_move(tree, move)
    buffers.moves[slot, move_index] = move
    buffers.utilities[slot, move_index] = utility
    buffers.scores[slot, move_index] = score
    advance_root(tree, move, max_reused_nodes)
    return buffers.utilities[slot, move_index]


@jit
def _update_decided_streak(status: GameStatus, black_utility: float, threshold: float) -> None:
    if black_utility > threshold:
        status.decided_streak = max(status.decided_streak, 0) + 1
    elif black_utility < -threshold:
        status.decided_streak = min(status.decided_streak, 0) - 1
    else:
        status.decided_streak = 0
