"""Selects positions of finished games from which to start new games."""

import math

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.network.architecture import SCORE_SCALE_PER_LINE
from go_engine.rules.board import get_opponent
from replay.encoding import ZERO_PROBABILITY_SYMBOL, get_symbol
from replay.record import GameRecord
from replay.returns import fill_lambda_returns
from selfplay.preparation import StartPlan

# An estimate is compared with those of about the next 5 moves. Against the final result, every
# opening position would have a large error that is only noise.
_ERROR_HORIZON_DECAY = 0.8
_ERROR_EXPONENT = 4  # large, so that a few big errors outweigh the many small ones
_INVASION_RADIUS = 2
_MAX_INVASION_STONES = 4


class RestartReservoir:
    """Samples one position from a stream of games, preferring the search's largest errors.

    This is weighted reservoir sampling, so it stores only the current sample.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._plan: StartPlan | None = None
        self._total_weight = 0.0

    def add_game(self, record: GameRecord) -> None:
        weights = np.empty(len(record.moves))
        scores = np.zeros(len(weights)) if record.scores is None else record.scores.astype(float)
        game_weight = _fill_error_weights(
            weights, np.empty((2, len(weights))), record.utilities, scores, record.size
        )
        self._total_weight += game_weight
        if self._rng.random() * self._total_weight < game_weight:
            move_index = weights.cumsum().searchsorted(self._rng.random() * game_weight)
            self._plan = _plan_restart(record, int(move_index))

    def pop_plan(self) -> StartPlan | None:
        """Return the sample from the games added since the last call, or None if there is none."""
        plan = self._plan
        self._plan = None
        self._total_weight = 0.0
        return plan


def plan_invasion(record: GameRecord, rng: np.random.Generator) -> StartPlan | None:
    """Plan a restart in which the player to move invades the opponent's final territory.

    The position is from the second half of the scored game `record`. The invader plays a few random
    stones near one point, and the opponent replies from its policy and has the first searched move.
    Returns None if the position has no point to invade.
    """
    move_index = int(rng.integers(len(record.moves) // 2, len(record.moves)))
    invader = get_opponent(record.start.to_move) if move_index % 2 else record.start.to_move
    points = np.empty(record.size**2, np.int64)
    point_count = _find_invasion_points(
        record.rows[move_index], record.rows[-1], get_opponent(invader), points
    )
    if not point_count:
        return None
    points = points[:point_count]
    rows, columns = np.divmod(points, record.size)
    centre = rng.integers(point_count)
    distances = np.maximum(abs(rows - rows[centre]), abs(columns - columns[centre]))
    stone_count = int(rng.integers(1, _MAX_INVASION_STONES + 1))
    return _plan_restart(record, move_index)._replace(
        opening_move_count=2 * stone_count - 1,
        random_colour=invader,
        random_points=points[distances <= _INVASION_RADIUS],
    )


def _plan_restart(record: GameRecord, move_index: int) -> StartPlan:
    """Return a plan for the position before `record.moves[move_index]`, with arrays of its own."""
    moves = record.all_moves[: len(record.start.moves) + move_index]
    return StartPlan(
        record.komi, record.start.handicap_stones.astype(np.int64), moves.astype(np.int64)
    )


@jit
def _fill_error_weights(
    weights: Array, scratch_returns: Array, utilities: Array, scores: Array, board_size: int
) -> float:
    """Set each move's weight from its errors in utility and score, and return the total."""
    utility_returns, score_returns = scratch_returns[0], scratch_returns[1]
    fill_lambda_returns(utility_returns, utilities, utilities[-1], _ERROR_HORIZON_DECAY, 0.0)
    fill_lambda_returns(score_returns, scores, scores[-1], _ERROR_HORIZON_DECAY, 0.0)
    score_scale = SCORE_SCALE_PER_LINE * board_size
    total_weight = 0.0
    for index in range(len(weights)):
        utility_error = utility_returns[index] - utilities[index]
        score_error = math.tanh((score_returns[index] - scores[index]) / score_scale)
        weights[index] = utility_error**_ERROR_EXPONENT + score_error**_ERROR_EXPONENT
        total_weight += weights[index]
    return total_weight


@jit
def _find_invasion_points(row: Array, final_row: Array, defender: int, points: Array) -> int:
    """Write the moves allowed in `row` that `defender` finally owns, and return their count."""
    count = 0
    for point in range(len(points)):
        is_allowed = get_symbol(row, point) >= ZERO_PROBABILITY_SYMBOL
        if is_allowed and get_symbol(final_row, point) == defender:
            points[count] = point
            count += 1
    return count
