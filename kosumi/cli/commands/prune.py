"""The `kosumi prune` command."""

from typing import Annotated

from typer import Option

from go_engine.common.errors import KosumiError
from kosumi.cli.options import (
    Assignments,
    GamesRunPath,
    ModelArgument,
    OutputFile,
    Seed,
    StepCount,
    TrainingGameCount,
    resolve_seed,
)


def prune_model(
    model_path: ModelArgument,
    output_path: OutputFile,
    run_directory: GamesRunPath = None,
    channel_count: Annotated[
        int | None,
        Option("--channels", min=4, help="Number of channels to keep. Multiples of 8 run fastest."),
    ] = None,
    sparsity: Annotated[
        float,
        Option(
            "--sparsity",
            help="Fraction of the weights to set to zero. The file compresses better, "
            "but inference is no faster.",
        ),
    ] = 0,
    assignments: Assignments = None,
    step_count: StepCount = 3000,
    game_count: TrainingGameCount = 20_000,
    seed: Seed = None,
) -> None:
    """Remove channels or small weights from MODEL, then fine-tune it."""
    from go_engine.common.files import prepare_new_file
    from kosumi.config.loading import parse_assignments

    if not 0 <= sparsity < 1:
        raise KosumiError(f"--sparsity must be at least 0 and less than 1, not {sparsity:g}")
    if channel_count is None and not sparsity:
        raise KosumiError("nothing to prune: pass --channels, --sparsity or both")
    overrides = parse_assignments(assignments or [])
    prepare_new_file(output_path)

    # These import torch, so invalid arguments are rejected first.
    from kosumi.cli.views.progress import track_progress
    from kosumi.cli.views.training_result import format_training_result
    from kosumi.offline.compression import ModelCompressor

    compressor = ModelCompressor(
        model_path,
        run_directory,
        game_count=game_count,
        step_count=step_count,
        seed=resolve_seed(seed),
        track_progress=track_progress,
    )
    result = compressor.prune(channel_count, sparsity, overrides)
    result.model.save(output_path)
    print(f"Wrote {output_path}: {format_training_result(result)}")
