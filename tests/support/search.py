"""Helpers for the tests of the search."""

import numpy as np

from go_engine.inference.backend import Prediction
from go_engine.network.features import (
    AFTER_PASS,
    KOMI,
    MASKED_MOVE,
    OPPONENT_STONES,
    OWN_STONES,
)
from go_engine.network.spec import ModelSpec
from go_engine.search.searcher import Searcher
from go_engine.search.settings import SearchSettings
from go_engine.search.tree import ROOT
from tests.support.boards import NO_MOVE_FILTER, predict_uniform


def create_searcher(
    backend=predict_uniform,
    board_size=5,
    leaves_per_tree=1,
    seed=0,
    move_cap=1000,
    stores_ownership=False,
    **settings,
):
    return Searcher(
        backend,
        ModelSpec(size=board_size, candidates=NO_MOVE_FILTER),
        SearchSettings(**settings),
        board_size=board_size,
        leaves_per_tree=leaves_per_tree,
        move_cap=move_cap,
        seed=np.random.SeedSequence(seed),
        stores_ownership=stores_ownership,
    )


def run_search(searcher, game):
    """Search `game` in slot 0, and return the selected move."""
    return searcher.select_moves({0: game})[0]


def get_paths(tree):
    """Return the moves from the root to each node, keyed by node index."""
    paths = {ROOT: ()}
    for index in range(1, tree.root.node_count):
        paths[index] = (*paths[tree.nodes[index].parent], int(tree.nodes[index].move))
    return paths


def predict_from_position(planes):
    """Return pseudorandom outputs that depend on neither the symmetry nor the last moves."""
    planes = planes.astype(np.int64)
    offsets = np.arange(planes.shape[2]) - planes.shape[2] // 2
    squared_distances = offsets[:, None] ** 2 + offsets**2  # invariant under the symmetries
    weights = {OWN_STONES: 3, OPPONENT_STONES: 17, MASKED_MOVE: 71, KOMI: 5, AFTER_PASS: 11}
    weighted_planes = sum(weight * planes[:, plane] for plane, weight in weights.items())
    seeds = (weighted_planes * (1 + squared_distances**2)).sum((1, 2))[:, None]
    policy = 2 * np.sin(seeds * np.append(squared_distances + 1, 0.3))
    return Prediction.from_outputs(
        policy.astype(np.float32), (0.5 * np.sin(seeds[:, 0])).astype(np.float32)
    )
