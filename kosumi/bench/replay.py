"""Benchmark of the replay buffer: memory and disk use, speed, and policy quantization error."""

import dataclasses
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from go_engine.common.arrays import Array
from go_engine.common.progress import ProgressTracker
from go_engine.inference.factory import load_backend
from go_engine.model_io.model_file import Model
from go_engine.network.spec import ModelSpec
from go_engine.rules.game import Game
from go_engine.search import root
from go_engine.search.searcher import Searcher
from kosumi.bench.timing import measure_throughput
from replay.buffer import ReplayBuffer
from replay.encoding import SYMBOL_PROBABILITIES, get_row_bytes, get_symbol, pack_policy
from replay.record import GameRecord
from replay.settings import ReplaySettings
from selfplay.settings import SelfPlaySettings
from selfplay.worker import SelfPlayWorker

_SELFPLAY_GAME_COUNT = 8
_GAMES_PER_BATCH = 32
_SAMPLE_BATCH_SIZE = 2048
_SAMPLING_SECONDS = 3


def benchmark_replay(
    model: Model,
    board_size: int,
    position_count: int,
    track_progress: ProgressTracker,
    parent_directory: Path | None = None,
) -> dict[str, Any]:
    """Fill a buffer with `position_count` positions, sample from it, and reopen it.

    The positions are copies of a few self-play games of `model`. The shards are written to a
    temporary directory inside `parent_directory`.
    """
    model = model.with_size(board_size)
    games = play_games(model, track_progress)
    mean_kl_divergence = _measure_quantization_error(model)
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory_name:
        directory = Path(directory_name)
        buffer = _open_buffer(directory, model.spec, position_count)
        # Warm up, so that the measured time and memory exclude compilation.
        buffer.add_games([games[0].to_bytes()])
        buffer.sample(1).decode()
        initial_memory_bytes = psutil.Process().memory_info().rss
        batches = _generate_game_batches(games, position_count, track_progress)
        stored_count, insertion_seconds = _insert_batches(buffer, batches)
        memory_bytes = psutil.Process().memory_info().rss - initial_memory_bytes
        disk_bytes = sum(path.stat().st_size for path in directory.iterdir())
        samples_per_second = _measure_sampling_throughput(buffer)
        buffer.close()
        del buffer  # frees its memory before a second buffer is opened
        seconds_to_resume = _measure_resume_seconds(directory, model.spec, position_count)
    return {
        "positions": stored_count,
        "mean_kl_divergence": mean_kl_divergence,
        "memory_bytes_per_position": memory_bytes / position_count,
        "disk_bytes_per_position": disk_bytes / stored_count,
        "positions_taken_in_per_second": stored_count / insertion_seconds,
        "samples_per_second": samples_per_second,
        "seconds_to_resume": seconds_to_resume,
    }


def play_games(model: Model, track_progress: ProgressTracker) -> list[GameRecord]:
    """Return at least `_SELFPLAY_GAME_COUNT` self-play games."""
    game_count = _SELFPLAY_GAME_COUNT
    settings = SelfPlaySettings(cpu_games=game_count, gpu_games=game_count)
    worker = SelfPlayWorker(model, settings.quick_from_model, settings, np.random.SeedSequence(0))
    encoded_games: list[bytes] = []
    for game_index in track_progress(range(game_count), "Playing", game_count):
        while len(encoded_games) <= game_index:
            encoded_games += worker.play(1).games
    return [GameRecord.from_bytes(encoded_game) for encoded_game in encoded_games]


def _measure_quantization_error(model: Model) -> float:
    """Return the mean of KL(policy target || stored policy target) over the moves of one game."""
    board_size = model.spec.size
    area = board_size * board_size
    searcher = Searcher(
        load_backend(model), model.spec, SelfPlaySettings().search, board_size=board_size
    )
    game = Game(board_size, model.spec.komi)
    target = np.empty(area + 1, np.float32)
    divergences = []
    while not game.is_over and len(game.moves) < 2 * area:
        move = searcher.select_moves({0: game})[0]
        root.fill_policy_target(searcher.get_tree(0), searcher.params.search, target)
        support = target > 0
        exact = target[support].astype(float)
        quantized = _quantize_policy(target, board_size)[support]
        divergences.append(np.sum(exact * np.log(exact / quantized)))
        game.play(move)
    return float(np.mean(divergences))


def _quantize_policy(policy: Array, board_size: int) -> Array:
    """Return `policy`, of shape (area + 1,), after a round trip through the stored encoding."""
    row = np.zeros(get_row_bytes(board_size), np.uint8)
    pack_policy(policy, row)
    decoded = SYMBOL_PROBABILITIES[[get_symbol(row, move) for move in range(len(policy))]]
    return decoded / decoded.sum()


def _open_buffer(directory: Path, spec: ModelSpec, window_size: int) -> ReplayBuffer:
    settings = ReplaySettings(window_start=window_size, window_limit=window_size)
    return ReplayBuffer(directory, spec, settings, np.random.SeedSequence(0))


def _generate_game_batches(
    games: list[GameRecord], position_count: int, track_progress: ProgressTracker
) -> Iterator[list[bytes]]:
    """Yield batches of encoded copies of `games`, with about `position_count` positions in all."""
    positions_per_batch = _GAMES_PER_BATCH * np.mean([len(game.moves) for game in games])
    batch_count = 1 + int(position_count / positions_per_batch)
    # Each copy needs its own serial, or the buffer would drop it as a duplicate.
    copies = (
        dataclasses.replace(game, stream="copies", serial=serial).to_bytes()
        for serial, game in enumerate(itertools.cycle(games))
    )
    for _ in track_progress(range(batch_count), "Storing", batch_count):
        yield list(itertools.islice(copies, _GAMES_PER_BATCH))


def _insert_batches(buffer: ReplayBuffer, batches: Iterable[list[bytes]]) -> tuple[int, float]:
    """Return the buffer's final position count, and the seconds spent in `add_games`."""
    stored_count = 0
    insertion_seconds = 0.0
    for batch in batches:
        start_time = time.perf_counter()
        stored_count = buffer.add_games(batch).position_count
        insertion_seconds += time.perf_counter() - start_time
    return stored_count, insertion_seconds


def _measure_sampling_throughput(buffer: ReplayBuffer) -> float:
    return measure_throughput(
        lambda: buffer.sample(_SAMPLE_BATCH_SIZE).decode().batch_size, _SAMPLING_SECONDS
    )


def _measure_resume_seconds(directory: Path, spec: ModelSpec, window_size: int) -> float:
    """Return the time to reopen the buffer from disk, as after a reboot."""
    _evict_from_page_cache(directory)
    start_time = time.perf_counter()
    _open_buffer(directory, spec, window_size).close()
    return time.perf_counter() - start_time


def _evict_from_page_cache(directory: Path) -> None:
    if sys.platform == "linux":
        for path in directory.iterdir():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
