"""Benchmarks of the analysis server and of the batch calls, on every turn of one game."""

import io
import json
from collections.abc import Callable

import numpy as np

from go_engine.analysis.schema import AnalysisSettings
from go_engine.analysis.server import AnalysisServer
from go_engine.model_io.model_file import Model
from go_engine.play.engine import Engine
from go_engine.rules.colours import COLOUR_LETTERS
from go_engine.rules.coordinates import to_gtp
from go_engine.rules.game import Game
from go_engine.rules.symmetry import SYMMETRY_COUNT
from kosumi.bench.network import measure_backend_throughput
from kosumi.bench.timing import measure_throughput
from selfplay.settings import SelfPlaySettings
from selfplay.worker import SelfPlayWorker

_MOVES_PER_POINT = 0.6


def benchmark_analysis(
    model: Model, visits: int, thread_count: int, seconds: float
) -> dict[str, float]:
    """Return the server's evaluations per second on one thread and on `thread_count`."""
    query = _encode_query(_play_game(model)[-1], visits)
    worker = SelfPlayWorker(
        model, 0, SelfPlaySettings(backend="int8"), np.random.SeedSequence(0), 1
    )
    selfplay_rate = measure_throughput(lambda: worker.play(seconds / 4).evaluation_count, seconds)

    def measure_server(thread_count: int) -> float:
        engine = Engine(model, "int8", thread_count, seed=0)
        return _measure_evaluation_rate(
            engine,
            lambda: AnalysisServer(engine, AnalysisSettings(), io.BytesIO()).serve(
                io.BytesIO(query)
            ),
            seconds,
        )

    serial_rate, parallel_rate = measure_server(1), measure_server(thread_count)
    return {
        "selfplay_evaluations_per_second": selfplay_rate,
        "one_thread_evaluations_per_second": serial_rate,
        "share_of_selfplay": serial_rate / selfplay_rate,
        "all_threads_evaluations_per_second": parallel_rate,
        "times_one_thread": parallel_rate / serial_rate,
    }


def benchmark_batch_calls(model: Model, visits: int, seconds: float) -> dict[str, float]:
    """Return the evaluations per second of the batch calls, relative to their backend alone."""
    engine = Engine(model, "int8", seed=0)
    games = _play_game(model)
    backend_rate = measure_backend_throughput(model, "int8", 1, seconds)
    rates = {
        "evaluate_batch": measure_throughput(
            lambda: SYMMETRY_COUNT * len(engine.evaluate_batch(games)), seconds
        ),
        "one_symmetry": measure_throughput(
            lambda: len(engine.evaluate_batch(games, symmetry_count=1)), seconds
        ),
        "search_batch": _measure_evaluation_rate(
            engine, lambda: engine.search_batch(games, visits), seconds
        ),
    }
    shares = {f"{name}_share_of_backend": rate / backend_rate for name, rate in rates.items()}
    return {"backend_evaluations_per_second": backend_rate} | shares


def _measure_evaluation_rate(engine: Engine, search: Callable[[], object], seconds: float) -> float:
    """Return the network evaluations per second of `search`. Cache hits do not count."""

    def count_evaluations() -> int:
        initial_count = engine.scheduler.evaluation_count
        search()
        return engine.scheduler.evaluation_count - initial_count

    return measure_throughput(count_evaluations, seconds)


def _play_game(model: Model) -> list[Game]:
    """Return every position of a game whose moves are sampled from the policy of `model`."""
    engine, rng = Engine(model, "int8"), np.random.default_rng(0)
    games = [Game(model.spec.size, rules="chinese")]
    while len(games) <= _MOVES_PER_POINT * model.spec.size**2:
        game = games[-1].copy()
        game.play(int(rng.choice(game.pass_move + 1, p=engine.evaluate(game).policy)))
        games.append(game)
    return games


def _encode_query(game: Game, visits: int) -> bytes:
    query = {
        "id": "game",
        "boardXSize": game.size,
        "boardYSize": game.size,
        "rules": game.rules.to_json(),
        "moves": [[COLOUR_LETTERS[colour], to_gtp(move, game.size)] for colour, move in game.moves],
        "analyzeTurns": list(range(len(game.moves) + 1)),
        "maxVisits": visits,
        "includeOwnership": True,
    }
    return json.dumps(query).encode()
