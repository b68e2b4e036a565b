"""Simulated tournaments between players whose ratings are known."""

import math

import numpy as np
import pytest
from scipy import optimize

from evaluator.bradley_terry import PairResult
from evaluator.elo import ELO_PER_LOGIT, elo_to_score
from evaluator.match import MatchScore
from evaluator.pairing import count_games, select_pairing
from evaluator.pool_ratings import PoolRatings

# Eight checkpoints with diminishing gains, and then an engine in the middle of the field.
TRUE_ELOS = dict(zip("abcdefghi", [0, 500, 850, 1050, 1180, 1260, 1310, 1340, 900], strict=True))


def simulate_tournament(true_elos, game_count, rng):
    results = []
    while pairing := select_pairing(list(true_elos), results, game_count):
        first, second = pairing.pair
        wins = rng.binomial(pairing.game_count, elo_to_score(true_elos[first] - true_elos[second]))
        results.append(PairResult(first, second, MatchScore(wins, pairing.game_count - wins)))
    return results


def measure_errors(true_elos, game_count, tournament_count):
    """Return the ratings' errors and the intervals' half-widths, by tournament and player."""
    rng = np.random.default_rng(0)
    errors = []
    half_widths = []
    for _ in range(tournament_count):
        ratings = PoolRatings(list(true_elos), simulate_tournament(true_elos, game_count, rng))
        separated = ratings.separated_players
        origin = np.mean([elo for name, elo in true_elos.items() if name not in separated])
        elos, _, highs = np.transpose([ratings.get_estimate(player) for player in true_elos])
        errors.append(elos + origin - list(true_elos.values()))
        half_widths.append(highs - elos)
    return np.array(errors), np.array(half_widths)


def test_known_ratings_are_recovered_and_intervals_cover_them_95_percent_of_the_time():
    errors, half_widths = measure_errors(TRUE_ELOS, game_count=360, tournament_count=80)
    assert np.mean(np.abs(errors) < half_widths) == pytest.approx(0.95, abs=0.025)
    assert np.abs(errors.mean(axis=0)).max() < 40
    assert np.median(half_widths) < 110


def test_player_that_loses_every_game_does_not_distort_the_other_ratings():
    true_elos = {"a": 0, "b": 50, "c": 100, "random": -3000}
    results = simulate_tournament(true_elos, 160, np.random.default_rng(0))
    assert PoolRatings(list(true_elos), results).separated_players == {"random"}
    errors, half_widths = measure_errors(true_elos, game_count=160, tournament_count=60)
    assert np.mean((np.abs(errors) < half_widths)[:, :3]) > 0.9
    assert np.median(half_widths[:, :3]) < 60


def test_games_go_to_close_pairs():
    results = simulate_tournament(TRUE_ELOS, 1001, np.random.default_rng(0))
    assert count_games(results) == 1001
    distant = [x for x in results if abs(TRUE_ELOS[x.first] - TRUE_ELOS[x.second]) > 500]
    assert count_games(distant) < 100  # a round robin would give them a third


def test_ratings_maximize_the_likelihood_with_jeffreys_prior():
    results = [
        PairResult("b", "a", MatchScore(16, 0)),
        PairResult("c", "b", MatchScore(9, 5, 2)),
        PairResult("c", "a", MatchScore(3, 1)),
    ]

    def compute_negative_log_posterior(free_strengths):
        log_likelihood = 0
        information = np.zeros((2, 2))
        for first, second, score in results:
            row = np.array([(first == name) - (second == name) for name in "bc"])
            win_rate = 1 / (1 + math.exp(-row @ free_strengths))
            log_likelihood += score.points * math.log(win_rate)
            log_likelihood += (score.game_count - score.points) * math.log(1 - win_rate)
            information += score.game_count * win_rate * (1 - win_rate) * np.outer(row, row)
        return -log_likelihood - math.log(np.linalg.det(information)) / 2

    expected = ELO_PER_LOGIT * np.append(
        0, optimize.minimize(compute_negative_log_posterior, [0, 0]).x
    )
    ranking = PoolRatings(["a", "b", "c"], results).rank_players()
    assert list(ranking) == ["c", "b", "a"]
    assert [ranking[name].elo for name in "abc"] == pytest.approx(
        expected - expected.mean(), abs=0.1
    )
