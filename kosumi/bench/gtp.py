"""Benchmark of a GTP engine's start-up time, analysis speed and memory, measured by a client."""

import re
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from go_engine.gtp.client import GtpClient
from kosumi.model_loading import load_model
from selfplay.settings import SelfPlaySettings
from selfplay.worker import SelfPlayWorker

# Speed is measured over this initial period only, because search stops once the tree is full.
_MAX_THROUGHPUT_SECONDS = 5
_ANALYZE_COMMAND = "lz-analyze 50"  # one report every 50 centiseconds


class _AnalysisMetrics(NamedTuple):
    visits_per_second: float
    megabytes_by_minute: list[int]  # resident memory at the last report of each minute


def build_gtp_command(model_path: Path, *options: str) -> list[str]:
    """Return the argument list that runs `kosumi gtp` with this Python interpreter."""
    return [sys.executable, "-m", "kosumi", "gtp", "--model", str(model_path), *options]


def benchmark_gtp(model_path: Path, board_size: int, seconds: float) -> dict[str, Any]:
    """Start `kosumi gtp`, analyze for `seconds`, and compare its speed with that of self-play."""
    selfplay_throughput = _measure_selfplay_throughput(model_path, board_size, seconds)
    command = build_gtp_command(model_path)
    # A first process fills Numba's cache, so that the start-up time excludes compilation.
    with GtpClient(command) as client:
        client.send_command(f"boardsize {board_size}")
        _measure_analysis(client, seconds=0)
    start_time = time.perf_counter()
    with GtpClient(command) as client:
        client.send_command("name")
        seconds_to_first_reply = time.perf_counter() - start_time
        client.send_command(f"boardsize {board_size}")
        client.send_command("genmove b")
        seconds_to_first_move = time.perf_counter() - start_time
        # Analyze a position outside the tree of that move, so that no visits are reused.
        for gtp_command in ("clear_board", "play b A1", "play w A2"):
            client.send_command(gtp_command)
        analysis = _measure_analysis(client, seconds)
    return {
        "seconds_to_first_reply": seconds_to_first_reply,
        "seconds_to_first_move": seconds_to_first_move,
        "visits_per_second": analysis.visits_per_second,
        "megabytes_by_minute": analysis.megabytes_by_minute,
        "selfplay_evaluations_per_second": selfplay_throughput,
        "share_of_selfplay": analysis.visits_per_second / selfplay_throughput,
    }


def measure_visit_throughput(command: list[str], board_size: int, seconds: float) -> float:
    """Return the visits per second of the GTP engine that `command` starts.

    The analyzed position is asymmetric, so that no engine gains from symmetry pruning.
    """
    with GtpClient(command) as client:
        client.send_command(f"boardsize {board_size}")
        # Warm up both the search and the code that advances the tree by a move.
        for move in ("b A1", "w A2"):
            client.send_command(f"play {move}")
            _measure_analysis(client, seconds=0)
        client.send_command("clear_board")
        for move in ("b D4", "w C6", "b F3", "w E7"):
            client.send_command(f"play {move}")
        return _measure_analysis(client, seconds).visits_per_second


def _measure_selfplay_throughput(model_path: Path, board_size: int, seconds: float) -> float:
    worker = SelfPlayWorker(
        load_model(model_path),
        0,
        SelfPlaySettings(),
        np.random.SeedSequence(0),
        main_board_size=board_size,
    )
    output = worker.play(min(seconds, _MAX_THROUGHPUT_SECONDS))
    return output.evaluation_count / output.seconds


def _measure_analysis(client: GtpClient, seconds: float) -> _AnalysisMetrics:
    """Analyze the current position until the first report after `seconds`."""
    process = psutil.Process(client.pid)
    visits_per_second = 0.0
    megabytes_by_minute = {}
    with client.stream_command(_ANALYZE_COMMAND) as reports:
        start_time = time.perf_counter()
        for report in reports:
            visit_count = sum(map(int, re.findall(r"visits (\d+)", report)))
            elapsed_seconds = time.perf_counter() - start_time
            if elapsed_seconds < _MAX_THROUGHPUT_SECONDS or not visits_per_second:
                visits_per_second = visit_count / elapsed_seconds
            megabytes_by_minute[int(elapsed_seconds // 60)] = process.memory_info().rss // 10**6
            if elapsed_seconds > seconds:
                break
    return _AnalysisMetrics(visits_per_second, list(megabytes_by_minute.values()))
