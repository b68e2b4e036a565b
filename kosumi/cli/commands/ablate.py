"""The `kosumi ablate` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from kosumi.cli.options import AsJson, Assignments, RunPath, StepCount, TrainingGameCount, Visits


def run_ablation(
    run_directory: RunPath,
    output_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="Output directory. Default: ablation/ in the run."),
    ] = None,
    variants: Annotated[
        list[str] | None,
        Option(
            "--variant",
            metavar="NAME",
            help="Variant to compare with the baseline: separate, plain, inception, transformer, "
            "10-blocks, 20-blocks or 40-blocks. Repeatable. Default: all.",
        ),
    ] = None,
    assignments: Assignments = None,
    step_count: StepCount = 1000,
    training_game_count: TrainingGameCount = 20_000,
    games_per_pair: Annotated[
        int, Option("--games", min=2, max=20_000, help="Games per pair of variants.")
    ] = 40,
    visits: Visits = 16,
    job_count: Annotated[
        int | None, Option("--jobs", min=1, help="Number of CPU cores for the matches.")
    ] = None,
    seed: Annotated[
        int, Option("--seed", min=0, help="Seed for the weights, samples and openings.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Compare variants of a 5x16 network, trained on a run's games."""
    from kosumi.config.loading import parse_assignments
    from kosumi.run.directory import RunDirectory

    run = RunDirectory.open_existing(run_directory)
    output_directory = output_directory or run.path / "ablation"
    overrides = parse_assignments(assignments or [])

    # These import torch, so invalid arguments are rejected first.
    from kosumi.cli.views.ablation import format_ablation_json, print_ablation
    from kosumi.cli.views.progress import track_progress
    from kosumi.offline.ablation import VARIANTS, Ablation
    from kosumi.offline.ablation_log import AblationConfig

    config = AblationConfig(
        overrides, step_count, training_game_count, games_per_pair, visits, seed
    )
    ablation = Ablation(run, output_directory, config, variants or list(VARIANTS), track_progress)
    results = ablation.compare_variants(job_count)
    if as_json:
        print(format_ablation_json(results))
    else:
        print_ablation(results)
        print(f"The models and results are in {output_directory}")
