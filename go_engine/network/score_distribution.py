"""The predicted distribution of a game's final score, from which the value follows."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

_LOGISTIC_VARIANCE = math.pi**2 / 3  # at scale 1
_MIN_PROBABILITY = 1e-4  # keeps the value logit finite, in float16 too


class ScoreDistribution(NamedTuple):
    """A mixture of logistic distributions over the final score of the player to move, in points.

    Several components express that a large group either lives or dies.
    """

    weights: Tensor  # [batch, components]; each row sums to 1
    centres: Tensor  # [batch, components]
    scales: Tensor  # [batch, components]

    def shift(self, offset: Tensor) -> Self:
        """Return the distribution of the score plus `offset`, [batch]."""
        return self._replace(centres=self.centres + offset[:, None])

    def compute_mean(self) -> Tensor:
        return (self.weights * self.centres).sum(1)

    def compute_moments(self) -> Tensor:
        """Return [batch, 2]: the mean and the standard deviation."""
        # Float32, because the square of a large score overflows float16.
        weights, centres, scales = (field.float() for field in self)
        mean = (weights * centres).sum(1, keepdim=True)
        variances = (centres - mean).square() + _LOGISTIC_VARIANCE * scales.square()
        return torch.cat([mean, (weights * variances).sum(1, keepdim=True).sqrt()], 1)

    def compute_value_logit(self) -> Tensor:
        """Return [batch], whose tanh is P(score > 0) - P(score < 0)."""
        standardized = self.centres / self.scales
        win = (self.weights * standardized.sigmoid()).sum(1)
        loss = (self.weights * (-standardized).sigmoid()).sum(1)
        return ((win + _MIN_PROBABILITY) / (loss + _MIN_PROBABILITY)).log() / 2

    def compute_log_density(self, score: Tensor) -> Tensor:
        """Return [batch]: the log of the probability density at `score`, [batch]."""
        standardized = (score[:, None] - self.centres) / self.scales
        log_densities = functional.logsigmoid(standardized) + functional.logsigmoid(-standardized)
        return (log_densities + (self.weights / self.scales + 1e-12).log()).logsumexp(1)
