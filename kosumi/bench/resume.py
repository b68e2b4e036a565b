"""Benchmark of resuming a long run, from the command to its first training step."""

import dataclasses
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from go_engine.common.errors import KosumiError
from go_engine.common.progress import ProgressTracker
from go_engine.model_io.model_file import Model
from kosumi.bench.replay import play_games
from kosumi.bench.training import ResourceUsage
from kosumi.config.schema import Config
from kosumi.run.directory import RunDirectory
from learner.checkpoint import Checkpoint, TrainState
from replay.record import GameRecord
from replay.shards import SHARD_BYTES, GameTotals, ShardWriter, get_shard_name

_POLL_SECONDS = 0.1
_SECONDS_PER_PROMOTION = 60
_STEPS_PER_PROMOTION = 1000
_METRICS_ENTRY_COUNT = 5000  # several months of training


def benchmark_resume(
    config: Config,
    model: Model,
    promotion_count: int,
    shard_count: int,
    track_progress: ProgressTracker,
) -> dict[str, Any]:
    """Build a run with the given numbers of models and full shards, and time its resumption.

    The files are hard links to one model and one shard, so they are read from the page cache.
    """
    games = play_games(model, track_progress)
    with tempfile.TemporaryDirectory() as directory_name:
        run = RunDirectory(Path(directory_name))
        run.create(config, model)
        totals = _create_shards(run, games, shard_count)
        _create_history(run, promotion_count, totals)
        step_count = _STEPS_PER_PROMOTION * promotion_count
        # With a backlog, the first step does not wait for self-play.
        positions_used = max(0, totals.position_count - config.farm.backlog_positions)
        run.save_checkpoint(Checkpoint(TrainState(step_count, 0, positions_used), b""))
        seconds, cpu_seconds = _measure_first_step(run, step_count)
    return {
        "promotions": promotion_count,
        "shards": shard_count,
        "window_positions": config.replay.get_window_size(totals.position_count),
        "seconds_to_first_step": seconds,
        "cpu_seconds": cpu_seconds,
    }


def _create_shards(run: RunDirectory, games: list[GameRecord], shard_count: int) -> GameTotals:
    game_count = SHARD_BYTES * len(games) // sum(len(game.to_bytes()) for game in games)
    copies = zip(range(game_count), itertools.cycle(games))
    records = [dataclasses.replace(game, serial=serial) for serial, game in copies]
    writer = ShardWriter(run.games_directory)
    writer.append(records)
    first_path = run.games_directory / get_shard_name(GameTotals())
    for index in range(1, shard_count):
        start = GameTotals(*(index * count for count in writer.totals))
        (run.games_directory / get_shard_name(start)).hardlink_to(first_path)
    return GameTotals(*(shard_count * count for count in writer.totals))


def _create_history(run: RunDirectory, promotion_count: int, totals: GameTotals) -> None:
    """Write the models, their matches and the metrics."""
    matches = []
    for number in range(1, promotion_count + 1):
        run.get_model_path(number).hardlink_to(run.get_model_path(0))
        seconds = _SECONDS_PER_PROMOTION * number
        step_count = _STEPS_PER_PROMOTION * number
        opponents = [number - 1] if number % 8 else [number - 1, number - 8]
        for opponent in opponents:
            matches.append(MatchRecord(seconds, step_count, number, opponent, MatchScore(25, 23)))
    run.matches.extend(match.to_entry() for match in matches)
    last_entry = {
        "seconds": matches[-1].seconds,
        "steps": matches[-1].step_count,
        "positions": totals.position_count,
        "promotions": promotion_count,
    }
    run.metrics.extend([last_entry] * _METRICS_ENTRY_COUNT)


def _measure_first_step(run: RunDirectory, step_count: int) -> tuple[float, float]:
    """Return the wall time and all processes' CPU time until `status.json` passes `step_count`."""
    command = [sys.executable, "-m", "kosumi", "train", "--run", str(run.path)]
    start_time = time.monotonic()
    with subprocess.Popen(command, stdout=sys.stderr) as driver:
        try:
            while run.load_status().get("steps", 0) <= step_count:
                if driver.poll() is not None:
                    raise KosumiError(f"kosumi train exited with status {driver.returncode}")
                time.sleep(_POLL_SECONDS)
            seconds = time.monotonic() - start_time
            usage = ResourceUsage()
            usage.sample_process_tree(psutil.Process(driver.pid))
            return seconds, sum(usage.cpu_seconds_by_pid.values())
        finally:
            driver.terminate()
