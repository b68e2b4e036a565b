from math import atanh, log

import pytest
import torch
from scipy.stats import logistic

from go_engine.network.heads import NetworkOutputs
from go_engine.network.score_distribution import ScoreDistribution
from learner.batch import Batch
from learner.loss import compute_loss_terms
from learner.settings import LossSettings

OUTPUTS = NetworkOutputs(
    policy=torch.tensor([[0.5, 0.25, 0.25]]).log().repeat(2, 1),
    value=torch.tensor([atanh(0.5)] * 2),
    ownership=torch.tensor([[atanh(0.5), 0.0]] * 2),
)
TARGETS = Batch(
    planes=torch.zeros(2, 16, 9, 9),
    move_mask=torch.tensor([[True, True, False]] * 2),
    policy=torch.tensor([[0.75, 0.25, 0.0]] * 2),
    value=torch.tensor([1.0, -1.0]),
    ownership=torch.tensor([[1, -1]] * 2, dtype=torch.int8),
    is_scored=torch.tensor([True, True]),
    score=torch.tensor([3.0, 30.0]),
    final_score=torch.tensor([1.0, 40.0]),
)
WEIGHTS = [torch.tensor([3.0, -4.0]), torch.tensor([[2.0]])]


def test_alphago_zero_loss_terms():
    settings = LossSettings(value="squared_error", value_weight=1, l2=1e-4, candidates_only=False)
    assert compute_loss_terms(
        OUTPUTS._replace(ownership=None), TARGETS, WEIGHTS, settings
    ) == pytest.approx(
        {
            "policy": -0.75 * log(0.5) - 0.25 * log(0.25),
            "value": (0.5**2 + 1.5**2) / 2,
            "l2": 1e-4 * 29,
        }
    )


def test_policy_weight_scales_only_the_policy_loss():
    expected = compute_loss_terms(OUTPUTS, TARGETS, WEIGHTS, LossSettings())
    expected["policy"] /= 4
    assert (
        compute_loss_terms(OUTPUTS, TARGETS, WEIGHTS, LossSettings(policy_weight=0.25)) == expected
    )


def test_unscored_game_has_no_ownership_loss():
    targets = TARGETS._replace(is_scored=torch.tensor([True, False]))
    terms = compute_loss_terms(OUTPUTS, targets, WEIGHTS, LossSettings())
    assert terms["ownership"] == pytest.approx(2 * (0.5**2 + 1) / 4)


def test_default_loss_terms():
    assert compute_loss_terms(OUTPUTS, TARGETS, WEIGHTS, LossSettings()) == pytest.approx(
        {
            "policy": -0.75 * log(2 / 3) - 0.25 * log(1 / 3),
            "value": 1.2 * -(log(0.75) + log(0.25)) / 2,
            "l2": 1e-5 * 29,
            "ownership": 2 * (0.5**2 + 1) / 2,
        }
    )


def test_score_loss_has_huber_and_likelihood_terms():
    board_score = ScoreDistribution(
        weights=torch.ones(2, 1), centres=torch.zeros(2, 1), scales=torch.full((2, 1), 5.0)
    )
    settings = LossSettings(score_weight=3, distribution_weight=0.5)
    outputs = OUTPUTS._replace(board_score=board_score)
    huber_losses = (3 / 15) ** 2 / 2, 0.5 * (30 / 15 - 0.25)
    log_densities = logistic.logpdf([1, 40], scale=5)
    assert compute_loss_terms(outputs, TARGETS, WEIGHTS, settings)["score"] == pytest.approx(
        (3 * sum(huber_losses) - 0.5 * sum(log_densities)) / 2
    )
    unscored = TARGETS._replace(is_scored=torch.tensor([False, False]))
    assert compute_loss_terms(outputs, unscored, WEIGHTS, settings)["score"] == 0
