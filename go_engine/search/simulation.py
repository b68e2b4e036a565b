"""The two phases of a simulation: select a leaf for the network, then back up its evaluation."""

import math
from typing import NamedTuple

from go_engine.common.jit import jit
from go_engine.inference.backend import Prediction
from go_engine.rules.board import Board, play_move
from go_engine.rules.move_mask import MoveFilter
from go_engine.search import puct, root
from go_engine.search.backup import add_in_flight, backup_value, compute_utility
from go_engine.search.cache import EvaluationCache, store_entry
from go_engine.search.leaves import LeafBatch, finalize_logits, prepare_leaf
from go_engine.search.logits import invert_symmetry
from go_engine.search.ownership import (
    estimate_score_variance,
    store_predicted_ownership,
    sum_ownership,
)
from go_engine.search.settings import SearchSettings
from go_engine.search.terminal import backup_terminal, is_terminal
from go_engine.search.tree import (
    NEW,
    NO_NODE,
    PENDING,
    ROOT,
    TERMINAL,
    BatchedTree,
    Tree,
    expand_node,
    get_tree,
    has_ownership,
)


class SearchParams(NamedTuple):
    """The parameters that all simulations share, in the record form that kernels accept."""

    search: SearchSettings
    move_filter: MoveFilter
    move_cap: int  # a game ends and is scored once it has this number of moves


@jit
def select_leaves(
    trees: BatchedTree,
    batch: LeafBatch,
    cache: EvaluationCache,
    params: SearchParams,
    leaves_per_tree: int,
) -> int:
    """Fill `batch` with up to `leaves_per_tree` leaves of each tree, and return the row count.

    A simulation that reaches a terminal or cached position is backed up at once and uses no row.
    """
    row_count = 0
    for tree_index in range(len(trees.roots)):
        tree = get_tree(trees, tree_index)
        while (
            tree.root.remaining_simulations > 0
            and tree.nodes[ROOT].in_flight_count < leaves_per_tree
        ):
            batch.scratch_board[0] = tree.root.board
            board = batch.scratch_board[0]
            node_index = _select_leaf(tree, board, params.search)
            if node_index == NO_NODE:
                break
            tree.root.remaining_simulations -= 1
            tree.root.remaining_in_round -= node_index != ROOT
            is_game_over = node_index != ROOT and is_terminal(board, params.move_cap)
            # Territory scoring removes dead stones, which only the network can identify here.
            if is_game_over and not board.has_territory_scoring:
                backup_terminal(tree, node_index, board, batch.scratch_owners, params.search)
                continue
            batch.leaves[row_count].tree_index = tree_index
            batch.leaves[row_count].node_index = node_index
            batch.leaves[row_count].is_terminal = is_game_over
            row_count += prepare_leaf(
                tree, batch, row_count, cache, params.move_filter, params.search
            )
    return row_count


@jit
def incorporate_results(
    trees: BatchedTree,
    batch: LeafBatch,
    cache: EvaluationCache,
    prediction: Prediction,
    settings: SearchSettings,
) -> tuple[bool, bool, bool, bool]:
    """Complete the simulations that `select_leaves` started, one per row of `prediction`.

    Returns, for each field of `prediction`, False if a number read from it was not finite. Such
    numbers are replaced so that the trees stay consistent, and the caller must report them.
    """
    is_policy_finite = is_value_finite = is_lead_finite = True
    has_score = prediction.score.shape[1] > 0
    for row in range(len(prediction.value)):
        leaf = batch.leaves[row]
        tree = get_tree(trees, leaf.tree_index)
        board_size = tree.root.board.width
        logits = tree.unexpanded_priors[leaf.node_index]
        invert_symmetry(prediction.policy[row], leaf.symmetry, board_size, logits)
        ownership = prediction.ownership[row]
        stored_ownership = tree.ownership[leaf.node_index]
        if has_ownership(tree):
            store_predicted_ownership(
                ownership, leaf.symmetry, leaf.to_move, board_size, stored_ownership
            )
        value = float(prediction.value[row])
        if has_score:
            score = float(prediction.score[row, 0])
            variance = float(prediction.score[row, 1]) ** 2
        else:
            score = leaf.komi_half_points / 2 + sum_ownership(ownership)
            variance = estimate_score_variance(stored_ownership)
        if not math.isfinite(value + score + variance):
            is_value_finite &= math.isfinite(value)
            is_lead_finite &= math.isfinite(score + variance)
            value = score = variance = 0.0
        score_weight = settings.score_weight if len(ownership) else 0.0
        utility = compute_utility(value, score, score_weight, board_size)
        if settings.cache_evaluations:
            store_entry(
                cache, leaf.cache_key, logits, stored_ownership, value, score, variance, utility
            )
        is_policy_finite &= finalize_logits(tree, batch, row, settings)
        add_in_flight(tree, leaf.node_index, -1)
        backup_value(tree, leaf.node_index, value, score, variance, utility, settings)
    is_ownership_finite = is_lead_finite or has_score
    is_score_finite = is_lead_finite or not has_score
    return is_policy_finite, is_value_finite, is_ownership_finite, is_score_finite


@jit
def _select_leaf(tree: Tree, board: Board, settings: SearchSettings) -> int:
    """Descend from the root to a NEW or TERMINAL node, playing the moves on `board`.

    Returns the node's index, or NO_NODE if the descent must wait for a pending evaluation.
    """
    index = ROOT
    while tree.nodes[index].state != NEW and tree.nodes[index].state != TERMINAL:
        if tree.nodes[index].state == PENDING:
            return NO_NODE
        expand_node(tree, index)
        index = (
            root.select_child(tree, settings)
            if index == ROOT
            else puct.select_child(tree, index, settings)
        )
        if index == NO_NODE:
            return NO_NODE
        play_move(board, tree.root.history, tree.nodes[index].move)
    return index
