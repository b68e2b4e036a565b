"""Limits on a run's work, which do not depend on the speed of the machine."""

import math
from typing import NamedTuple

from learner.checkpoint import TrainState
from learner.settings import LearnerSettings


class TrainingBudget(NamedTuple):
    """The totals, over all starts, at which a run stops. The first one reached applies."""

    step_count: float = math.inf
    position_count: float = math.inf  # of self-play; the learner then finishes its backlog

    def get_steps_left(self, state: TrainState, settings: LearnerSettings) -> float:
        """Return the number of whole steps within both limits, which may be infinite."""
        steps_left = min(
            self.step_count - state.steps,
            (self.position_count - state.positions_used) / settings.positions_per_step,
        )
        return max(0, math.floor(steps_left)) if math.isfinite(steps_left) else math.inf

    def get_lr_factor(self, state: TrainState, decay_fraction: float) -> float:
        """Return a factor that falls from 1 to 0 over the final `decay_fraction` of the budget."""
        used = max(state.steps / self.step_count, state.positions_used / self.position_count)
        return min(max((1 - used) / decay_fraction, 0), 1) if decay_fraction else 1


UNLIMITED_BUDGET = TrainingBudget()
