"""The loss: policy cross-entropy + value loss + c * ||theta||^2 + optional auxiliary losses."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from go_engine.network.architecture import SCORE_SCALE_PER_LINE
from go_engine.network.heads import NetworkOutputs
from go_engine.network.score_distribution import ScoreDistribution
from learner.batch import Batch
from learner.settings import LossSettings

_HUBER_DELTA = 0.5
_MASKED_LOGIT = -1e9  # finite, because a target of 0 times a log-probability of -inf is NaN


def compute_loss_terms(
    outputs: NetworkOutputs, targets: Batch, parameters: Iterable[Tensor], settings: LossSettings
) -> dict[str, Tensor]:
    """Return the weighted scalar terms whose sum is the loss.

    The keys are `policy`, `value`, `l2` and, if the network predicts them, `ownership` and `score`.
    """
    logits = outputs.policy
    if settings.candidates_only:
        logits = logits.masked_fill(~targets.move_mask, _MASKED_LOGIT)
    terms = {
        "policy": settings.policy_weight * functional.cross_entropy(logits, targets.policy),
        "value": settings.value_weight
        * _compute_value_loss(outputs.value, targets.value, settings),
        "l2": settings.l2 * torch.cat([weight.flatten() for weight in parameters]).square().sum(),
    }
    if outputs.ownership is not None:
        errors = (outputs.ownership.tanh() - targets.ownership).square().mean(1)
        terms["ownership"] = settings.ownership_weight * (errors * targets.is_scored).mean()
    if outputs.board_score is not None:
        errors = _compute_score_errors(outputs.board_score, targets, settings)
        terms["score"] = (errors * targets.is_scored).mean()
    return terms


def _compute_score_errors(
    board_score: ScoreDistribution, targets: Batch, settings: LossSettings
) -> Tensor:
    """Return [batch]: the weighted losses of the mean score and of the score's distribution."""
    score_scale = SCORE_SCALE_PER_LINE * targets.planes.shape[-1]
    mean_errors = functional.huber_loss(
        board_score.compute_mean() / score_scale,
        targets.score / score_scale,
        reduction="none",
        delta=_HUBER_DELTA,
    )
    log_densities = board_score.compute_log_density(targets.final_score)
    return settings.score_weight * mean_errors - settings.distribution_weight * log_densities


def _compute_value_loss(logit: Tensor, target: Tensor, settings: LossSettings) -> Tensor:
    """Return the mean loss of the value `tanh(logit)` against `target`, which is in [-1, 1]."""
    if settings.value == "squared_error":
        return functional.mse_loss(logit.tanh(), target)
    # The win probability (1 + tanh(x)) / 2 equals sigmoid(2x).
    return functional.binary_cross_entropy_with_logits(2 * logit, (1 + target) / 2)
