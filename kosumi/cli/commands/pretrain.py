"""The `kosumi pretrain` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from go_engine.common.errors import KosumiError
from kosumi.cli.options import AsJson, Assignments, OutputFile, Seed, StepCount, resolve_seed


def pretrain_model(
    record_paths: Annotated[
        list[Path],
        Argument(metavar="RECORDS...", help="SGF files, directories, or zip or tar archives."),
    ],
    output_path: OutputFile,
    model_path: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Initial model. Default: random weights."),
    ] = None,
    preset: Annotated[
        str | None,
        Option(
            "--preset",
            metavar="NAME",
            help="Preset for a new model. Default: fast9, or fast19 for boards above 9x9.",
        ),
    ] = None,
    board_size: Annotated[
        int | None,
        Option("--size", min=5, max=19, help="Board size. Default: the records' most common."),
    ] = None,
    assignments: Assignments = None,
    step_count: StepCount = 3000,
    max_position_count: Annotated[
        int, Option("--max-positions", min=1, help="Number of positions after which to skip games.")
    ] = 20_000_000,
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """Train a model to predict the moves and results of game records (supervised learning)."""
    from go_engine.common.files import prepare_new_file
    from kosumi.cli.views.progress import track_progress
    from kosumi.config.loading import parse_assignments
    from kosumi.model_loading import load_model
    from kosumi.offline.record_collection import RecordCollection

    if preset is not None and model_path is not None:
        raise KosumiError("--preset and --model are mutually exclusive")
    overrides = parse_assignments(assignments or [])
    model = None if model_path is None else load_model(model_path)
    prepare_new_file(output_path)

    # These import torch, so invalid arguments are rejected first.
    from kosumi.cli.views import pretraining as view
    from kosumi.cli.views.training_result import format_training_result
    from kosumi.offline import pretraining

    pretraining.check_settings(model, preset, overrides)
    collection = RecordCollection(record_paths, max_position_count, track_progress)
    board_size = board_size or pretraining.select_board_size(collection, model)
    collection.keep_board_size(board_size)
    summary = view.format_collection(collection, board_size)
    print(summary, file=sys.stderr if as_json else sys.stdout, flush=True)
    seed = resolve_seed(seed)
    model = model or pretraining.create_initial_model(board_size, preset, overrides, seed)
    result, accuracy = pretraining.train_on_records(
        model.with_size(board_size),
        collection,
        overrides,
        step_count=step_count,
        seed=seed,
        track_progress=track_progress,
    )
    result.model.save(output_path)
    if as_json:
        print(view.format_json(collection, board_size, result.held_out_losses, accuracy))
    else:
        print(f"Wrote {output_path}: {format_training_result(result)}")
        print(view.format_accuracy(accuracy))
