import math

import pytest

from kosumi.run.budget import UNLIMITED_BUDGET, TrainingBudget
from learner.checkpoint import TrainState
from learner.settings import LearnerSettings

SETTINGS = LearnerSettings(batch=20, samples_per_position=2)  # 10 positions a step


@pytest.mark.parametrize(
    "budget", [TrainingBudget(100), TrainingBudget(position_count=1000), TrainingBudget(500, 1000)]
)
def test_learning_rate_decays_to_zero_at_the_first_limit(budget):
    states = [TrainState().advance(steps, SETTINGS) for steps in (0, 60, 80, 100, 110)]
    assert [budget.get_steps_left(state, SETTINGS) for state in states] == [100, 40, 20, 0, 0]
    factors = [budget.get_lr_factor(state, decay_fraction=0.4) for state in states]
    assert factors == pytest.approx([1, 1, 0.5, 0, 0])
    assert budget.get_lr_factor(states[-1], decay_fraction=0) == 1


def test_unlimited_budget_never_stops_or_decays():
    state = TrainState().advance(10**9, SETTINGS)
    assert UNLIMITED_BUDGET.get_steps_left(state, SETTINGS) == math.inf
    assert UNLIMITED_BUDGET.get_lr_factor(state, decay_fraction=1) == 1
