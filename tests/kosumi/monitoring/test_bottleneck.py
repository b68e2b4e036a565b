import pytest

from kosumi.config.schema import Config
from kosumi.monitoring.bottleneck import find_bottleneck


@pytest.mark.parametrize(
    ("shares", "expected_role", "expected_setting"),
    [
        ((0.98, 0.4, 0.1), "self-play", "selfplay.search.visits"),
        ((0.5, 0.95, 0.1), "learner", "farm.learner_threads"),
        ((0.5, 0.5, 0.97), "replay", "selfplay.search.visits"),
        ((0.3, 0.4, 0.1), None, "farm.backlog_positions"),
    ],
)
def test_bottleneck_names_the_busiest_role_and_a_setting(shares, expected_role, expected_setting):
    busy_shares = dict(zip(("self-play", "learner", "replay"), shares, strict=True))
    role, advice = find_bottleneck(busy_shares | {"evaluator": 1})
    assert role == expected_role
    assert expected_setting in advice
    assert expected_setting in Config().to_flat_dict()


def test_balanced_or_starting_run_has_no_bottleneck():
    assert "balanced" in find_bottleneck({"self-play": 0.9, "learner": 0.95}).advice
    assert find_bottleneck({"self-play": 0.9, "learner": 0}) is None
