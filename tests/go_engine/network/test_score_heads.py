import numpy as np
import pytest
import torch
from scipy.stats import logistic

from go_engine.inference.factory import load_backend
from go_engine.network.features import EXTENDED_PLANE_COUNT
from go_engine.network.score_distribution import ScoreDistribution
from go_engine.play.engine import Engine
from go_engine.rules.game import Game
from go_engine.rules.komi import MAX_KOMI
from tests.support.boards import encode_game, play_random_game
from tests.support.games import create_model_with_batch_statistics

KOMI_VALUES = [-MAX_KOMI, -400, -64, -63.5, -7.5, 0, 0.5, 7.5, 63.5, 64, 400, MAX_KOMI]


@pytest.fixture
def model():
    return create_model_with_batch_statistics(heads="score", planes="extended")


def create_game(board_size, komi):
    """Return the same position for every `komi`, with White to move."""
    game = Game(board_size, komi)
    for _, point in play_random_game(board_size, 11).moves:
        game.play(point)
    return game


def test_distribution_matches_numerical_integration():
    weights, centres, scales = np.array([[0.2, 0.5, 0.3], [-30, 2, 11], [6, 0.7, 3]])
    distribution = ScoreDistribution(*torch.tensor(np.array([[weights], [centres], [scales]])))
    scores = np.arange(-200, 200, 0.01) + 0.005
    masses = 0.01 * logistic.pdf(scores[:, None], centres, scales) @ weights
    mean = masses @ scores
    deviation = np.sqrt(masses @ (scores - mean) ** 2)
    assert distribution.compute_moments()[0].tolist() == pytest.approx([mean, deviation], 1e-4)
    value = distribution.compute_value_logit().tanh().item()
    assert value == pytest.approx(masses @ np.sign(scores), abs=1e-3)
    density = distribution.compute_log_density(torch.tensor([4.0])).exp().item()
    assert density == pytest.approx(logistic.pdf(4, centres, scales) @ weights)


@pytest.mark.parametrize("backend_name", ["cpu", "int8"])
@pytest.mark.parametrize("board_size", [5, 19])
def test_komi_shifts_the_score_distribution_and_nothing_else(model, backend_name, board_size):
    games = [create_game(board_size, komi) for komi in KOMI_VALUES]
    planes = np.stack([encode_game(game, EXTENDED_PLANE_COUNT) for game in games])
    prediction = load_backend(model, backend_name)(planes)
    assert (np.diff(prediction.value) >= 0).all()
    assert prediction.value[[0, -1]] == pytest.approx([-1, 1], abs=1e-3)
    board_scores = prediction.score - np.outer(KOMI_VALUES, [1, 0])
    for output in (prediction.policy, prediction.ownership, board_scores):
        assert np.ptp(output, axis=0).max() < 0.01


def test_search_and_evaluation_report_the_predicted_lead(model):
    engine = Engine(model, "cpu")
    game = create_game(9, 400)
    moments = engine.backend(encode_game(game, EXTENDED_PLANE_COUNT)[None]).score[0]
    actual_moments = [engine.evaluate(game).score, engine.predict_score_deviation(game)]
    assert actual_moments == pytest.approx(moments, abs=3)
    best_move = engine.search(game, visits=20)[0]
    assert best_move.value > 0.99
    assert best_move.score == pytest.approx(400, abs=81)
