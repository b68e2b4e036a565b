from collections import defaultdict

import numpy as np
import pytest

from go_engine.network.features import TACTICAL_PLANE_COUNT, encode_features
from go_engine.rules.board import get_cell
from go_engine.search.tree import ROOT
from tests.support.boards import get_move_mask, play_random_game
from tests.support.search import create_searcher, get_paths, predict_from_position, run_search

VISITS = 400


def get_pattern(game):
    """Return the last two moves, and the stones and ataris within two points of the last."""
    board = game.board
    last_row, last_column = divmod(board.last_move, game.size)
    stones = [
        (row, column, stone, board.liberties[board.chain_head[get_cell(row, column)]] == 1)
        for (row, column), stone in np.ndenumerate(game.stones)
        if stone and max(abs(row - last_row), abs(column - last_column)) <= 2
    ]
    is_pass = board.last_move == game.pass_move
    return game.to_move, board.last_move, board.move_before_last, *([] if is_pass else stones)


class ReferenceNode:
    """Backup with both corrections, by recursion, with dictionaries as its tables."""

    def __init__(self, game, settings, errors_by_pattern, results_by_position):
        self._game = game
        self._settings = settings
        self._tables = errors_by_pattern, results_by_position
        self._children = {}
        self._errors = errors_by_pattern[get_pattern(game)]
        self._results = results_by_position
        move_mask = get_move_mask(game)
        self._position = game.stones.tobytes(), game.to_move, move_mask.tobytes()
        planes = np.empty((TACTICAL_PLANE_COUNT, game.pass_move), np.int8)
        encode_features(game.board, move_mask, 0, planes)
        prediction = predict_from_position(planes.reshape(1, -1, game.size, game.size))
        self._raw_utility = float(prediction.value[0])
        self.visits = 0
        self.add_visit([])

    def add_visit(self, path):
        """Back up one simulation along `path`, a list of moves."""
        if path and path[0] in self._children:
            self._children[path[0]].add_visit(path[1:])
        elif path:
            next_game = self._game.copy()
            next_game.play(path[0])
            self._children[path[0]] = ReferenceNode(next_game, self._settings, *self._tables)
        child_sum = -sum(child.visits * child.utility for child in self._children.values())
        if self.visits:
            self._errors[self] = child_sum / self.visits - self._raw_utility, self.visits**0.8
        self.visits += 1
        errors, weights = zip(*self._errors.values(), (0, 1e-12), strict=True)
        bias = self._settings.subtree_value_bias * np.average(errors, weights=weights)
        self.utility = (self._raw_utility + bias + child_sum) / self.visits
        shared_visits, shared_utility = self._results.get(self._position, (0, 0))
        if self._settings.share_transpositions and shared_visits > self.visits:
            self.utility = shared_utility
        else:
            self._results[self._position] = self.visits, self.utility

    def get_utility(self, path):
        return self._children[path[0]].get_utility(path[1:]) if path else self.utility


def predict_central_moves(planes):
    """Concentrate a 7x7 search on a few points, so that it meets transpositions."""
    prediction = predict_from_position(planes)
    prediction.policy[:, :-1] += np.pad(np.full((3, 3), 12), 2).ravel()
    prediction.policy[:, -1] = -100
    return prediction


@pytest.mark.parametrize(("bias", "shares"), [(0.4, False), (0, True), (0.4, True)])
def test_corrected_utilities_match_a_recursive_reference(monkeypatch, bias, shares):
    # Tables of this size have no collisions, like the reference's dictionaries.
    monkeypatch.setattr("go_engine.search.tree._TABLE_ENTRIES_PER_NODE", 10_000)
    monkeypatch.setattr("go_engine.search.tree._MAX_TABLE_SIZE", 2**22)
    game = play_random_game(7, 20)
    searcher = create_searcher(
        predict_central_moves,
        7,
        visits=VISITS,
        subtree_value_bias=bias,
        share_transpositions=shares,
    )
    run_search(searcher, game)
    tree = searcher.get_tree(0)
    paths = get_paths(tree)
    reference = ReferenceNode(game, searcher.settings, defaultdict(dict), {})
    for index in range(1, VISITS):  # each simulation adds one node
        reference.add_visit(paths[index])
    nodes = tree.nodes[:VISITS]
    expected = [reference.get_utility(path) for path in paths.values()]
    np.testing.assert_allclose(nodes["utility_sum"] / nodes["visits"], expected, atol=1e-4)
    assert not np.allclose(nodes["utility_sum"], nodes["value_sum"], atol=1e-3)


def test_tables_hold_only_the_current_tree():
    game = play_random_game(5, 6)
    searcher = create_searcher(
        predict_from_position, visits=VISITS, subtree_value_bias=0.4, share_transpositions=True
    )
    tree = searcher.get_tree(0)
    game.play(run_search(searcher, game))
    searcher.set_position(0, game)
    assert tree.nodes[ROOT].visits > 10
    nodes = tree.nodes[: tree.root.node_count]
    expected = np.bincount(nodes["bucket_index"], nodes["bias"]["weight"], len(tree.bias_buckets))
    np.testing.assert_allclose(tree.bias_buckets["weight"], expected, rtol=1e-5)

    searcher.set_position(0, play_random_game(5, 6, seed=1))
    assert not tree.bias_buckets["weight"].any()
    assert not tree.transpositions["visits"].any()
