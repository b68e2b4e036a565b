"""Smoothed losses of a training run."""

from collections import deque
from statistics import fmean
from typing import Literal

type LossKind = Literal["training", "trained", "fresh"]
LOSS_DESCRIPTIONS: dict[LossKind, str] = {
    "training": "live weights, on the batches that they learn from",
    "trained": "averaged weights, on games in the replay window",
    "fresh": "averaged weights, on games not trained on yet",
}

# Each exponential moving average spans about 20 seconds.
_EMA_WEIGHTS: dict[LossKind, float] = {"training": 0.03, "trained": 0.25, "fresh": 0.25}
VALIDATION_COUNT = 20


class LossTracker:
    def __init__(self) -> None:
        self.losses: dict[str, dict[str, float]] = {}  # by kind, then by term
        self._flatness: deque[float] = deque(maxlen=VALIDATION_COUNT)

    @property
    def policy_flatness(self) -> float | None:
        """The mean over the last `VALIDATION_COUNT` validations, or None if there are fewer."""
        return fmean(self._flatness) if len(self._flatness) == VALIDATION_COUNT else None

    def record_losses(self, kind: LossKind, terms: dict[str, float]) -> None:
        smoothed = self.losses.setdefault(kind, dict(terms))
        for name, value in terms.items():
            smoothed[name] += _EMA_WEIGHTS[kind] * (value - smoothed[name])

    def record_policy_flatness(self, flatness: float) -> None:
        self._flatness.append(flatness)
