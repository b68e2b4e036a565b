"""The statistics that analysis reports: those of the root, ownership and score deviations."""

import math
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.board import BLACK
from go_engine.search.ownership import OWNERSHIP_SCALE
from go_engine.search.results import Candidate, create_candidates, find_variations, read_variations
from go_engine.search.tree import ROOT, TERMINAL, Tree

_LCB_STANDARD_ERRORS = 1.96
_MIN_WINRATE_VARIANCE = 0.01


class MoveAnalysis(NamedTuple):
    """A root move. The means of an unvisited move are those of the root."""

    candidate: Candidate
    utility: float
    line_visits: list[int]  # for each move of `candidate.line`
    score_deviation: float | None  # of the final score; None if the tree stores no ownership
    ownership: Array | None  # [area], from -1, the opponent's point, to 1; None likewise


class SearchAnalysis(NamedTuple):
    """The means over a search's visits. These and `moves` are all for the root's side to move."""

    visits: int
    value: float
    score: float
    utility: float
    score_deviation: float | None
    ownership: Array | None
    moves: list[MoveAnalysis]  # best first


def get_winrate(value: float) -> float:
    """Convert `value` from [-1, 1] to a probability."""
    return min(max((1 + value) / 2, 0.0), 1.0)


def compute_winrate_lcb(winrate: float, visits: int) -> float:
    """Return a lower confidence bound on `winrate` that treats each visit as a Bernoulli trial."""
    variance = winrate * (1 - winrate) + _MIN_WINRATE_VARIANCE
    return max(0.0, winrate - _LCB_STANDARD_ERRORS * math.sqrt(variance / max(1, visits)))


def analyze_tree(
    tree: Tree, min_move_count: int, max_line_length: int, lcb_coefficient: float
) -> SearchAnalysis:
    """Return the statistics of `tree`, with the moves in the order of `get_root_moves`."""
    variations = find_variations(tree, max_line_length, lcb_coefficient)
    candidates = create_candidates(tree, variations, min_move_count)
    subtree_roots = np.append(ROOT, variations[:, 0])
    nodes = tree.nodes[subtree_roots]
    utilities = (nodes["utility_sum"] / nodes["visits"]).tolist()
    scores = nodes["score_sum"] / nodes["visits"]
    deviations, ownerships = _average_subtrees(tree, subtree_roots, scores)
    moves = [
        MoveAnalysis(candidates[row - 1], -utilities[row], visits, deviations[row], ownerships[row])
        for row, visits in enumerate(read_variations(tree, variations, "visits"), start=1)
    ]
    moves += [
        MoveAnalysis(candidate, utilities[0], [0], deviations[0], ownerships[0])
        for candidate in candidates[len(moves) :]
    ]
    visits = int(nodes["visits"][0])
    value = float(nodes["value_sum"][0]) / visits
    return SearchAnalysis(
        visits, value, float(scores[0]), utilities[0], deviations[0], ownerships[0], moves
    )


def _average_subtrees(
    tree: Tree, subtree_roots: Array, mean_scores: Array
) -> tuple[list[float | None], list[Array | None]]:
    """Return the score deviations and ownership of `subtree_roots`: the root, then its children."""
    row_count, area = len(subtree_roots), tree.ownership.shape[1]
    if area == 0:
        return [None] * row_count, [None] * row_count
    rows_by_node = np.empty(tree.root.node_count, np.int32)
    rows_by_node[subtree_roots] = np.arange(row_count)
    weights, squared_scores = np.zeros((2, row_count))
    ownership = np.zeros((row_count, area), np.int32)
    _sum_subtrees(tree, rows_by_node, weights, squared_scores, ownership)
    for sums in (weights, squared_scores, ownership):
        sums[0] = sums.sum(0)
    deviations = np.sqrt(np.maximum(0, squared_scores / weights - mean_scores**2))
    scale = OWNERSHIP_SCALE if tree.root.board.to_move == BLACK else -OWNERSHIP_SCALE
    return deviations.tolist(), list(ownership / (scale * weights[:, None]))


@jit
def _sum_subtrees(
    tree: Tree, rows_by_node: Array, weights: Array, squared_scores: Array, ownership: Array
) -> None:
    """Add each node's own evaluation to the row of its ancestor among the root's children.

    `rows_by_node` must hold the rows of the root and its children. The rest is filled in.
    """
    for index in range(tree.root.node_count):
        node = tree.nodes[index]
        if node.parent > ROOT:
            rows_by_node[index] = rows_by_node[node.parent]
        row = rows_by_node[index]
        weight = node.visits if node.state == TERMINAL else 1
        weights[row] += weight
        squared_scores[row] += weight * node.raw_squared_score
        sums, stored = ownership[row], tree.ownership[index]
        for point in range(len(sums)):
            sums[point] += weight * stored[point]
