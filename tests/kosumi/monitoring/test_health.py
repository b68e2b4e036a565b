import dataclasses

import numpy as np
import pytest

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from kosumi.monitoring.health import (
    check_disk,
    check_games,
    check_losses,
    check_matches,
    check_resignation,
)
from kosumi.monitoring.losses import LossTracker
from kosumi.monitoring.snapshot import Resignation
from selfplay.statistics import RecentGames, summarize_games
from tests.support.games import get_small_games


def get_game_warnings(**overrides):
    recent_games = RecentGames()
    rng = np.random.default_rng(0)
    for index in range(300):
        fields = {"margin": index % 2 - 0.5, "ending": "passes", "moves": rng.permutation(25)}
        fields |= overrides
        rows = np.zeros((len(fields["moves"]) + 1, 21))
        record = dataclasses.replace(get_small_games()[0], rows=rows, **fields)
        recent_games.record_games(summarize_games([record.to_bytes()]))
    return "\n".join(check_games(recent_games.compute_statistics()))


def get_loss_warnings(flatness=0.5, **losses):
    tracker = LossTracker()
    for _ in range(20):
        tracker.record_policy_flatness(flatness)
        for kind, loss in ({"training": 3, "trained": 3, "fresh": 3.2} | losses).items():
            tracker.record_losses(kind, {"policy": loss})
    return "\n".join(check_losses(tracker))


def get_match_warnings(promotion_count, *matches):
    promotions = [
        MatchRecord(0, 0, number + 1, number, MatchScore(12, 4))
        for number in range(promotion_count)
    ]
    return "\n".join(check_matches([*promotions, *matches], promotion_count))


def test_healthy_run_has_no_warnings():
    assert not get_game_warnings()
    assert not get_loss_warnings()
    assert not get_match_warnings(20)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"margin": -3}, "White wins 100%"),
        ({"ending": "move_cap"}, "move_cap"),
        ({"moves": np.array([3, 25, 25])}, "early passes"),
        ({"moves": np.arange(20)}, "shared seed"),
    ],
)
def test_degenerate_games_give_a_warning(overrides, warning):
    assert warning in get_game_warnings(**overrides)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"flatness": 0.99}, "uniform"),
        ({"fresh": 5}, "fresh games"),
        ({"training": 2}, "batch norm"),
    ],
)
def test_abnormal_losses_give_a_warning(overrides, warning):
    assert warning in get_loss_warnings(**overrides)


def test_false_resignations_give_a_warning_only_with_enough_samples():
    assert "20% of resignations" in next(check_resignation(Resignation(-0.8, 0.2, 100), 0.05))
    assert not list(check_resignation(Resignation(-0.8, 0.2, 5), 0.05))
    assert not list(check_resignation(Resignation(-0.8, 0.06, 100), 0.05))


def test_disk_warning_needs_an_hour_of_measurement():
    assert "full in 10 hours" in next(check_disk(10**9, 10**8, measured_hours=2))
    assert not list(check_disk(10**9, 10**8, measured_hours=0.5))
    assert not list(check_disk(10**10, 10**8, measured_hours=2))


def test_consecutive_rejections_give_a_warning():
    rejections = [MatchRecord(0, 0, f"candidate {i}", 1, MatchScore(1, 15)) for i in range(10)]
    assert "no promotion" in get_match_warnings(1, *rejections)


def test_duplicate_match_games_give_a_warning():
    assert "duplicate" in get_match_warnings(1, MatchRecord(0, 0, 1, 0, MatchScore(9, 7, 0, 4)))


@pytest.mark.parametrize(("win_counts", "is_inflated"), [((5, 5, 5), True), ((5, 10, 15), False)])
def test_elo_gain_without_a_gain_against_the_anchor_gives_a_warning(win_counts, is_inflated):
    matches = [
        MatchRecord(0, 0, model_number, "gnugo", MatchScore(wins, 20 - wins))
        for model_number, wins in zip((5, 10, 15), win_counts, strict=True)
    ]
    assert ("anchor opponent" in get_match_warnings(20, *matches)) == is_inflated
