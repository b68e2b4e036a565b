"""The `kosumi games` command."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from kosumi.cli.options import RunPath, SearchThreads, resolve_thread_count


def export_games(
    run_directory: RunPath,
    output_path: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="PATH",
            help="Output directory for sgf, or file for npz. "
            "Default: sgf/ or positions.npz in the run.",
        ),
    ] = None,
    max_game_count: Annotated[
        int, Option("--last", min=0, help="Number of newest games to export. 0 exports all.")
    ] = 1000,
    output_format: Annotated[
        Literal["sgf", "npz"],
        Option(
            "--format",
            help="sgf is one file per game; npz is one file of training positions per board size.",
        ),
    ] = "sgf",
    thread_count: SearchThreads = None,
) -> None:
    """Export self-play games as SGF, or their training positions as NumPy arrays."""
    from kosumi.cli.views.progress import track_progress
    from kosumi.monitoring.damage import find_game_damage
    from kosumi.offline.game_export import export_npz_files, export_sgf_files
    from kosumi.run.directory import RunDirectory

    run = RunDirectory.open_existing(run_directory)
    if output_format == "sgf":
        output_path = output_path or run.path / "sgf"
        result = export_sgf_files(run, output_path, max_game_count or None, track_progress)
    else:
        output_path = output_path or run.path / "positions.npz"
        thread_count = resolve_thread_count(thread_count)
        result = export_npz_files(
            run, output_path, max_game_count or None, thread_count, track_progress
        )
    exported_count, total_count, datasets = result
    for description in find_game_damage(run, total_count - (max_game_count or total_count)):
        print(f"kosumi: warning: {description}", file=sys.stderr)
    destination = f"{len(datasets)} files" if len(datasets) > 1 else output_path
    hint = "; --last 0 exports all" if 0 < max_game_count < total_count else ""
    print(f"Wrote {exported_count:,} of {total_count:,} games to {destination}{hint}")
    for path, dataset in datasets.items():
        size = dataset.board_size
        print(f"{path}: {len(dataset):,} positions of {dataset.game_count:,} {size}x{size} games")
