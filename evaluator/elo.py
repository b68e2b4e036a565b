"""Conversion between match scores and Elo differences."""

import math
from typing import NamedTuple

from evaluator.match import MatchScore

ELO_PER_LOGIT = 400 / math.log(10)
Z_SCORE_95 = 1.96  # half-width of a 95% confidence interval, in standard deviations
_SCORE_EPSILON = 1e-12


class EloEstimate(NamedTuple):
    """An Elo value with the bounds of its 95% confidence interval."""

    elo: float
    low: float
    high: float


def elo_to_score(elo: float) -> float:
    """Return the expected points per game of a player who leads by `elo`."""
    return 1 / (1 + math.exp(-elo / ELO_PER_LOGIT))


def score_to_elo(mean_score: float) -> float:
    """Return the Elo lead that yields `mean_score` points per game. It is infinite at 0 and 1."""
    if not _SCORE_EPSILON < mean_score < 1 - _SCORE_EPSILON:
        return math.copysign(math.inf, mean_score - 0.5)
    return ELO_PER_LOGIT * math.log(mean_score / (1 - mean_score))


def logit_to_estimate(logit: float, variance: float, offset_elo: float = 0) -> EloEstimate:
    """Return the rating that leads `offset_elo` by `logit`, whose error has `variance`."""
    elo = offset_elo + float(ELO_PER_LOGIT * logit)
    half_width = Z_SCORE_95 * ELO_PER_LOGIT * math.sqrt(variance)
    return EloEstimate(elo, elo - half_width, elo + half_width)


def estimate_mean_score(score: MatchScore) -> tuple[float, float, float]:
    """Return the first player's points per game, and the bounds of its Wilson score interval."""
    mean_score = score.points / score.game_count
    correction = Z_SCORE_95**2 / score.game_count
    centre = (mean_score + correction / 2) / (1 + correction)
    variance = mean_score * (1 - mean_score)
    half_width = math.sqrt(correction * variance + correction**2 / 4) / (1 + correction)
    return mean_score, max(0, centre - half_width), min(1, centre + half_width)


def estimate_elo_difference(score: MatchScore) -> EloEstimate:
    """Return the first player's Elo lead. It is infinite if one player won every game."""
    return EloEstimate(*map(score_to_elo, estimate_mean_score(score)))
