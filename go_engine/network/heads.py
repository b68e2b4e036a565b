"""The policy, value, ownership and score heads.

The names of the submodules are the keys of stored weights, so they must not change.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from go_engine.network.architecture import SCORE_SCALE_PER_LINE
from go_engine.network.blocks import ConvNorm
from go_engine.network.features import AFTER_PASS, KOMI, KOMI_EXCESS, ONES
from go_engine.network.score_distribution import ScoreDistribution

_GLOBAL_FEATURE_COUNT = 3
_COMPONENT_COUNT = 3  # of the score distribution
_INITIAL_CENTRES = (-1.0, 0.0, 1.0)  # in units of the spread; equal components would stay equal
_MIN_SCALE = 0.1  # in points
_MAX_POINT_VARIANCE = 4
_INITIAL_VARIANCE_LOGIT = -2.0


class NetworkOutputs(NamedTuple):
    """The outputs for the player to move, before softmax and tanh."""

    policy: Tensor  # [batch, area + 1]; the last entry is the pass
    value: Tensor  # [batch]
    ownership: Tensor | None  # [batch, area]
    board_score: ScoreDistribution | None = None  # without komi
    komi: Tensor | None = None  # [batch]; given with `board_score`

    def apply_activations(self) -> tuple[Tensor, ...]:
        """Return the fields of a `Prediction` that the network has."""
        outputs = [self.policy, self.value.tanh()]
        if self.ownership is not None:
            outputs.append(self.ownership.tanh())
        if self.board_score is not None and self.komi is not None:
            outputs.append(self.board_score.shift(self.komi).compute_moments())
        return tuple(outputs)


class DenseHeads(nn.Module):
    """AlphaGo Zero's fully connected heads, which support only one board size."""

    def __init__(self, channel_count: int, hidden_size: int, area: int) -> None:
        super().__init__()
        self.policy = nn.Sequential(
            ConvNorm(channel_count, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(2 * area, area + 1)
        )
        self.value = nn.Sequential(
            ConvNorm(channel_count, 1, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(area, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, 1),
        )

    def forward(self, trunk_output: Tensor, planes: Tensor) -> NetworkOutputs:
        """Evaluate `trunk_output`, [batch, channels, size, size]. `planes` is unused."""
        return NetworkOutputs(self.policy(trunk_output), self.value(trunk_output)[:, 0], None)


class PooledHeads(nn.Module):
    """Heads whose weights do not depend on the board size.

    A 1x1 convolution gives each point's policy logit and ownership. An MLP gives the value and
    the pass logit from the average-pooled trunk output and three global features.
    """

    def __init__(self, channel_count: int, hidden_size: int) -> None:
        super().__init__()
        self.policy_and_ownership = nn.Linear(channel_count, 2)
        self.value_and_pass = nn.Sequential(
            nn.Linear(channel_count + _GLOBAL_FEATURE_COUNT, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, 2),
        )

    def forward(self, trunk_output: Tensor, planes: Tensor) -> NetworkOutputs:
        """Evaluate `trunk_output`, [batch, channels, size, size], and the unscaled `planes`."""
        # As a Linear, the 1x1 convolution reads a channels-last tensor without a copy.
        point_features = trunk_output.permute(0, 2, 3, 1).flatten(1, 2)
        point_logits, ownership = self.policy_and_ownership(point_features).unbind(2)
        global_features = _compute_global_features(planes, ownership)
        pooled = nn.functional.adaptive_avg_pool2d(trunk_output, 1).flatten(1)
        value, pass_logit = self.value_and_pass(torch.cat([pooled, global_features], 1)).unbind(1)
        return NetworkOutputs(torch.cat([point_logits, pass_logit[:, None]], 1), value, ownership)


class ScoreHeads(nn.Module):
    """Pooled heads that predict the distribution of the final board score, without seeing komi.

    The value is the distribution's mass beyond komi, so it is monotonic in komi and agrees with
    the predicted lead. The distribution is located by the sum of the ownership, and scaled by the
    sum of a variance for each point. Both sums grow with the board, so what the network learns on
    a small board holds on a large one.
    """

    def __init__(self, channel_count: int, hidden_size: int) -> None:
        super().__init__()
        self.policy_and_ownership = nn.Linear(channel_count, 3)  # and each point's variance
        self.value_and_pass = nn.Sequential(
            nn.Linear(channel_count + _GLOBAL_FEATURE_COUNT, hidden_size),
            nn.ReLU(),
            output_layer := nn.Linear(hidden_size, 3 * _COMPONENT_COUNT + 1),
        )
        with torch.no_grad():
            self.policy_and_ownership.bias[-1] = _INITIAL_VARIANCE_LOGIT
            output_layer.bias[:_COMPONENT_COUNT] = torch.tensor(_INITIAL_CENTRES)

    def forward(self, trunk_output: Tensor, planes: Tensor) -> NetworkOutputs:
        """Evaluate `trunk_output`, [batch, channels, size, size], and the unscaled `planes`."""
        point_features = trunk_output.permute(0, 2, 3, 1).flatten(1, 2)
        point_logits, ownership, variance = self.policy_and_ownership(point_features).unbind(2)
        lead = ownership.tanh().sum(1, keepdim=True)
        spread = (1 + _MAX_POINT_VARIANCE * variance.sigmoid().sum(1, keepdim=True)).sqrt()
        score_scale = planes[:, ONES, 0].sum(1, keepdim=True) * SCORE_SCALE_PER_LINE
        after_pass = planes[:, AFTER_PASS, 0, :1]
        pooled = nn.functional.adaptive_avg_pool2d(trunk_output, 1).flatten(1)
        features = torch.cat([pooled, after_pass, lead / score_scale, spread / score_scale], 1)
        offsets, scales, weights, pass_logit = self.value_and_pass(features).split(
            _COMPONENT_COUNT, 1
        )
        board_score = ScoreDistribution(
            weights.softmax(1), lead + spread * offsets, _MIN_SCALE + 2 * spread * scales.sigmoid()
        )
        komi = _read_komi(planes)
        value = board_score.shift(komi).compute_value_logit()
        policy = torch.cat([point_logits, pass_logit], 1)
        return NetworkOutputs(policy, value, ownership, board_score, komi)


def _read_komi(planes: Tensor) -> Tensor:
    """Return [batch]: the komi that the player to move receives, in points."""
    half_points = planes[:, KOMI, 0, 0]
    excess = planes[:, KOMI_EXCESS : KOMI_EXCESS + 1]  # empty with the tactical planes
    return (half_points + excess.sum((1, 2, 3))) / 2


def _compute_global_features(planes: Tensor, ownership: Tensor) -> Tensor:
    """Return [batch, 3]: the komi, whether the last move was a pass, and the predicted score."""
    komi = planes[:, KOMI, 0, 0] / 2
    after_pass = planes[:, AFTER_PASS, 0, 0]
    board_size = planes[:, ONES, 0].sum(1)  # a tensor, so that a traced graph supports any size
    score_scale = board_size * SCORE_SCALE_PER_LINE
    score = ownership.tanh().sum(1) + komi
    return torch.stack([komi / score_scale, after_pass, score / score_scale], 1)
