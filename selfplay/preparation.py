"""Kernels that prepare a game's start position: set it up, sample an opening, and balance komi.

The last two need the network. They run as searches in the game's slot, so they share the batches
of the other games. None of their positions is recorded.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from go_engine.common.arrays import Array, Bool, Float32, Int32, Struct
from go_engine.common.jit import jit
from go_engine.rules.board import (
    BLACK,
    EMPTY,
    MAX_POLICY_SIZE,
    NO_MOVE,
    WHITE,
    add_stone,
    clear_board,
    move_to_cell,
    play_move,
    record_position,
)
from go_engine.search import root
from go_engine.search.rng import sample_gumbel
from go_engine.search.simulation import SearchParams
from go_engine.search.tree import ROOT, Tree, expand_node, reset_tree
from selfplay.estimates import estimate_move

NO_POINTS = np.empty(0, np.int64)


class StartPlan(NamedTuple):
    """The steps that lead to a start position, in order.

    Every array is writable and int64, so that the kernels compile for one signature.
    """

    komi: float
    handicap_stones: Array = NO_POINTS
    moves: Array = NO_POINTS  # replayed from an earlier game, so they are known to be legal
    opening_move_count: int = 0  # further moves, which are sampled without a search
    temperature: float = 1.0  # of the policy from which the opening is sampled
    random_colour: int = EMPTY  # a player whose opening moves are uniform over `random_points`
    random_points: Array = NO_POINTS
    max_fair_komi: float = 0.0  # if positive, a search replaces `komi`, up to this magnitude


class Preparation(Struct):
    """The steps of a StartPlan that remain."""

    opening_move_count: Int32
    temperature: Float32
    random_colour: Int32
    is_random_point: Annotated[Array, np.uint8, MAX_POLICY_SIZE]  # Numba has no nested bool array
    needs_fair_komi: Bool
    max_fair_komi: Float32


@jit
def begin_preparation(
    tree: Tree, preparation: Preparation, moves: Array, board_size: int, plan: StartPlan
) -> None:
    """Reset `tree` to the position after `plan.moves`, and copy these to the game's `moves`."""
    board = tree.root.board
    clear_board(board, board_size, plan.komi)
    for point in plan.handicap_stones:
        add_stone(board, move_to_cell(board, point), BLACK)
        board.to_move = WHITE
    record_position(board, tree.root.history)
    for move in plan.moves:
        _play_start_move(tree, moves, move)
    reset_tree(tree)
    preparation.opening_move_count = plan.opening_move_count
    preparation.temperature = plan.temperature
    preparation.random_colour = plan.random_colour
    preparation.is_random_point.fill(False)
    for point in plan.random_points:
        preparation.is_random_point[point] = True
    preparation.needs_fair_komi = plan.max_fair_komi > 0
    preparation.max_fair_komi = plan.max_fair_komi


@jit
def is_preparing(preparation: Preparation) -> bool:
    return preparation.opening_move_count > 0 or preparation.needs_fair_komi


@jit
def advance_preparation(
    tree: Tree, preparation: Preparation, moves: Array, params: SearchParams
) -> None:
    """Play one opening move or set the komi, from the completed search in `tree`, and reset it."""
    board = tree.root.board
    if preparation.opening_move_count > 0:
        move = _sample_opening_move(tree, preparation)
        if move == NO_MOVE or board.move_count + 1 >= params.move_cap:
            preparation.opening_move_count = 0
        else:
            preparation.opening_move_count -= 1
            _play_start_move(tree, moves, move)
    else:
        # The root's own mean would include the bad moves that the search tried.
        _, black_lead = estimate_move(tree, root.select_move(tree, params.search))
        max_komi = preparation.max_fair_komi
        board.komi = min(max(round(2 * black_lead) / 2, -max_komi), max_komi)
        preparation.needs_fair_komi = False
    reset_tree(tree)


@jit
def _play_start_move(tree: Tree, moves: Array, move: int) -> None:
    moves[tree.root.board.move_count] = move
    play_move(tree.root.board, tree.root.history, move)


@jit
def _sample_opening_move(tree: Tree, preparation: Preparation) -> int:
    """Sample an allowed move other than the pass by the Gumbel-max trick, or return NO_MOVE."""
    expand_node(tree, ROOT)
    is_random = tree.root.board.to_move == preparation.random_colour
    best_move = NO_MOVE
    max_noisy_logit = -math.inf
    for move in range(tree.root.board.area):
        prior = tree.unexpanded_priors[ROOT, move]  # negative if the move is masked
        if prior <= 0 or (is_random and not preparation.is_random_point[move]):
            continue
        logit = 0.0 if is_random else math.log(prior) / preparation.temperature
        noisy_logit = logit + sample_gumbel(tree.root.rng)
        if noisy_logit > max_noisy_logit:
            best_move, max_noisy_logit = move, noisy_logit
    return best_move
