"""Calibrates the resign threshold on games that were played with resignation disabled."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from selfplay.settings import ResignationSettings


class NoResignSample(NamedTuple):
    """The minimum resign values in a game that was played with resignation disabled.

    A threshold above `min_value` would have ended the game. A threshold above `winner_min_value`
    counts as a false positive: a player who did not lose would have resigned.
    """

    winner_min_value: float  # equal to `min_value` after a draw
    min_value: float  # over both players


class ResignThresholdCalibrator:
    """Tracks the highest threshold whose false-positive rate is below `settings.false_rate`.

    `threshold` is None, which disables resignation, while the samples support no such threshold.
    """

    def __init__(self, settings: ResignationSettings) -> None:
        self.threshold: float | None = None
        self._settings = settings
        self._samples: deque[NoResignSample] = deque(maxlen=settings.games)
        self._false_positives: deque[bool] = deque(maxlen=settings.games)

    @property
    def checked_count(self) -> int:
        """The number of recent samples in which the threshold at the time would have triggered."""
        return len(self._false_positives)

    @property
    def false_rate(self) -> float | None:
        """The false-positive rate among the `checked` samples, or None if there are none."""
        return sum(self._false_positives) / self.checked_count if self.checked_count else None

    def record_samples(self, samples: Iterable[NoResignSample]) -> None:
        for sample in samples:
            # Each sample is scored before it updates the threshold, so the rate is out-of-sample.
            if self.threshold is not None and sample.min_value < self.threshold:
                self._false_positives.append(sample.winner_min_value < self.threshold)
            self._samples.append(sample)
            self.threshold = self._compute_threshold()

    def _compute_threshold(self) -> float | None:
        winner_min_values, min_values = np.sort(np.array(self._samples), axis=0).T
        thresholds = np.minimum(winner_min_values, self._settings.highest_threshold)
        false_counts = np.searchsorted(winner_min_values, thresholds)
        resign_counts = np.searchsorted(min_values, thresholds)
        # The in-sample count is biased low, so add one standard error.
        upper_bounds = false_counts + np.sqrt(false_counts + 1)
        is_safe = upper_bounds < self._settings.false_rate * resign_counts
        return float(thresholds[is_safe].max()) if is_safe.any() else None
