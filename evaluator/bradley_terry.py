"""The parts of a Bradley-Terry fit that sparse and dense ratings share. They need no SciPy."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluator.match import MatchScore

_MAX_ITERATIONS = 100
_MAX_STEP_LOGITS = 1.0  # an undamped Newton step overshoots on one-sided scores
_TOLERANCE_LOGITS = 1e-6

type Vector = NDArray[np.float64]


class PairResult[Name: Hashable](NamedTuple):
    """The score of the player `first` in a match against `second`."""

    first: Name
    second: Name
    score: MatchScore


def index_pairs[Name: Hashable](
    results: Sequence[PairResult[Name]], player_indices: Mapping[Any, int]
) -> NDArray[np.int64]:
    """Return the indices of each match's two players, with shape (match_count, 2)."""
    return np.array([[player_indices[name] for name in result[:2]] for result in results])


def get_win_rates(leads: Vector) -> Vector:
    """Return the expected points per game for `leads` in logits. This form cannot overflow."""
    return (1 + np.tanh(leads / 2)) / 2


def fit_strengths(
    pairs: NDArray[np.int64], player_count: int, compute_step: Callable[[Vector], Vector]
) -> Vector:
    """Return each player's lead over player 0 in logits, by a damped Newton's method.

    `compute_step` maps the first player's win rate in each of `pairs` to the Newton step of the
    players from 1 on.
    """
    first, second = pairs.T
    strengths = np.zeros(player_count)
    for _ in range(_MAX_ITERATIONS):
        step = np.append(0, compute_step(get_win_rates(strengths[first] - strengths[second])))
        max_change = np.abs(step[first] - step[second]).max()
        strengths += step / max(1, max_change / _MAX_STEP_LOGITS)
        if max_change < _TOLERANCE_LOGITS:
            break
    return strengths
