"""Propagates the result of a simulation from its leaf to the root."""

import math

from go_engine.common.jit import jit
from go_engine.network.architecture import SCORE_SCALE_PER_LINE
from go_engine.search.corrections import correct_path
from go_engine.search.settings import SearchSettings
from go_engine.search.tree import NO_NODE, Tree


@jit
def add_in_flight(tree: Tree, index: int, delta: int) -> None:
    """Add `delta` to the in-flight count of node `index` and of all its ancestors."""
    while index != NO_NODE:
        tree.nodes[index].in_flight_count += delta
        index = tree.nodes[index].parent


@jit
def compute_utility(value: float, score: float, score_weight: float, board_size: int) -> float:
    """Interpolate between `value` and the tanh of the scaled `score`, by `score_weight`."""
    score_scale = SCORE_SCALE_PER_LINE * board_size
    return value + score_weight * (math.tanh(score / score_scale) - value)


@jit
def backup_value(
    tree: Tree,
    leaf_index: int,
    value: float,
    score: float,
    score_variance: float,
    utility: float,
    settings: SearchSettings,
) -> None:
    """Add one visit to node `leaf_index` and its ancestors, negating the result at each level."""
    tree.nodes[leaf_index].raw_utility = utility
    tree.nodes[leaf_index].raw_squared_score = score * score + score_variance
    index = leaf_index
    while index != NO_NODE:
        node = tree.nodes[index]
        node.visits += 1
        node.utility_sum += utility
        node.value_sum += value
        node.score_sum += score
        utility, value, score = -utility, -value, -score
        index = node.parent
    if settings.subtree_value_bias > 0 or settings.share_transpositions:
        correct_path(tree, leaf_index, settings)
