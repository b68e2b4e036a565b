"""Corrections to a node's utility from what the search has learned elsewhere in the same tree.

Subtree value bias, a method of KataGo: nodes with the same local pattern share a bucket, which
averages how far their raw utilities are from their children's. Each node adds a fraction of that
average to its own raw utility, so a misjudged tactic is corrected in every variation.

Transpositions: a node takes the mean utility of a more visited node with the same position. This
shares values as a graph search does, but every node keeps one path, so superko stays exact.

The corrections affect only `Node.utility_sum`. The reported value and score remain plain means.
"""

import numpy as np

from go_engine.common.jit import jit
from go_engine.rules.board import EMPTY, Board, get_cell
from go_engine.search.rng import combine_hash, get_table_index
from go_engine.search.settings import SearchSettings
from go_engine.search.tree import NO_NODE, TERMINAL, Node, Tree

_PATTERN_RADIUS = 2
_BIAS_WEIGHT_EXPONENT = 0.8  # below 1, so that one large subtree does not dominate its bucket


@jit
def compute_pattern_key(board: Board) -> np.uint64:
    """Hash the player to move, the last two moves, and the stones and ataris near the last move."""
    key = combine_hash(np.uint64(board.to_move), board.last_move)
    key = combine_hash(key, board.move_before_last)
    if not 0 <= board.last_move < board.area:
        return key
    last_row, last_column = divmod(board.last_move, board.width)
    for row in _get_pattern_range(last_row, board.width):
        row_bits = 0
        for column in _get_pattern_range(last_column, board.width):
            cell = get_cell(row, column)
            stone = board.stones[cell]
            is_in_atari = stone != EMPTY and board.liberties[board.chain_head[cell]] == 1
            row_bits = 8 * row_bits + 4 * is_in_atari + stone
        key = combine_hash(key, row_bits)
    return key


@jit
def correct_path(tree: Tree, index: int, settings: SearchSettings) -> None:
    """Recompute the utilities of node `index` and its ancestors, after a backup through them."""
    while index != NO_NODE:
        node = tree.nodes[index]
        if node.state != TERMINAL:
            utility = _recompute_utility(tree, node, settings.subtree_value_bias)
            if settings.share_transpositions:
                utility = _share_utility(tree, node, utility)
            node.utility_sum = utility * node.visits
        index = node.parent


@jit
def _get_pattern_range(centre: int, board_size: int) -> range:
    return range(max(0, centre - _PATTERN_RADIUS), min(board_size, centre + _PATTERN_RADIUS + 1))


@jit
def _recompute_utility(tree: Tree, node: Node, bias_fraction: float) -> float:
    """Return the visit-weighted mean of the node's corrected raw utility and its children's."""
    child_visits = 0
    child_utility_sum = 0.0
    index = node.first_child
    while index != NO_NODE:
        child_visits += tree.nodes[index].visits
        child_utility_sum -= tree.nodes[index].utility_sum
        index = tree.nodes[index].next_sibling
    child_utility = child_utility_sum / max(1, child_visits)
    own_utility = float(node.raw_utility)
    if bias_fraction > 0:
        own_utility += bias_fraction * _update_bias(tree, node, child_utility, child_visits)
    # After tree reuse has dropped children, `child_visits` is less than `node.visits - 1`.
    return (own_utility + (node.visits - 1) * child_utility) / node.visits


@jit
def _update_bias(tree: Tree, node: Node, child_utility: float, child_visits: int) -> float:
    """Replace the node's contribution to its bucket, and return the bucket's mean error."""
    bucket = tree.bias_buckets[node.bucket_index]
    weight = child_visits**_BIAS_WEIGHT_EXPONENT
    weighted_error = weight * (child_utility - node.raw_utility)
    bucket.weight += weight - node.bias.weight
    bucket.weighted_error += weighted_error - node.bias.weighted_error
    node.bias.weight = weight
    node.bias.weighted_error = weighted_error
    return bucket.weighted_error / bucket.weight if bucket.weight > 0 else 0.0


@jit
def _share_utility(tree: Tree, node: Node, utility: float) -> float:
    """Return the utility of a more visited transposition, or else store and return `utility`."""
    entry = tree.transpositions[get_table_index(node.position_key, len(tree.transpositions))]
    if entry.position_key == node.position_key and entry.visits > node.visits:
        return entry.utility
    entry.position_key = node.position_key
    entry.visits = node.visits
    entry.utility = utility
    return utility
