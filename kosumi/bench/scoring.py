"""Compares `final_score` with GNU Go's, on games that GNU Go played against itself."""

import time
from pathlib import Path
from typing import Any

from go_engine.common.progress import ProgressTracker
from go_engine.gtp.client import GtpClient
from kosumi.bench.finished_games import RULES, load_or_play_game, parse_margin
from kosumi.bench.gtp import build_gtp_command
from kosumi.model_loading import BUNDLED_MODEL


def benchmark_scoring(
    seeds: range,
    gnugo_level: int,
    cache_directory: Path,
    track_progress: ProgressTracker,
) -> dict[str, Any]:
    """Score the game of each of `seeds` with `kosumi gtp`, and list the seeds that disagree."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    margins: dict[str, dict[int, tuple[float, float]]] = {rules: {} for rules in RULES}
    max_seconds = 0.0
    with GtpClient(build_gtp_command(BUNDLED_MODEL)) as kosumi:
        kosumi.send_command("time_settings 60 0 0")  # compiles the kernels
        for seed in track_progress(seeds, "Scoring", len(seeds)):
            game = load_or_play_game(seed, gnugo_level, cache_directory)
            for command in game.commands:
                kosumi.send_command(command)
            for rules in RULES:
                kosumi.send_command(f"kgs-rules {rules}")
                start_time = time.perf_counter()
                margin = parse_margin(kosumi.send_command("final_score"))
                max_seconds = max(max_seconds, time.perf_counter() - start_time)
                margins[rules][seed] = margin, parse_margin(game.results[rules])
    metrics: dict[str, Any] = {"games": len(seeds), "max_seconds": max_seconds}
    for rules, pairs in margins.items():
        errors = [seed for seed, (ours, theirs) in pairs.items() if abs(ours - theirs) > 1]
        metrics[f"{rules}_within_one_point"] = len(seeds) - len(errors)
        metrics[f"{rules}_seeds_with_other_score"] = errors
        metrics[f"{rules}_seeds_with_other_winner"] = [
            seed for seed, (ours, theirs) in pairs.items() if ours * theirs < 0
        ]
    return metrics
