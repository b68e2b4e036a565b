"""Prepares a leaf for the network, and completes it with an evaluation, new or cached."""

from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array, Bool, Float32, Int32, Struct, UInt64
from go_engine.common.jit import jit
from go_engine.common.memory import copy_elements
from go_engine.network.features import encode_features
from go_engine.rules.board import CELL_COUNT, Board, get_komi_for_mover
from go_engine.rules.ladders import mark_lost_ladder_moves
from go_engine.rules.move_mask import MoveFilter, fill_move_mask
from go_engine.rules.symmetry import SYMMETRY_COUNT
from go_engine.search.backup import add_in_flight, backup_value
from go_engine.search.cache import (
    NO_ENTRY,
    EvaluationCache,
    compute_cache_key,
    compute_position_key,
    find_entry,
)
from go_engine.search.corrections import compute_pattern_key
from go_engine.search.logits import raise_pass_logit, scale_and_mask, subtract_penalty
from go_engine.search.rng import get_table_index, sample_integer
from go_engine.search.settings import SearchSettings
from go_engine.search.terminal import compute_final_score
from go_engine.search.tree import EVALUATED, PENDING, ROOT, TERMINAL, Tree

_FINAL_PASS_LOGIT_OFFSET = 0.01
_TERRITORY_PASS_LOGIT_OFFSET = -2.5


class Leaf(Struct):
    tree_index: Int32
    node_index: Int32
    cache_key: UInt64
    symmetry: Int32  # applied to the input planes
    to_move: Int32
    komi_half_points: Int32  # for the player to move
    is_terminal: Bool  # if so, the node is evaluated at every visit, and never expanded
    min_pass_offset: Float32  # of the pass's logit from the highest; -inf for no minimum


class LeafBatch(NamedTuple):
    """The leaves of one network batch, one per row, and scratch space for selecting them."""

    leaves: Array  # [max_batch_size] of Leaf
    move_masks: Array  # [max_batch_size, area + 1] of bool, without the symmetry
    lost_ladder_moves: Array  # like `move_masks`; all false without `lost_ladder_penalty`
    planes: Array  # [max_batch_size, plane_count, area] of int8
    scratch_board: Array  # [1] of Board
    scratch_owners: Array  # [CELL_COUNT] of uint8


def create_leaf_batch(max_batch_size: int, plane_count: int, board_size: int) -> LeafBatch:
    area = board_size**2
    return LeafBatch(
        leaves=Leaf.zeros(max_batch_size),
        move_masks=np.zeros((max_batch_size, area + 1), np.bool_),
        lost_ladder_moves=np.zeros((max_batch_size, area + 1), np.bool_),
        planes=np.zeros((max_batch_size, plane_count, area), np.int8),
        scratch_board=Board.zeros(1),
        scratch_owners=np.zeros(CELL_COUNT, np.uint8),
    )


@jit
def prepare_leaf(
    tree: Tree,
    batch: LeafBatch,
    row: int,
    cache: EvaluationCache,
    move_filter: MoveFilter,
    settings: SearchSettings,
) -> bool:
    """Encode the scratch board into `row` of `batch`, or back up its cached evaluation.

    Returns whether the leaf is PENDING, and so occupies the row.
    """
    board = batch.scratch_board[0]
    leaf = batch.leaves[row]
    leaf.to_move = board.to_move
    leaf.komi_half_points = 2 * get_komi_for_mover(board)
    leaf.min_pass_offset = _get_min_pass_offset(board, batch.scratch_owners, settings)
    move_mask = batch.move_masks[row]
    fill_move_mask(board, tree.root.history, move_filter, move_mask)
    if settings.lost_ladder_penalty > 0:
        mark_lost_ladder_moves(board, move_mask, batch.lost_ladder_moves[row])
    node = tree.nodes[leaf.node_index]
    if settings.subtree_value_bias > 0:
        node.bucket_index = get_table_index(compute_pattern_key(board), len(tree.bias_buckets))
    if settings.cache_evaluations or settings.share_transpositions:
        node.position_key = compute_position_key(board, move_mask)
    entry_index = NO_ENTRY
    if settings.cache_evaluations:
        leaf.cache_key = compute_cache_key(node.position_key, board.last_move, tree.root.cache_salt)
        entry_index = find_entry(cache, leaf.cache_key)
    if entry_index == NO_ENTRY:
        leaf.symmetry = sample_integer(tree.root.rng, SYMMETRY_COUNT)
        encode_features(board, move_mask, leaf.symmetry, batch.planes[row])
    # Restrictions are applied after encoding, so that they do not change the network's input.
    if tree.root.has_restrictions:
        _apply_restrictions(board, tree.root.restricted_until[board.to_move], move_mask)
    if entry_index != NO_ENTRY:
        _backup_cached_evaluation(tree, batch, row, cache, entry_index, settings)
        return False
    node.state = PENDING
    add_in_flight(tree, leaf.node_index, 1)
    return True


@jit
def finalize_logits(tree: Tree, batch: LeafBatch, row: int, settings: SearchSettings) -> bool:
    """Apply the temperature, mask and penalty to the logits of leaf `row`, and mark it EVALUATED.

    Returns whether all the logits were finite.
    """
    leaf = batch.leaves[row]
    move_mask = batch.move_masks[row]
    tree.nodes[leaf.node_index].state = TERMINAL if leaf.is_terminal else EVALUATED
    logits = tree.unexpanded_priors[leaf.node_index]
    root_factor = tree.root.temperature_factor if leaf.node_index == ROOT else 1.0
    is_finite = scale_and_mask(logits, settings.policy_temperature * root_factor, move_mask)
    if settings.lost_ladder_penalty > 0:
        subtract_penalty(logits, settings.lost_ladder_penalty, batch.lost_ladder_moves[row])
    if leaf.min_pass_offset > -np.inf and move_mask[-1]:
        raise_pass_logit(logits, leaf.min_pass_offset)
    return is_finite


@jit
def _get_min_pass_offset(board: Board, scratch_owners: Array, settings: SearchSettings) -> float:
    """Return how the pass must rank, where the network's prior would hide that it is best."""
    may_end_game = settings.tries_winning_pass and board.consecutive_pass_count > 0
    if board.has_territory_scoring:  # the network captures dead stones first, which costs points
        return _FINAL_PASS_LOGIT_OFFSET if may_end_game else _TERRITORY_PASS_LOGIT_OFFSET
    is_winning = may_end_game and compute_final_score(board, scratch_owners) > 0
    return _FINAL_PASS_LOGIT_OFFSET if is_winning else -np.inf


@jit
def _apply_restrictions(board: Board, restricted_until: Array, move_mask: Array) -> None:
    """Remove the restricted moves from `move_mask`, and allow the pass if no move remains."""
    has_allowed_move = False
    for move in range(len(move_mask)):
        move_mask[move] &= board.move_count >= restricted_until[move]
        has_allowed_move |= move_mask[move]
    move_mask[board.area] |= not has_allowed_move


@jit
def _backup_cached_evaluation(
    tree: Tree,
    batch: LeafBatch,
    row: int,
    cache: EvaluationCache,
    entry_index: int,
    settings: SearchSettings,
) -> None:
    index = batch.leaves[row].node_index
    copy_elements(cache.logits[entry_index], tree.unexpanded_priors[index], cache.logits.shape[1])
    copy_elements(cache.ownership[entry_index], tree.ownership[index], cache.ownership.shape[1])
    finalize_logits(tree, batch, row, settings)
    entry = cache.entries[entry_index]
    backup_value(
        tree, index, entry.value, entry.score, entry.score_variance, entry.utility, settings
    )
