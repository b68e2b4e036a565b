"""The `kosumi distill` command."""

from pathlib import Path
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


def distill_model(
    teacher_path: ModelArgument,
    output_path: OutputFile,
    run_directory: GamesRunPath = None,
    preset: Annotated[
        str | None,
        Option(
            "--preset",
            metavar="NAME",
            help="Preset whose architecture the student gets. Default: the teacher's architecture.",
        ),
    ] = None,
    student_path: Annotated[
        Path | None,
        Option("--student", metavar="MODEL", help="Initial student. Default: random weights."),
    ] = None,
    assignments: Assignments = None,
    step_count: StepCount = 3000,
    game_count: TrainingGameCount = 20_000,
    seed: Seed = None,
) -> None:
    """Train a smaller or larger student to match the outputs of MODEL."""
    from go_engine.common.files import prepare_new_file
    from kosumi.config.loading import parse_assignments, read_preset
    from kosumi.config.schema import Config
    from kosumi.model_loading import load_model

    if preset is not None and student_path is not None:
        raise KosumiError("--preset and --student are mutually exclusive")
    overrides = parse_assignments(assignments or [])
    if preset is not None:
        overrides = Config().with_overrides(read_preset(preset)).get_network_settings() | overrides
    prepare_new_file(output_path)

    # These import torch, so invalid arguments are rejected first.
    from kosumi.cli.views.progress import track_progress
    from kosumi.cli.views.training_result import format_training_result
    from kosumi.offline.compression import ModelCompressor

    compressor = ModelCompressor(
        teacher_path,
        run_directory,
        game_count=game_count,
        step_count=step_count,
        seed=resolve_seed(seed),
        track_progress=track_progress,
    )
    student = None if student_path is None else load_model(student_path)
    result = compressor.distill(overrides, student)
    result.model.save(output_path)
    print(f"Wrote {output_path}: {format_training_result(result)}")
