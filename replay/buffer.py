"""The replay buffer: stores games durably and serves training samples from the newest of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from go_engine.common.files import DirectoryLock
from go_engine.network.spec import ModelSpec
from go_engine.rules.symmetry import SYMMETRY_COUNT
from replay.history import add_history_rows
from replay.record import GameRecord
from replay.samples import PackedSamples, gather_samples, has_history_planes
from replay.settings import MIN_WINDOW_POSITIONS, ReplaySettings
from replay.shards import GameTotals, ShardWriter
from replay.window import ReplayWindow

_LOCK_TIMEOUT_SECONDS = 60  # a previous buffer's process may still be exiting
_WEIGHT_HORIZON_FRACTION = 0.25  # of `window_start`: the time constant, in rows, of the weights


@dataclass
class _WindowState:
    """The window of one board size, and its sampling state."""

    window: ReplayWindow
    weight: float = 0.0  # exponential moving average of this size's fraction of the new rows
    fresh_start: int = 0  # the first row that was added after the last `sample`
    idle_row_count: int = 0  # rows added for other sizes since this size's last game


class ReplayBuffer:
    """Keeps one replay window per board size, backed by the shards in a directory."""

    def __init__(
        self,
        directory: Path,
        spec: ModelSpec,
        settings: ReplaySettings,
        seed: np.random.SeedSequence,
    ) -> None:
        """Lock `directory` until `close`, and restore the windows from the games in it."""
        self._lock = DirectoryLock(directory, _LOCK_TIMEOUT_SECONDS)
        self._spec = spec
        self._settings = settings
        self._rng = np.random.default_rng(seed)
        self._writer = ShardWriter(directory)
        self._states: dict[int, _WindowState] = {}  # by board size
        self._last_serials: dict[str, int] = {}  # by stream
        for record in self._writer.read_newest(self._get_window_size()):
            self._insert_game(record)
        for state in self._states.values():
            state.fresh_start = state.window.total_row_count

    def get_totals(self) -> GameTotals:
        return self._writer.totals

    def get_problems(self) -> list[str]:
        """Return a message for each case of corruption that was recovered from at startup."""
        return self._writer.problems

    def add_games(self, games: Sequence[bytes]) -> GameTotals:
        """Store serialized GameRecords durably, and return the new totals.

        A game is skipped if an earlier call stored its serial, or a later one, for its stream. This
        makes retries safe.
        """
        new_records, payloads = [], []
        for payload in games:
            record = GameRecord.from_bytes(payload)
            if record.serial > self._last_serials.get(record.stream, -1):
                new_records.append(record)
                payloads.append(payload)
        if new_records:
            self._writer.append(new_records, payloads)
        for record in new_records:
            self._insert_game(record)
        if self._settings.keep_games is not None:
            self._writer.apply_retention(self._settings.keep_games, self._get_window_size())
        return self._writer.totals

    def get_size_fractions(self) -> dict[int, float]:
        """Return each board size's fraction of the recent positions."""
        self._require_games()
        total_weight = sum(state.weight for state in self._states.values())
        return {size: state.weight / total_weight for size, state in self._states.items()}

    def sample(self, count: int, board_size: int | None = None) -> PackedSamples:
        """Return `count` samples, uniform over one window's training targets and the symmetries.

        The largest board size is used if `board_size` is None or has no window.
        """
        state = self._get_state(board_size)
        state.fresh_start = state.window.total_row_count
        return self._sample_window(state.window, count, self._get_row_quota(state))

    def sample_fresh(self, count: int, board_size: int | None = None) -> PackedSamples | None:
        """Sample only from games added since the last `sample`, or return None if there are none.

        No learner has trained on these games, so they serve as validation data.
        """
        state = self._get_state(board_size)
        fresh_row_count = state.window.total_row_count - state.fresh_start
        row_count = min(fresh_row_count, self._get_row_quota(state))
        return self._sample_window(state.window, count, row_count) if row_count else None

    def close(self) -> None:
        self._lock.close()

    def _get_window_size(self) -> int:
        return self._settings.get_window_size(self._writer.totals.position_count)

    def _require_games(self) -> None:
        if not self._states:
            raise ValueError(f"cannot sample: {self._writer.directory} contains no games")

    def _get_state(self, board_size: int | None) -> _WindowState:
        self._require_games()
        return self._states[board_size if board_size in self._states else max(self._states)]

    def _get_row_quota(self, state: _WindowState) -> int:
        """Return the number of newest rows to sample from: this size's part of the window size."""
        fraction = self.get_size_fractions()[state.window.board_size]
        return max(round(fraction * self._get_window_size()), MIN_WINDOW_POSITIONS)

    def _insert_game(self, record: GameRecord) -> None:
        if has_history_planes(self._spec.network.plane_count):
            record = add_history_rows(record)
        if record.size not in self._states:
            self._states[record.size] = _WindowState(ReplayWindow(record.size, self._settings))
        self._update_weights(record.size, len(record.rows))
        self._states[record.size].window.add(record)
        self._last_serials[record.stream] = record.serial

    def _update_weights(self, added_board_size: int, row_count: int) -> None:
        """Account for `row_count` new rows, and drop any size with no game left in the window."""
        decay = math.exp(-row_count / (_WEIGHT_HORIZON_FRACTION * self._settings.window_start))
        for board_size, state in list(self._states.items()):
            is_added = board_size == added_board_size
            state.weight = state.weight * decay + (1 - decay) * is_added
            state.idle_row_count = 0 if is_added else state.idle_row_count + row_count
            if state.idle_row_count > self._get_window_size():
                del self._states[board_size]

    def _sample_window(
        self, window: ReplayWindow, count: int, newest_row_count: int
    ) -> PackedSamples:
        indices = window.sample_indices(count, newest_row_count, self._rng)
        symmetries = self._rng.integers(SYMMETRY_COUNT, size=count)
        plane_count = self._spec.network.plane_count
        return gather_samples(window.ring, indices, symmetries, window.board_size, plane_count)
