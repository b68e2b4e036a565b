"""Elo estimates and Bradley-Terry ratings, checked against SciPy."""

import math

import pytest
from scipy import optimize, stats

from evaluator.bradley_terry import PairResult
from evaluator.elo import elo_to_score, estimate_elo_difference
from evaluator.match import MatchScore
from evaluator.ratings import Ratings


def test_elo_interval_matches_wilson_interval():
    estimate = estimate_elo_difference(MatchScore(66, 34))
    expected = stats.binomtest(66, 100).proportion_ci(method="wilson")
    mean_scores = [elo_to_score(elo) for elo in estimate]
    assert mean_scores == pytest.approx([0.66, expected.low, expected.high], abs=1e-4)
    assert estimate.elo == pytest.approx(400 * math.log10(66 / 34))


def test_winning_every_game_gives_infinite_elo_with_finite_lower_bound():
    estimate = estimate_elo_difference(MatchScore(10, 0))
    assert estimate.low < math.inf == estimate.elo


def test_ratings_maximize_likelihood_of_all_matches():
    results = [
        PairResult(1, 0, MatchScore(16, 0)),
        PairResult(2, 1, MatchScore(9, 5, 2)),
        PairResult(2, 0, MatchScore(30, 10)),
    ]

    def compute_negative_log_likelihood(free_elos):
        elos = [100, *free_elos]
        log_likelihood = 0
        for first, second, score in results:
            win_rate = elo_to_score(elos[first] - elos[second])
            # Each 0.5 is one half of the virtual draw.
            log_likelihood += (score.points + 0.5) * math.log(win_rate)
            log_likelihood += (score.game_count - score.points + 0.5) * math.log(1 - win_rate)
        return -log_likelihood

    expected = optimize.minimize(compute_negative_log_likelihood, [0, 0], method="Nelder-Mead").x
    ratings = Ratings(results, anchor=0, anchor_elo=100)
    actual = [ratings.get_estimate(player).elo for player in (1, 2)]
    assert actual == pytest.approx(expected, abs=0.1)
    assert ratings.get_estimate(0) == (100, 100, 100)


def test_elo_interval_widens_with_distance_from_anchor():
    results = [PairResult(player + 1, player, MatchScore(12, 4)) for player in range(10_000)]
    ratings = Ratings(results, anchor=0)
    first = ratings.get_estimate(1)
    last = ratings.get_estimate(10_000)
    assert last.elo == pytest.approx(10_000 * first.elo)
    assert last.high - last.elo == pytest.approx(100 * (first.high - first.elo))
