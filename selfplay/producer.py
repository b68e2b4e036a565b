"""The self-play role: plays on a background thread, and sends the games to the replay buffer."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np

from go_engine.model_io.model_file import Model
from replay.shards import GameTotals
from selfplay.game_batch import SelfPlayOutput
from selfplay.resignation import NoResignSample
from selfplay.settings import SelfPlaySettings
from selfplay.statistics import GameSummary, SelfPlayThroughput, summarize_games

type GameStore = Callable[[list[bytes]], GameTotals | None]
"""Stores serialized games, and returns the new totals. After None, they may not be stored."""


class Worker(Protocol):
    """The methods of `SelfPlayWorker` that a producer calls."""

    def load_model(self, model: Model, model_number: int) -> None: ...

    def play(
        self, seconds: float, resign_threshold: float | None, stop_event: threading.Event
    ) -> SelfPlayOutput: ...


type WorkerFactory = Callable[
    [Model, int, SelfPlaySettings, np.random.SeedSequence, int, int], Worker
]
"""Takes the arguments of `SelfPlayWorker`."""


class SelfPlayReport(NamedTuple):
    """Describes the intervals since the previous report, whose games are now stored."""

    throughput: SelfPlayThroughput
    no_resign_samples: list[NoResignSample]
    summaries: list[GameSummary]
    stored_game_count: int  # since the producer was created
    totals: GameTotals  # the store's latest answer


class GameProducer:
    """Keeps playing between calls, until `pause` or until it has used its position budget.

    It keeps each game until the store acknowledges it.
    """

    def __init__(
        self,
        create_worker: WorkerFactory,
        model: Model,
        model_number: int,
        settings: SelfPlaySettings,
        seed: np.random.SeedSequence,
        core_count: int,
        board_size: int,
    ) -> None:
        self._worker = create_worker(model, model_number, settings, seed, core_count, board_size)
        self._store_games: GameStore | None = None
        self._executor = ThreadPoolExecutor(1)
        self._play_future: Future[None] | None = None
        self._stop_event = threading.Event()
        self._lock = threading.Lock()  # for the next three attributes
        self._is_playing = False
        self._position_budget = 0.0
        self._unstored_position_count = 0
        self._queue: queue.SimpleQueue[SelfPlayOutput | Exception] = queue.SimpleQueue()
        self._unacknowledged: list[SelfPlayOutput] = []
        self._stored_game_count = 0
        self._totals = GameTotals()

    def connect(self, store_games: GameStore) -> None:
        self._store_games = store_games

    def load_model(self, model: Model, model_number: int) -> None:
        """Interrupt the current interval, and load `model`. The next `play` resumes the games."""
        self._stop_playing()
        self._worker.load_model(model, model_number)

    def play(
        self, seconds: float, resign_threshold: float | None, position_budget: float
    ) -> SelfPlayReport | None:
        """Wait for an interval of `seconds` to end, and store the finished games.

        No interval starts once the games that earlier calls did not report exceed
        `position_budget` positions.

        Returns None if the store did not acknowledge the games. The next call sends them again.
        """
        self._interval_arguments = seconds, resign_threshold
        with self._lock:
            self._position_budget = max(0, position_budget)
            if not self._is_playing:
                self._is_playing = True
                self._stop_event.clear()
                self._play_future = self._executor.submit(self._play_intervals)
        if not self._unacknowledged:
            self._dequeue_outputs(max(1, self._queue.qsize()))
        return self._send_games()

    def pause(self) -> SelfPlayReport | None:
        """Stop playing, and store all finished games. The result is as for `play`."""
        self._stop_playing()
        self._dequeue_outputs(self._queue.qsize())
        return self._send_games()

    def _play_intervals(self) -> None:
        try:
            while self._continue_playing():
                output = self._worker.play(*self._interval_arguments, self._stop_event)
                with self._lock:
                    self._unstored_position_count += output.position_count
                self._queue.put(output)
        except Exception as error:
            self._queue.put(error)

    def _continue_playing(self) -> bool:
        with self._lock:
            is_within_budget = self._unstored_position_count <= self._position_budget
            self._is_playing = is_within_budget and not self._stop_event.is_set()
            return self._is_playing

    def _stop_playing(self) -> None:
        self._stop_event.set()
        if self._play_future is not None:
            self._play_future.result()

    def _dequeue_outputs(self, count: int) -> None:
        for _ in range(count):
            if isinstance(output := self._queue.get(), Exception):
                raise output
            self._unacknowledged.append(output)

    def _send_games(self) -> SelfPlayReport | None:
        games = [game for output in self._unacknowledged for game in output.games]
        if games:
            if self._store_games is None or (totals := self._store_games(games)) is None:
                return None
            self._totals = totals
            self._stored_game_count += len(games)
        throughput = SelfPlayThroughput()
        samples = []
        position_count = 0
        for output in self._unacknowledged:
            throughput.add(output)
            samples += output.no_resign_samples
            position_count += output.position_count
        with self._lock:
            self._unstored_position_count -= position_count
            self._position_budget -= position_count
        self._unacknowledged.clear()
        summaries = summarize_games(games)
        return SelfPlayReport(throughput, samples, summaries, self._stored_game_count, self._totals)
