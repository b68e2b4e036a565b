import asyncio
import math

import pytest

from evaluator.gate import GateResult
from evaluator.match import MatchScore
from evaluator.promotion import PromotionPolicy
from evaluator.settings import GateSettings
from go_engine.common.errors import KosumiError
from kosumi.config.loading import read_preset
from kosumi.config.schema import Config


def create_policy(regression_interval=8):
    return PromotionPolicy(30, 1000, 0.1, GateSettings(older_every=regression_interval))


def decide_promotion(policy, best_number, passes_against, find_model=lambda number: number):
    async def play_gate(number):
        return GateResult(passes_against(number), MatchScore(1, 1))

    async def find_model_async(number):
        return find_model(number)

    return asyncio.run(policy.decide_promotion(best_number, play_gate, find_model_async))


@pytest.mark.parametrize(("step_count", "interval"), [(0, 30), (5000, 130), (10**6, 1000)])
def test_export_interval_grows_with_the_step_count(step_count, interval):
    policy = create_policy()
    assert policy.should_export_candidate(step_count, interval, 60, math.inf, {})
    assert not policy.should_export_candidate(step_count, interval - 1, 60, math.inf, {})


def test_export_waits_while_the_evaluator_exceeds_its_cpu_fraction():
    policy = create_policy()
    assert policy.should_export_candidate(0, 99, 60, math.inf, {"evaluator": 9, "learner": 91})
    assert not policy.should_export_candidate(0, 99, 60, math.inf, {"evaluator": 11, "learner": 89})


@pytest.mark.parametrize(
    ("seconds_left", "steps_since_export", "expected"),
    [(30, 99, True), (20, 99, False), (15, 1, True), (9, 99, False)],
)
def test_final_candidate_is_exported_just_in_time(seconds_left, steps_since_export, expected):
    policy = create_policy()
    policy.gate_seconds = 10
    assert policy.should_export_candidate(0, steps_since_export, 60, seconds_left, {}) == expected


@pytest.mark.parametrize(
    ("regression_interval", "best_number", "opponents"),
    [(8, 6, [6]), (8, 7, [7, 0]), (8, 8, [8]), (8, 15, [15, 8]), (0, 7, [7]), (1, 7, [7])],
)
def test_regression_check_runs_at_its_interval(regression_interval, best_number, opponents):
    decision = decide_promotion(create_policy(regression_interval), best_number, lambda _: True)
    assert decision.is_promoted
    assert list(decision.scores) == opponents


@pytest.mark.parametrize("stronger_model", [7, 0])
def test_candidate_must_pass_against_both_opponents(stronger_model):
    decision = decide_promotion(create_policy(), 7, lambda number: number != stronger_model)
    assert not decision.is_promoted


def test_evaluator_error_in_the_regression_check_does_not_promote():
    def passes_against(number):
        if number == 0:
            raise KosumiError("evaluator failure")
        return True

    with pytest.raises(KosumiError, match="evaluator failure"):
        decide_promotion(create_policy(), 7, passes_against)


def test_regression_check_uses_the_oldest_available_model():
    decision = decide_promotion(create_policy(), 7, lambda number: number != 3, lambda _: 3)
    assert (decision.is_promoted, list(decision.scores)) == (False, [7, 3])


def test_regression_check_ignores_the_models_before_a_rollback():
    policy = create_policy()
    policy.first_reference = 12
    assert list(decide_promotion(policy, 15, lambda _: True).scores) == [15, 12]


def list_promotion_minutes(preset, minute_count):
    """Simulate a run in which a candidate is due every minute, and each is promoted."""
    policy = PromotionPolicy(1, 1, 1, Config().with_overrides(read_preset(preset)).gate)
    promotion_minutes = []
    for minute in range(minute_count):
        if policy.should_export_candidate(0, 1, 60 * minute, math.inf, {}):
            policy.last_promotion_seconds = 60 * minute
            promotion_minutes.append(minute)
    return promotion_minutes


def test_promotions_become_rarer_except_in_alphago_zero():
    week_minutes = 7 * 24 * 60
    promotion_minutes = list_promotion_minutes("fast9", 2 * week_minutes)
    assert promotion_minutes[:30] == list(range(30))
    assert 30 <= sum(minute >= week_minutes for minute in promotion_minutes) <= 35
    assert len(list_promotion_minutes("agz20", week_minutes)) == week_minutes


def test_final_candidate_ignores_the_promotion_spacing():
    policy = create_policy()
    policy.gate_seconds = 10
    policy.last_promotion_seconds = 86_000
    assert not policy.should_export_candidate(0, 99, 86_400, 60, {})
    assert policy.should_export_candidate(0, 99, 86_400, 40, {})
