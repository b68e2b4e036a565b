import pytest

from evaluator.history import MatchRecord, fit_ratings
from evaluator.match import MatchScore
from evaluator.settings import AnchorSettings


def test_anchor_opponent_fixes_the_rating_scale():
    matches = [MatchRecord(0, 0, number + 1, number, MatchScore(12, 4)) for number in range(3)]
    matches.append(MatchRecord(9, 9, 3, "gnugo", MatchScore(10, 10)))
    ratings = fit_ratings(matches, 3, AnchorSettings(opponent="gnugo", elo=1800))
    assert ratings.get_estimate(3).elo == pytest.approx(1800)
    assert ratings.get_estimate(0).elo < 1400


def test_promotion_without_a_match_record_keeps_the_previous_rating():
    assert fit_ratings([], best_number=2).get_estimate(2).elo == 0


def test_match_against_a_model_that_no_longer_exists_is_rated():
    matches = [MatchRecord(0, 0, "candidate", 9, MatchScore(1, 15))]
    assert fit_ratings(matches, best_number=2).get_estimate(2).elo == pytest.approx(0, abs=0.01)
