"""Detects that the learner has diverged, and decides how to recover."""

import statistics
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evaluator.history import (
    MatchRecord,
    count_rejections,
    get_last_rollback_number,
    list_latest_rejections,
)

# In healthy runs, a resume or growth raises the loss by 10%. An untrained network's is over double.
_MAX_LOSS_RATIO = 1.4
_BASELINE_PROMOTION_COUNT = 8
_MIN_BASELINE_PROMOTION_COUNT = 3
# A higher loss that lasts through this many promotions comes from harder training targets.
_MAX_ELEVATED_PROMOTION_COUNT = 16
_REJECTION_COUNT_WITH_ELEVATED_LOSS = 2
_REJECTION_COUNT_WITH_NORMAL_LOSS = 3
_MAX_COLLAPSED_WIN_RATE = 1 / 8  # about -340 Elo
_RECOVERY_PROMOTION_COUNT = 8


class DivergencePolicy:
    """Only the learner's controller updates it.

    A high loss alone gives a warning, because the targets change as the run goes on. Restoring the
    learner also takes the gate's evidence that its weights have become weaker.
    """

    def __init__(self, restore_limit: int, matches: Sequence[MatchRecord]) -> None:
        """`matches` is the run's history, which grows. Its present rejections are ignored."""
        self.lr_factor = 1.0
        self.restore_count = 0
        self._restore_limit = restore_limit
        self._matches = matches
        self._first_match_index = len(matches)
        self._last_restore_step = -1
        self._last_restore_number = 0  # the best model's, at that time
        self._consecutive_restore_count = 0
        self._best_number = get_last_rollback_number(matches)
        self._known_good_number = self._best_number
        self._board_size = 0
        self._loss = 0.0
        self._promotion_losses: deque[float] = deque(maxlen=_BASELINE_PROMOTION_COUNT)

    def record_loss(self, policy_loss: float, board_size: int, best_number: int) -> None:
        """Record the smoothed policy loss of the live weights, and the best model's number."""
        self._loss = policy_loss
        if board_size != self._board_size:
            self._board_size = board_size
            self._promotion_losses.clear()
        if best_number <= self._best_number:
            return
        self._best_number = best_number
        if self.is_loss_elevated:
            if best_number - self._known_good_number <= _MAX_ELEVATED_PROMOTION_COUNT:
                return
            self._promotion_losses.clear()
        self._known_good_number = best_number
        self._promotion_losses.append(policy_loss)

    def record_metrics(self, entries: Iterable[Mapping[str, Any]]) -> None:
        """Record the output of `read_metrics`, so that a resumed run knows its usual loss."""
        for entry in entries:
            if loss := entry.get("losses.training.policy"):
                self.record_loss(loss, entry["board"], entry["promotions"])

    @property
    def is_loss_elevated(self) -> bool:
        if len(self._promotion_losses) < _MIN_BASELINE_PROMOTION_COUNT:
            return False
        return self._loss > _MAX_LOSS_RATIO * statistics.median(self._promotion_losses)

    @property
    def known_good_step(self) -> int:
        """The step of the last model that passed the gate while the loss was normal."""
        for match in reversed(self._matches):
            is_promotion = isinstance(match.player, int) and not match.is_anchor
            if is_promotion and int(match.player) <= self._known_good_number:
                return match.step_count
        return 0

    @property
    def should_restore(self) -> bool:
        if not self._restore_limit:
            return False
        rejections = [
            match
            for match in list_latest_rejections(self._matches[self._first_match_index :])
            if match.step_count > self._last_restore_step
        ]
        if self.is_loss_elevated:
            return count_rejections(rejections) >= _REJECTION_COUNT_WITH_ELEVATED_LOSS
        scores = [match.score for match in rejections[:_REJECTION_COUNT_WITH_NORMAL_LOSS]]
        max_points = _MAX_COLLAPSED_WIN_RATE * sum(score.game_count for score in scores)
        return (
            len(scores) == _REJECTION_COUNT_WITH_NORMAL_LOSS
            and sum(score.points for score in scores) <= max_points
        )

    @property
    def should_stop(self) -> bool:
        """Whether lowering the learning rates has failed too many times in a row."""
        return self._consecutive_restore_count > self._restore_limit

    def record_restore(self, step_count: int) -> None:
        """Divide `lr_factor` by 2, and by twice as much for each consecutive restore."""
        if self._best_number - self._last_restore_number >= _RECOVERY_PROMOTION_COUNT:
            self._consecutive_restore_count = 0
        self._consecutive_restore_count += 1
        self.restore_count += 1
        self.lr_factor /= 2**self._consecutive_restore_count
        self._last_restore_step = step_count
        self._last_restore_number = self._best_number
        self._loss = 0.0

    def list_warnings(self) -> list[str]:
        warnings = []
        if self.is_loss_elevated:
            usual_loss = statistics.median(self._promotion_losses)
            warnings.append(
                f"the policy loss rose from {usual_loss:.2f} to {self._loss:.2f}: "
                "training may be diverging"
            )
        if self.restore_count:
            warnings.append(
                f"after divergence, the learning rates are divided by {1 / self.lr_factor:g} until "
                "the run stops: resume with a lower learner.optimiser.rate and adam_rate"
            )
        return warnings
