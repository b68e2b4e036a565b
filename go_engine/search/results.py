"""Converts the root moves of a search tree to plain Python values."""

import math
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.search.puct import get_visit_rank, select_lcb_move
from go_engine.search.tree import MASKED, NO_NODE, ROOT, Tree, expand_node

DEFAULT_LINE_LENGTH = 20


class Candidate(NamedTuple):
    """The statistics of a root move, from the perspective of the player who would play it."""

    move: int
    visits: int
    prior: float
    value: float  # from -1, a certain loss, to 1, a certain win
    score: float  # the expected lead including komi, if the model predicts ownership
    line: list[int]  # the principal variation, starting with `move`


def get_root_moves(tree: Tree, min_count: int, lcb_coefficient: float) -> list[Candidate]:
    """Return the move that `select_lcb_move` selects, then the other visited moves by visits.

    If there are fewer than `min_count`, unvisited moves follow in order of prior, with the root's
    value and score.
    """
    variations = find_variations(tree, DEFAULT_LINE_LENGTH, lcb_coefficient)
    return create_candidates(tree, variations, min_count)


def find_variations(tree: Tree, max_length: int, lcb_coefficient: float) -> Array:
    """Return the node indices along the principal variation of each visited root move, best first.

    The shape is [visited move count, max_length], and short rows are padded with NO_NODE.
    """
    policy_size = tree.unexpanded_priors.shape[1]
    variations = np.empty((policy_size, max_length), np.int32)
    ranks = np.empty(policy_size)
    count = _fill_variations(tree, lcb_coefficient, variations, ranks)
    return variations[np.argsort(-ranks[:count], kind="stable")]


def read_variations(tree: Tree, variations: Array, field_name: str) -> list[list[int]]:
    """Return the field `field_name` of each node in `variations`, without the padding."""
    rows = tree.nodes[field_name][variations].tolist()
    lengths = (variations != NO_NODE).sum(1).tolist()
    return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def create_candidates(tree: Tree, variations: Array, min_count: int) -> list[Candidate]:
    """Return a candidate for each row of `variations`, padded to `min_count` by prior."""
    children = tree.nodes[variations[:, 0]]
    visits = children["visits"]
    columns = (
        children["move"],
        visits,
        children["prior"],
        -children["value_sum"] / visits,
        -children["score_sum"] / visits,
    )
    lines = read_variations(tree, variations, "move")
    candidates = list(map(Candidate, *(column.tolist() for column in columns), lines))
    if len(candidates) < min_count:
        candidates += _get_unvisited_moves(tree, min_count - len(candidates))
    return candidates


def _get_unvisited_moves(tree: Tree, max_count: int) -> list[Candidate]:
    root = tree.nodes[ROOT]
    priors = tree.unexpanded_priors[ROOT]
    value = float(root.value_sum / root.visits)
    score = float(root.score_sum / root.visits)
    return [
        Candidate(move, 0, float(priors[move]), value, score, [move])
        for move in np.argsort(-priors)[:max_count].tolist()
        if priors[move] != MASKED
    ]


@jit
def _fill_variations(tree: Tree, lcb_coefficient: float, variations: Array, ranks: Array) -> int:
    """Write a row and a sort key for each child of the root, and return their count."""
    expand_node(tree, ROOT)
    best_move = select_lcb_move(tree, lcb_coefficient)
    count = 0
    child = tree.nodes[ROOT].first_child
    while child != NO_NODE:
        node = tree.nodes[child]
        ranks[count] = math.inf if node.move == best_move else get_visit_rank(node)
        index = child
        for depth in range(variations.shape[1]):
            variations[count, depth] = index
            if index != NO_NODE:
                index = _find_most_visited_child(tree, index)
        count += 1
        child = node.next_sibling
    return count


@jit
def _find_most_visited_child(tree: Tree, parent: int) -> int:
    best_child = child = tree.nodes[parent].first_child
    while child != NO_NODE:
        if get_visit_rank(tree.nodes[child]) > get_visit_rank(tree.nodes[best_child]):
            best_child = child
        child = tree.nodes[child].next_sibling
    return best_child
