import itertools
import threading

import numpy as np
import pytest

from replay.buffer import ReplayBuffer
from replay.settings import ReplaySettings
from replay.shards import GameTotals, read_games
from selfplay.game_batch import SelfPlayOutput
from selfplay.producer import GameProducer
from selfplay.settings import SelfPlaySettings
from selfplay.worker import SelfPlayWorker
from tests.support.games import create_small_model, get_small_games

TIMEOUT_SECONDS = 60
POSITIONS_PER_GAME = 10


class ScriptedWorker:
    """Finishes a game in each of `interval_count` intervals, then plays until it is stopped."""

    def __init__(self, interval_count):
        self.games = [record.to_bytes() for record in get_small_games()[:interval_count]]
        self.started_intervals = threading.Semaphore(0)
        self.is_playing = False
        self.loads = []
        self._remaining_games = list(self.games)

    def load_model(self, model, model_number):
        self.loads.append((model_number, self.is_playing))

    def play(self, seconds, resign_threshold, stop_event):
        self.is_playing = True
        self.started_intervals.release()
        games = [self._remaining_games.pop(0)] if self._remaining_games else []
        assert games or stop_event.wait(TIMEOUT_SECONDS)
        self.is_playing = False
        return SelfPlayOutput(games, POSITIONS_PER_GAME * len(games), [], len(games), seconds, 0)

    def wait_for_intervals(self, count):
        for _ in range(count):
            assert self.started_intervals.acquire(timeout=TIMEOUT_SECONDS)


def create_producer(create_worker, store_games):
    settings = SelfPlaySettings(cpu_games=4, gpu_games=4)
    seed = np.random.SeedSequence(0)
    producer = GameProducer(create_worker, create_small_model(), 0, settings, seed, 1, 5)
    producer.connect(store_games)
    return producer


def create_list_store(stored):
    def store_games(games):
        stored.extend(games)
        return GameTotals(len(stored))

    return store_games


def test_games_continue_between_calls_and_pause_stores_them():
    worker, stored = ScriptedWorker(5), []
    producer = create_producer(lambda *_: worker, create_list_store(stored))
    first = producer.play(1, None, 1000)
    worker.wait_for_intervals(6)
    last = producer.pause()
    assert stored == worker.games
    assert first.throughput.evaluation_count + last.throughput.evaluation_count == 5
    assert (last.stored_game_count, last.totals.game_count, worker.is_playing) == (5, 5, False)


@pytest.mark.parametrize("is_store_available", [True, False])
def test_position_budget_bounds_the_games_and_none_is_lost(is_store_available):
    worker, stored = ScriptedWorker(20), []
    store_games = create_list_store(stored)
    producer = create_producer(
        lambda *_: worker, store_games if is_store_available else lambda _: None
    )
    assert (producer.play(1, None, 3.5 * POSITIONS_PER_GAME) is not None) == is_store_available
    producer._play_future.result(TIMEOUT_SECONDS)
    producer.connect(store_games)
    producer.pause()
    assert stored == worker.games[:4]


def test_loading_a_model_interrupts_the_interval():
    worker = ScriptedWorker(1)
    producer = create_producer(lambda *_: worker, create_list_store([]))
    producer.play(1, None, 1000)
    worker.wait_for_intervals(2)
    producer.load_model(create_small_model(), 7)
    assert worker.loads == [(7, False)]


def test_error_on_the_background_thread_is_raised_by_the_call():
    worker = ScriptedWorker(0)
    worker.play = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        create_producer(lambda *_: worker, create_list_store([])).play(1, None, 1000)


def test_lost_acknowledgements_store_each_real_game_once(tmp_path):
    spec = create_small_model().spec
    buffer = ReplayBuffer(tmp_path, spec, ReplaySettings(), np.random.SeedSequence(0))
    is_acknowledged = itertools.cycle([False, True, False, False, True])

    def store_games(games):
        totals = buffer.add_games(games)
        return totals if next(is_acknowledged) else None

    producer = create_producer(SelfPlayWorker, store_games)
    while buffer.get_totals().game_count < 20:
        producer.play(0.01, None, 100)
    while (report := producer.pause()) is None:
        pass
    buffer.close()
    serials = [record.serial for _, record in read_games(tmp_path)]
    assert serials == list(range(1, report.stored_game_count + 1))
