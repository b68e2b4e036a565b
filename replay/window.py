"""The replay window: the newest positions of one board size, in a ring buffer of packed rows."""

from collections import deque
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array, Bool, Float32, Int16, Struct, UInt8
from go_engine.common.jit import jit
from go_engine.rules.board import HISTORY_LENGTH, NO_MOVE, get_opponent
from replay.encoding import get_row_bytes
from replay.record import GameRecord
from replay.returns import fill_lambda_returns
from replay.settings import ReplaySettings


class PositionMetadata(Struct):
    """The data that decoding a sample needs in addition to the packed rows."""

    value_target: Float32  # from Black's perspective
    score_target: Float32  # from Black's perspective, without komi
    komi_half_points: Int16
    remaining_move_count: Int16  # also the offset to the row of final owners
    last_move: Int16
    move_before_last: Int16
    to_move: UInt8
    history_length: UInt8  # the rows of this game that history planes read, including this one
    is_target: Bool
    is_scored: Bool


class RingBuffer(NamedTuple):
    rows: Array  # [capacity, row_bytes]
    metadata: Array  # [capacity] of PositionMetadata


def get_bytes_per_position(board_size: int) -> int:
    return get_row_bytes(board_size) + PositionMetadata.dtype.itemsize


class ReplayWindow:
    """Stores one row per position, and one more per game for its final owners.

    The n-th row ever added is at ring index `n % len(ring.rows)` until it is overwritten.
    """

    def __init__(self, board_size: int, settings: ReplaySettings) -> None:
        self.board_size = board_size
        self.total_row_count = 0  # including overwritten rows
        self.ring = RingBuffer(
            np.zeros((0, get_row_bytes(board_size)), np.uint8), PositionMetadata.zeros(0)
        )
        # The history planes of the oldest position in the window read the rows before it.
        self._max_capacity = settings.window_limit + HISTORY_LENGTH
        # The row numbers that delimit the last `window_games` games.
        self._game_boundaries = deque([0], maxlen=(settings.window_games or 0) + 1)
        self._settings = settings

    def add(self, record: GameRecord) -> None:
        end = self.total_row_count + len(record.rows)
        self._ensure_capacity(end)
        indices = np.arange(self.total_row_count, end) % len(self.ring.rows)
        self.ring.metadata[indices] = _create_metadata(record, self._settings)
        self.ring.rows[indices] = record.rows
        self.total_row_count = end
        self._game_boundaries.append(end)

    def sample_indices(self, count: int, newest_row_count: int, rng: np.random.Generator) -> Array:
        """Return `count` ring indices, uniform over the training targets in the newest rows.

        Both `newest_row_count` and the `window_games` setting limit the range.
        """
        oldest_game_start = self._game_boundaries[0] if len(self._game_boundaries) > 1 else 0
        start = max(self.total_row_count - newest_row_count, oldest_game_start)
        indices = np.empty(0, np.int64)
        while len(indices) < count:  # rejection sampling
            proposals = rng.integers(start, self.total_row_count, count) % len(self.ring.rows)
            is_target = self.ring.metadata["is_target"][proposals]
            indices = np.concatenate([indices, proposals[is_target]])
        return indices[:count]

    def _ensure_capacity(self, row_count: int) -> None:
        """Grow the ring in place, which is valid because it wraps only at its maximum capacity."""
        if len(self.ring.rows) < min(row_count, self._max_capacity):
            capacity = min(row_count + row_count // 8, self._max_capacity)
            for array in self.ring:
                array.resize((capacity, *array.shape[1:]), refcheck=False)


def _create_metadata(record: GameRecord, settings: ReplaySettings) -> Array:
    """Return one PositionMetadata for each row of `record`."""
    metadata = PositionMetadata.zeros(len(record.rows))
    metadata["komi_half_points"] = 2 * record.komi
    metadata["is_target"][:-1] = record.is_target
    metadata["is_scored"] = record.is_scored
    _set_turn_states(metadata, record.all_moves.astype(np.int16), record.start.to_move)
    fill_lambda_returns(
        metadata["value_target"],
        (record.utilities / np.float32(settings.certain_utility)).clip(-1, 1),
        float(np.sign(record.margin)),
        settings.horizon_decay,
        settings.outcome_weight,
    )
    final_score = float(record.margin + record.komi) if record.is_scored else 0.0
    if record.is_scored and record.scores is not None:
        fill_lambda_returns(
            metadata["score_target"],
            record.scores.astype(np.float32),
            final_score,
            settings.score_horizon_decay,
            settings.final_score_weight,
        )
    else:
        metadata["score_target"] = final_score
    return metadata


@jit
def _set_turn_states(metadata: Array, all_moves: Array, to_move: int) -> None:
    """Set the fields that depend on the move order. `to_move` is the colour in the first row."""
    for index in range(len(metadata)):
        position = metadata[index]
        position.remaining_move_count = len(metadata) - 1 - index
        position.history_length = min(index + 1, HISTORY_LENGTH)
        position.to_move = get_opponent(to_move) if index % 2 else to_move
        move_count = len(all_moves) - position.remaining_move_count
        position.last_move = all_moves[move_count - 1] if move_count >= 1 else NO_MOVE
        position.move_before_last = all_moves[move_count - 2] if move_count >= 2 else NO_MOVE
