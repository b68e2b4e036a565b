"""`data/` has the policy losses and gate matches of real runs on two CPU cores."""

import json
from pathlib import Path

import pytest

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from kosumi.monitoring.divergence import DivergencePolicy

DATA_DIRECTORY = Path(__file__).with_name("data")


def replay_run(name):
    """Yield the time and the policy after each metrics entry of a recorded run."""
    recording = json.loads((DATA_DIRECTORY / f"{name}.json").read_text())
    all_matches = [MatchRecord(*row[:4], MatchScore(*row[4:])) for row in recording["matches"]]
    matches = []
    policy = DivergencePolicy(4, matches)
    for seconds, board_size, best_number, loss in recording["metrics"]:
        matches[:] = [match for match in all_matches if match.seconds <= seconds]
        policy.record_loss(loss, board_size, best_number)
        yield seconds, policy


class SimulatedRun:
    """Starts with ten promotions at a loss of 1.4. Each candidate takes 100 steps."""

    def __init__(self, restore_limit=4):
        self.matches = []
        self.policy = DivergencePolicy(restore_limit, self.matches)
        self.best_number = 0
        self.step_count = 0
        self.promote(10, loss=1.4)

    def promote(self, count, loss):
        for _ in range(count):
            self.best_number += 1
            self._record_match(self.best_number, self.best_number - 1, 9, loss)

    def reject(self, count, loss, wins=0):
        for _ in range(count):
            self._record_match(f"candidate {self.step_count}", self.best_number, wins, loss)

    def _record_match(self, player, opponent, wins, loss):
        self.step_count += 100
        score = MatchScore(wins, 16 - wins)
        self.matches.append(MatchRecord(0, self.step_count, player, opponent, score))
        self.policy.record_loss(loss, 9, self.best_number)


@pytest.mark.parametrize("name", ["fast9-resumed-and-grown", "fast19-four-stages"])
def test_healthy_real_run_gives_no_alarm(name):
    for seconds, policy in replay_run(name):
        assert not policy.list_warnings(), seconds
        assert not policy.should_restore, seconds
    assert policy.known_good_step > 16_000


def test_elevated_loss_warns_and_restores_only_after_two_rejections():
    run = SimulatedRun()
    run.reject(1, loss=3.2, wins=4)
    assert "rose from 1.40 to 3.20" in run.policy.list_warnings()[0]
    assert not run.policy.should_restore
    run.reject(1, loss=3.2, wins=4)
    assert run.policy.should_restore


@pytest.mark.parametrize(
    ("count", "wins", "expected"), [(2, 0, False), (3, 1, True), (20, 4, False)]
)
def test_normal_loss_restores_only_after_three_one_sided_matches(count, wins, expected):
    run = SimulatedRun()
    run.reject(count, loss=1.5, wins=wins)
    assert run.policy.should_restore == expected


def test_promotion_at_an_elevated_loss_is_not_known_good_until_that_loss_persists():
    run = SimulatedRun()
    run.promote(16, loss=2.5)
    assert run.policy.known_good_step == 1000
    run.promote(1, loss=2.5)
    assert (run.policy.known_good_step, run.policy.list_warnings()) == (2700, [])


def test_repeated_divergence_lowers_the_rate_faster_and_then_stops():
    run = SimulatedRun()
    divisors = []
    while not run.policy.should_stop:
        run.reject(2, loss=3.2)
        assert run.policy.should_restore
        divisors.append(1 / run.policy.lr_factor)
        run.policy.record_restore(run.step_count + 100)
        run.reject(1, loss=3.2)  # exported before the restore
        assert not run.policy.should_restore
    assert divisors == [1, 2, 8, 64, 1024]


def test_divergence_after_a_recovery_only_halves_the_rate():
    run = SimulatedRun(restore_limit=1)
    for _ in range(3):
        run.policy.record_restore(run.step_count)
        run.promote(8, loss=1.4)
    assert (run.policy.lr_factor, run.policy.should_stop) == (1 / 8, False)


def test_restore_limit_of_zero_only_warns():
    run = SimulatedRun(restore_limit=0)
    run.reject(5, loss=3.2)
    assert run.policy.list_warnings()
    assert not run.policy.should_restore


@pytest.mark.parametrize(("has_rollback", "known_good_step"), [(False, 1000), (True, 5000)])
def test_resumed_run_knows_its_usual_loss_unless_it_was_rolled_back(has_rollback, known_good_step):
    matches = SimulatedRun().matches + has_rollback * [MatchRecord(0, 5000, 11, 1, MatchScore())]
    policy = DivergencePolicy(4, matches)
    entry = {"board": 9, "losses.training.policy": 1.4}
    policy.record_metrics(entry | {"promotions": number} for number in range(11))
    policy.record_loss(3.2, 9, 10 + has_rollback)
    assert (policy.is_loss_elevated, policy.known_good_step) == (not has_rollback, known_good_step)
