import numpy as np
import pytest

from go_engine.inference.backend import Prediction
from go_engine.network.features import OPPONENT_STONES, OWN_STONES
from go_engine.rules.board import BLACK, WHITE
from go_engine.search.tree import TERMINAL
from tests.support.boards import play_random_game
from tests.support.search import create_searcher, get_paths, predict_from_position, run_search

SCORE_DEVIATION = 3


def predict_stones_as_ownership(planes):
    ownership = (planes[:, OWN_STONES] - planes[:, OPPONENT_STONES]).reshape(len(planes), -1)
    score = np.stack([ownership.sum(1), np.full(len(planes), SCORE_DEVIATION)], 1)
    policy, value, *_ = predict_from_position(planes)
    return Prediction(policy, value, ownership.astype(np.float32), score.astype(np.float32))


def replay_visits(tree, game):
    """Yield the first move, ownership, score and variance of each visit, for the root's player."""
    sign = 1 if game.to_move == BLACK else -1
    for index, path in get_paths(tree).items():
        position = game.copy()
        for move in path:
            position.play(move)
        is_terminal = tree.nodes[index].state == TERMINAL
        owners = (position.owners() if is_terminal else position.stones).ravel()
        ownership = sign * ((owners == BLACK).astype(int) - (owners == WHITE))
        if is_terminal:
            yield from [(path[0], ownership, sign * position.margin(), 0)] * tree.nodes[
                index
            ].visits
        else:
            yield (path or [None])[0], ownership, ownership.sum(), SCORE_DEVIATION**2


def assert_statistics_match(statistics, visits):
    _, ownership, scores, variances = zip(*visits, strict=True)
    assert statistics.ownership == pytest.approx(np.mean(ownership, 0))
    expected_deviation = np.sqrt(np.var(scores) + np.mean(variances))
    assert statistics.score_deviation == pytest.approx(expected_deviation, abs=1e-3)


@pytest.mark.parametrize("move_count", [8, 9, 22])
def test_ownership_and_deviation_are_means_over_visits_after_tree_reuse(move_count):
    searcher = create_searcher(
        predict_stones_as_ownership,
        leaves_per_tree=4,
        stores_ownership=True,
        visits=300,
        cache_evaluations=True,
    )
    game = play_random_game(5, move_count)
    game.play(run_search(searcher, game))
    run_search(searcher, game)
    assert searcher.evaluation_count < 600

    analysis = searcher.get_analysis(0)
    visits = list(replay_visits(searcher.get_tree(0), game))
    assert analysis.visits == len(visits) == 300
    assert_statistics_match(analysis, visits)
    assert [move.candidate for move in analysis.moves] == searcher.get_root_moves(0)
    for move in analysis.moves:
        assert_statistics_match(move, [row for row in visits if row[0] == move.candidate.move])
        assert len(move.line_visits) == len(move.candidate.line)
        assert move.line_visits[0] == move.candidate.visits
        assert move.line_visits == sorted(move.line_visits, reverse=True)


def test_trees_store_no_ownership_by_default():
    searcher = create_searcher(predict_stones_as_ownership, visits=10, cache_evaluations=True)
    run_search(searcher, play_random_game(5, 8))
    assert searcher.trees.ownership.nbytes == searcher.cache.ownership.nbytes == 0
    assert searcher.get_analysis(0).ownership is None
