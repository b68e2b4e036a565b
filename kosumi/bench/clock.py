"""Benchmark of the time management of `kosumi gtp` while another process occupies one core."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evaluator.external import GtpPlayer
from evaluator.match import generate_openings, play_games
from evaluator.players import create_search_player
from go_engine.common.progress import ProgressTracker
from go_engine.model_io.model_file import Model
from go_engine.search.settings import SearchSettings
from kosumi.bench.gtp import build_gtp_command

_OPPONENT_SETTINGS = SearchSettings(visits=16)


class TimeLimit(NamedTuple):
    """A limit of `seconds` for each game, or for each move (byo-yomi) if `is_per_move`."""

    seconds: float
    is_per_move: bool

    def to_gtp_command(self) -> str:
        if self.is_per_move:
            return f"time_settings 0 {self.seconds} 1"
        return f"time_settings {self.seconds} 0 0"


def benchmark_clock(
    model_path: Path,
    board_size: int,
    game_count: int,
    time_limit: TimeLimit,
    track_progress: ProgressTracker,
) -> dict[str, Any]:
    """Play `game_count` games under `time_limit`, and count the engine's losses on time."""
    model = Model.load(model_path)
    opponent = create_search_player(model, _OPPONENT_SETTINGS, board_size=board_size)
    openings = generate_openings(game_count, board_size, model.spec.komi, np.random.default_rng(0))
    with _occupy_one_core(), _ClockedPlayer(model_path, time_limit) as player:
        results = play_games(player, opponent, openings, slot_count=1)
        min_seconds_left_by_game = [
            player.min_seconds_left for _ in track_progress(results, "Playing", game_count)
        ]
    return {
        "games": len(min_seconds_left_by_game),
        "losses_on_time": sum(seconds_left <= 0 for seconds_left in min_seconds_left_by_game),
        "least_seconds_left": min(min_seconds_left_by_game),
    }


class _ClockedPlayer(GtpPlayer):
    """A `kosumi gtp` process whose clock is kept by the client, as on a game server.

    The client never sends `time_left`, so the engine has to track its own time.
    """

    def __init__(self, model_path: Path, time_limit: TimeLimit) -> None:
        super().__init__(build_gtp_command(model_path, "--no-resign"))
        self._time_limit = time_limit
        self._seconds_left = time_limit.seconds
        self.min_seconds_left = time_limit.seconds  # over the moves of the current game

    def send_command(self, command: str) -> str:
        if command == "clear_board":
            self._reset_clock()
        start_time = time.monotonic()
        response = super().send_command(command)
        if command.startswith("genmove"):
            self._record_move_time(time.monotonic() - start_time)
        return response

    def _reset_clock(self) -> None:
        super().send_command(self._time_limit.to_gtp_command())
        self._seconds_left = self._time_limit.seconds
        self.min_seconds_left = self._time_limit.seconds

    def _record_move_time(self, seconds: float) -> None:
        if self._time_limit.is_per_move:
            self._seconds_left = self._time_limit.seconds
        self._seconds_left -= seconds
        self.min_seconds_left = min(self.min_seconds_left, self._seconds_left)


@contextlib.contextmanager
def _occupy_one_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()
