"""Benchmarks of the engine as players use it: its speed, its clock and its judgement."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kosumi.cli.commands.bench.options import (
    BoardSize,
    FirstSeed,
    GameCount,
    GnuGoLevel,
    Seconds,
    ThreadCount,
)
from kosumi.cli.options import AsJson, ModelPath, Visits
from kosumi.cli.views.bench import print_metrics, print_suite

app = typer.Typer()


@app.command("gtp")
def run_gtp_benchmark(
    board_size: BoardSize = 9,
    model_path: ModelPath = None,
    seconds: Seconds = 10,
    as_json: AsJson = False,
) -> None:
    """Measure `kosumi gtp`: start-up, analysis speed and memory."""
    from kosumi.bench.gtp import benchmark_gtp
    from kosumi.model_loading import find_model

    print_metrics(benchmark_gtp(find_model(model_path), board_size, seconds), as_json)


@app.command("analysis")
def run_analysis_benchmark(
    board_size: BoardSize = 19,
    model_path: ModelPath = None,
    visits: Visits = 100,
    thread_count: ThreadCount = 2,
    seconds: Seconds = 5,
    as_json: AsJson = False,
) -> None:
    """Time `kosumi analysis` on every turn of a game, and compare it with self-play."""
    from kosumi.bench.analysis import benchmark_analysis
    from kosumi.model_loading import load_model

    model = load_model(model_path).with_size(board_size)
    print_metrics(benchmark_analysis(model, visits, thread_count, seconds), as_json)


@app.command("clock")
def run_clock_benchmark(
    board_size: BoardSize = 9,
    model_path: ModelPath = None,
    game_count: Annotated[int, Option("--games", min=1, max=1000, help="Number of games.")] = 20,
    seconds: Annotated[
        float,
        Option("--seconds", min=0.1, max=3600, help="Time per game, or per move with --byoyomi."),
    ] = 10,
    use_byoyomi: Annotated[
        bool, Option("--byoyomi", help="Apply --seconds to each move instead of each game.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Count losses on time while another process occupies one core."""
    from kosumi.bench.clock import TimeLimit, benchmark_clock
    from kosumi.cli.views.progress import track_progress
    from kosumi.model_loading import find_model

    time_limit = TimeLimit(seconds, is_per_move=use_byoyomi)
    metrics = benchmark_clock(
        find_model(model_path), board_size, game_count, time_limit, track_progress
    )
    print_metrics(metrics, as_json)


@app.command("ladders")
def run_ladder_benchmark(
    model_path: ModelPath = None,
    visits: Visits = 400,
    count: Annotated[
        int, Option("--count", min=1, max=10_000, help="Number of positions of each kind.")
    ] = 100,
    seed: Annotated[int, Option("--seed", min=0, help="Seed of the positions and the search.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Count the lost ladders that a model extends, and the working ones that it escapes.

    Requires GNU Go, which labels the generated 13x13 and 19x19 positions.
    """
    from kosumi.bench.ladders import benchmark_ladders
    from kosumi.cli.views.progress import track_progress
    from kosumi.model_loading import load_model

    metrics = benchmark_ladders(load_model(model_path), visits, count, seed, track_progress)
    print_metrics(metrics, as_json)


@app.command("levels")
def run_level_benchmark(
    board_size: BoardSize = 9,
    model_path: ModelPath = None,
    game_count: Annotated[
        int,
        Option("--games", min=0, max=20_000, help="Games between adjacent levels. 0 skips them."),
    ] = 200,
    gnugo_game_count: Annotated[
        int,
        Option("--gnugo-games", min=0, max=20_000, help="Games per level against GNU Go, or 0."),
    ] = 20,
    seed: Annotated[int, Option("--seed", min=0, max=10**9, help="Seed of the games.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Play each level against the one below, and find the first level that beats GNU Go."""
    from kosumi.bench.levels import benchmark_levels
    from kosumi.cli.views.progress import track_progress
    from kosumi.model_loading import load_model

    matches = benchmark_levels(
        load_model(model_path), board_size, game_count, gnugo_game_count, seed, track_progress
    )
    print_suite(matches, as_json)


@app.command("scoring")
def run_scoring_benchmark(
    cache_directory: Annotated[
        Path, Option("--cache", metavar="DIR", file_okay=False, help="Stores GNU Go's games.")
    ],
    game_count: GameCount = 200,
    first_seed: FirstSeed = 1,
    gnugo_level: GnuGoLevel = 0,
    as_json: AsJson = False,
) -> None:
    """Compare `final_score` with GNU Go's on its own games, half of them on 19x19."""
    from kosumi.bench.scoring import benchmark_scoring
    from kosumi.cli.views.progress import track_progress

    seeds = range(first_seed, first_seed + game_count)
    print_metrics(benchmark_scoring(seeds, gnugo_level, cache_directory, track_progress), as_json)


@app.command("passing")
def run_passing_benchmark(
    model_path: ModelPath = None,
    board_size: BoardSize = 9,
    visits: Visits = 100,
    game_count: GameCount = 100,
    first_seed: FirstSeed = 1,
    gnugo_level: GnuGoLevel = 0,
    as_json: AsJson = False,
) -> None:
    """Play GNU Go under Japanese rules, and find the games in which the ending lost points."""
    from kosumi.bench.passing import benchmark_passing
    from kosumi.cli.views.progress import track_progress
    from kosumi.model_loading import find_model

    seeds = range(first_seed, first_seed + game_count)
    model_path = find_model(model_path)
    metrics = benchmark_passing(model_path, board_size, visits, seeds, gnugo_level, track_progress)
    print_metrics(metrics, as_json)
