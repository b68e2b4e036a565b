"""Benchmarks of whole training runs: their speed on Ray, and the strength that they reach."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kosumi.cli.commands.bench.options import BoardSize, GameCount, create_config_and_model
from kosumi.cli.options import PLAYER_HELP, AsJson, RunPath, Visits
from kosumi.cli.views.bench import describe_curve_point, print_metrics, print_suite

app = typer.Typer()


@app.command("train", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run_training_benchmark(
    context: typer.Context, run_path: RunPath, as_json: AsJson = False
) -> None:
    """Run `kosumi train` with any of its options, and measure all its processes."""
    from kosumi.bench.training import benchmark_training

    print_metrics(benchmark_training(run_path, context.args), as_json)


@app.command("curve")
def run_curve_benchmark(
    opponent: Annotated[str, Argument(metavar="OPPONENT", help=PLAYER_HELP)],
    run_path: RunPath,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="Receives results.jsonl and curve.svg.")
    ],
    hours: Annotated[
        list[float] | None,
        Option(
            "--hours",
            min=0,
            help="Training time of one point. Repeatable. Default: the end, halved five times.",
        ),
    ] = None,
    board_sizes: Annotated[
        list[int] | None,
        Option("--size", min=5, max=19, help="Board size. Repeatable. Default: the run's."),
    ] = None,
    game_count: GameCount = 100,
    visits: Visits = 400,
    seed: Annotated[int, Option("--seed", min=0, help="Seed of the games.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Chart a run's win rate against OPPONENT by training time. The same command resumes."""
    from kosumi.bench.strength_curve import CurveConfig, StrengthCurve, select_models
    from kosumi.cli.views.progress import track_progress
    from kosumi.run.directory import RunDirectory

    run = RunDirectory.open_existing(run_path)
    curve = StrengthCurve(run, CurveConfig(opponent, visits, game_count, seed), output_directory)
    board_sizes = sorted(set(board_sizes or [run.load_config().model.size]))
    points = curve.measure_points(select_models(run, hours or []), board_sizes, track_progress)
    print_suite(map(describe_curve_point, points), as_json)


@app.command("farm")
def run_farm_benchmark(
    board_size: BoardSize = 19,
    worker_count: Annotated[
        int, Option("--workers", min=1, max=1024, help="Simulated workers, each a process.")
    ] = 16,
    rate: Annotated[
        float, Option("--rate", min=1, max=1e6, help="Positions per second from each worker.")
    ] = 12_000,
    checkpoint_megabytes: Annotated[
        int, Option("--checkpoint-megabytes", min=0, max=4000, help="Size of a checkpoint.")
    ] = 20,
    seconds: Annotated[
        int, Option("--seconds", min=1, max=3600, help="Duration of the measurement.")
    ] = 20,
    as_json: AsJson = False,
) -> None:
    """Measure the driver and the replay actor on Ray, with simulated self-play and training."""
    from kosumi.cli.views.progress import track_progress
    from kosumi.farm.launcher import start_local_ray

    with start_local_ray():
        # This imports Ray, which must follow the launcher.
        from kosumi.farm.benchmark.measurement import FarmLoad, benchmark_farm

        load = FarmLoad(board_size, worker_count, rate, 10**6 * checkpoint_megabytes, seconds)
        metrics = benchmark_farm(load, track_progress)
    print_metrics(metrics, as_json)


@app.command("resume")
def run_resume_benchmark(
    promotion_count: Annotated[
        int, Option("--promotions", min=1, max=60_000, help="Number of stored models.")
    ] = 20_000,
    shard_count: Annotated[
        int, Option("--shards", min=1, max=60_000, help="Number of stored shards.")
    ] = 5000,
    as_json: AsJson = False,
) -> None:
    """Time the resumption of a long fast9 run, with a full replay window and without growth."""
    from kosumi.bench.resume import benchmark_resume
    from kosumi.cli.views.progress import track_progress

    config, model = create_config_and_model("fast9", None, None, None, ["growth=[]"])
    metrics = benchmark_resume(config, model, promotion_count, shard_count, track_progress)
    print_metrics(metrics, as_json)
