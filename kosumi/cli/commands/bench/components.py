"""Benchmarks of one component each, without Ray."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kosumi.cli.commands.bench.options import (
    BlockCount,
    BoardSize,
    ChannelCount,
    Preset,
    PresetBoardSize,
    Seconds,
    ThreadCount,
    create_config_and_model,
    limit_threads,
)
from kosumi.cli.options import AsJson, Assignments, Backend, ModelPath, Visits
from kosumi.cli.views.bench import print_metrics

app = typer.Typer()


@app.command("rules")
def run_rules_benchmark(
    board_size: BoardSize = 9, seconds: Seconds = 5, as_json: AsJson = False
) -> None:
    """Time random games, computing the move mask at every move."""
    from kosumi.bench.rules import benchmark_rules

    print_metrics(benchmark_rules(board_size, seconds), as_json)


@app.command("search")
def run_search_benchmark(
    board_size: BoardSize = 9, seconds: Seconds = 5, as_json: AsJson = False
) -> None:
    """Time the self-play loop without a network."""
    from kosumi.bench.search import benchmark_search

    print_metrics(benchmark_search(board_size, seconds), as_json)


@app.command("inference")
def run_inference_benchmark(
    board_size: PresetBoardSize = None,
    block_count: BlockCount = None,
    channel_count: ChannelCount = None,
    preset: Preset = "fast9",
    thread_count: ThreadCount = 1,
    seconds: Seconds = 5,
    as_json: AsJson = False,
) -> None:
    """Time each inference backend without search."""
    limit_threads(thread_count)
    _, model = create_config_and_model(preset, board_size, block_count, channel_count)
    from kosumi.bench.network import benchmark_inference

    print_metrics(benchmark_inference(model, thread_count, seconds), as_json)


@app.command("selfplay")
def run_selfplay_benchmark(
    board_size: PresetBoardSize = None,
    block_count: BlockCount = None,
    channel_count: ChannelCount = None,
    preset: Preset = "fast9",
    thread_count: ThreadCount = 1,
    backend: Backend = "auto",
    seconds: Seconds = 5,
    as_json: AsJson = False,
) -> None:
    """Time self-play, and compare it with inference alone."""
    limit_threads(thread_count)
    config, model = create_config_and_model(preset, board_size, block_count, channel_count)
    from kosumi.bench.selfplay import benchmark_selfplay

    settings = config.selfplay.model_copy(update={"backend": backend})
    print_metrics(benchmark_selfplay(model, settings, thread_count, seconds), as_json)


@app.command("step")
def run_training_step_benchmark(
    board_size: PresetBoardSize = None,
    block_count: BlockCount = None,
    channel_count: ChannelCount = None,
    preset: Preset = "fast9",
    assignments: Assignments = None,
    thread_count: ThreadCount = 1,
    seconds: Seconds = 5,
    as_json: AsJson = False,
) -> None:
    """Time a training step: forward, backward and optimizer."""
    limit_threads(thread_count)
    config, model = create_config_and_model(
        preset, board_size, block_count, channel_count, assignments or []
    )
    from kosumi.bench.network import benchmark_training_step

    print_metrics(benchmark_training_step(model, config.learner, thread_count, seconds), as_json)


@app.command("replay")
def run_replay_benchmark(
    board_size: BoardSize = 19,
    position_count: Annotated[
        int, Option("--positions", min=2000, help="Number of positions to store.")
    ] = 1_000_000,
    model_path: ModelPath = None,
    parent_directory: Annotated[
        Path | None,
        Option(
            "--folder",
            metavar="DIR",
            help="Where to write the temporary shards. Default: the system's temporary directory.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a replay buffer filled with copies of self-play games."""
    from kosumi.bench.replay import benchmark_replay
    from kosumi.cli.views.progress import track_progress
    from kosumi.model_loading import load_model

    metrics = benchmark_replay(
        load_model(model_path), board_size, position_count, track_progress, parent_directory
    )
    print_metrics(metrics, as_json)


@app.command("batch")
def run_batch_benchmark(
    board_size: BoardSize = 9,
    model_path: ModelPath = None,
    visits: Visits = 400,
    seconds: Seconds = 5,
    as_json: AsJson = False,
) -> None:
    """Time `evaluate_batch` and `search_batch`, and compare them with inference alone."""
    from kosumi.bench.analysis import benchmark_batch_calls
    from kosumi.model_loading import load_model

    model = load_model(model_path).with_size(board_size)
    print_metrics(benchmark_batch_calls(model, visits, seconds), as_json)
