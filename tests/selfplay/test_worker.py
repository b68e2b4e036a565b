import collections
import threading

import numpy as np
import pytest

from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import create_random_model
from go_engine.search.settings import SearchSettings
from replay.record import GameRecord
from selfplay import game_batch
from selfplay.game_batch import GameBatch
from selfplay.settings import SelfPlaySettings
from selfplay.worker import SelfPlayWorker, plan_threads
from tests.support.boards import ALPHAGO
from tests.support.games import create_small_model, generate_games, get_small_games
from tests.support.programs import parametrize_with_cuda

BACKENDS = parametrize_with_cuda("cpu", "int8")
GAMES_PER_THREAD = 3
FAST_SEARCH = SearchSettings(visits=4, gumbel=True, varied_moves=100)
BARRIER_TIMEOUT_SECONDS = 60


class StepClock(threading.local):
    """Replaces the `time` module with a per-thread clock on which each step takes one second."""

    def __init__(self, barrier=None):
        """Threads that share a `barrier` wait for each other before every step."""
        self._barrier = barrier
        self._seconds = 0

    def perf_counter(self):
        if self._barrier is not None:
            self._barrier.wait(BARRIER_TIMEOUT_SECONDS)
        self._seconds += 1
        return self._seconds


@pytest.fixture
def step_clock(monkeypatch):
    """Make the work that `play(seconds)` does deterministic."""
    monkeypatch.setattr(game_batch, "time", StepClock())


def create_settings(backend, thread_count):
    game_count = thread_count * GAMES_PER_THREAD
    return SelfPlaySettings(
        search=FAST_SEARCH,
        backend=backend,
        lanes=thread_count,
        cpu_games=game_count,
        gpu_games=game_count,
    )


def load_runner(model, settings):
    """Return an inference function with a backend of its own."""
    return load_backend(model, settings.backend).create_runners(1, GAMES_PER_THREAD)[0]


def get_thread_seeds(worker_seed, thread_count):
    """Return the seeds of the threads of a worker with one board size."""
    return np.random.SeedSequence(worker_seed).spawn(1)[0].spawn(thread_count)


def test_records_replay_legally_to_their_stored_result():
    for record in get_small_games():
        game = record.to_game()
        assert game.margin() == record.margin
        assert game.is_over if record.ending == "passes" else len(game.moves) == round(1.85 * 25)
    assert len({record.komi for record in get_small_games()}) > 3


def test_alphago_zero_settings_produce_valid_games():
    search = SearchSettings(
        visits=20, varied_moves=6, dirichlet_weight=0.25, untried_at_parent=False
    )
    records = generate_games(
        create_small_model(5, **ALPHAGO), 8, search=search, komi_deviation=0, backend="cpu"
    )
    assert all(record.to_game().margin() == record.margin for record in records)
    assert {record.komi for record in records} == {7.5}


def test_seed_determines_streams_and_moves():
    def generate_game_keys(seed):
        records = generate_games(create_small_model(), 10, seed)
        return [(record.stream, record.moves.tobytes()) for record in records]

    assert generate_game_keys(1) == generate_game_keys(1)
    assert not np.isin(generate_game_keys(1), generate_game_keys(2)).any()


@pytest.mark.parametrize(("model_number", "reduces_visits"), [(4, False), (5, True)])
def test_visits_are_reduced_only_in_decided_games(small_model, model_number, reduces_visits):
    records = generate_games(
        small_model.with_size(7), 12, model_number=model_number, decided_utility=0.6
    )
    assert any(not record.is_target.all() for record in records) == reduces_visits
    for record in records:
        for move_index in np.flatnonzero(~record.is_target):
            assert (abs(record.utilities[move_index - 3 : move_index]) > 0.6).all()
        # Utilities and margins are both from Black's perspective.
        assert np.sign(record.utilities[-1]) == np.sign(record.margin)


@pytest.mark.parametrize("backend", BACKENDS)
def test_concurrent_threads_play_the_same_games_as_single_threads(monkeypatch, backend):
    model = create_small_model()
    thread_count = 3
    step_count = 800
    settings = create_settings(backend, thread_count)

    # The barrier times out unless all threads run concurrently.
    monkeypatch.setattr(game_batch, "time", StepClock(threading.Barrier(thread_count)))
    games = SelfPlayWorker(model, 0, settings, np.random.SeedSequence(0)).play(step_count).games

    monkeypatch.setattr(game_batch, "time", StepClock())
    expected_games = []
    for seed in get_thread_seeds(0, thread_count):
        runner = load_runner(model, settings)
        batch = GameBatch(runner, model.spec, settings, GAMES_PER_THREAD, seed)
        expected_games += batch.play(step_count, 0, None).games

    assert games == expected_games
    records = [GameRecord.from_bytes(game) for game in games]
    assert all(record.to_game().margin() == record.margin for record in records)
    assert len({record.moves.tobytes() for record in records}) == len(records) >= 30
    assert len({record.stream for record in records}) == thread_count


def test_gpu_batch_has_the_same_total_area_on_a_smaller_board():
    settings = SelfPlaySettings(backend="cuda", gpu_games=300, lanes=3)
    assert plan_threads(settings, 15, board_size=15, core_count=8) == (3, 100)
    assert plan_threads(settings, 15, board_size=5, core_count=8) == (3, 900)


@pytest.mark.usefixtures("step_clock")
@pytest.mark.parametrize("backend", BACKENDS)
def test_games_in_progress_continue_with_the_loaded_weights(backend):
    old_model = create_small_model()
    new_model = create_random_model(old_model.spec, seed=1)
    search = FAST_SEARCH.model_copy(update={"cache_evaluations": True})
    settings = create_settings(backend, thread_count=1).model_copy(update={"search": search})
    steps_before_swap = 20
    steps_after_swap = 300

    def play_reference_games(second_model):
        """Swap models by calling a second backend, instead of loading weights."""
        runner = load_runner(old_model, settings)
        (seed,) = get_thread_seeds(0, 1)
        batch = GameBatch(
            lambda planes: runner(planes), old_model.spec, settings, GAMES_PER_THREAD, seed
        )
        batch.play(steps_before_swap, 0, None)
        runner = load_runner(second_model, settings)
        batch.clear_cache()
        return batch.play(steps_after_swap, 7, None).games

    worker = SelfPlayWorker(old_model, 0, settings, np.random.SeedSequence(0))
    worker.play(steps_before_swap)
    worker.load_model(new_model, 7)
    games = worker.play(steps_after_swap).games

    assert games == play_reference_games(new_model)
    assert games != play_reference_games(old_model)
    assert {GameRecord.from_bytes(game).model for game in games} == {7}


def test_time_fractions_cover_only_supported_smaller_boards():
    settings = SelfPlaySettings(smaller_boards=(5, 7, 9), smaller_share=0.25)
    assert settings.get_time_fractions(create_small_model(9).spec) == {9: 0.75, 5: 0.125, 7: 0.125}
    assert settings.get_time_fractions(create_small_model(7).spec) == {7: 0.75, 5: 0.25}
    assert settings.get_time_fractions(create_small_model(7, **ALPHAGO).spec) == {7: 1}


@pytest.mark.usefixtures("step_clock")
def test_each_board_size_gets_its_fraction_of_the_time():
    # These games take under 100 steps, so every interval finishes one that shows its board size.
    settings = SelfPlaySettings(
        search=SearchSettings(visits=1),
        move_cap=0.5,
        backend="int8",
        cpu_games=1,
        smaller_boards=(5, 7, 13),
        smaller_share=0.25,
    )
    worker = SelfPlayWorker(create_small_model(9), 0, settings, np.random.SeedSequence(0))
    seconds_by_size = collections.Counter()
    # Counting intervals instead of seconds would give the smaller boards all the long ones.
    for seconds in [100, 300, 300, 100, 100, 100, 100, 100] * 8:
        output = worker.play(seconds)
        records = [GameRecord.from_bytes(game) for game in output.games]
        assert all(record.to_game().margin() == record.margin for record in records)
        (board_size,) = {record.size for record in records}
        seconds_by_size[board_size] += output.seconds
    total_seconds = seconds_by_size.total()
    fractions = {size: seconds / total_seconds for size, seconds in seconds_by_size.items()}
    assert fractions == pytest.approx({9: 0.75, 5: 0.125, 7: 0.125}, abs=0.04)


def test_default_gpu_thread_count_is_capped():
    settings = SelfPlaySettings(backend="cuda", gpu_games=4096)
    assert plan_threads(settings, 19, 19, core_count=32) == (8, 512)


def test_stop_event_ends_an_interval():
    worker = SelfPlayWorker(create_small_model(), 0, SelfPlaySettings(), np.random.SeedSequence(0))
    stop_event = threading.Event()
    stop_event.set()
    assert worker.play(3600, None, stop_event).evaluation_count == 0
