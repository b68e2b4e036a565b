"""Finds the corrupt files of a run, without changing any."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from go_engine.common.errors import KosumiError, format_error
from go_engine.common.progress import ProgressTracker
from go_engine.model_io.model_file import Model
from kosumi.run.directory import RunDirectory
from learner.checkpoint import Checkpoint
from replay.shards import check_shard, list_shards

_RECENT_SHARD_COUNT = 32  # 512 MiB

type _FileCheck = tuple[Path, Callable[[Path], object]]  # a file, and a function that reads it


def find_recent_damage(run: RunDirectory) -> list[str]:
    """Check the JSON files, the best model, the last checkpoint and the newest shards."""
    checks = [
        *_list_checks(Model.load, run.list_model_paths()[-1:]),
        *_list_checks(Checkpoint.load, run.list_checkpoint_paths()[-1:]),
        *_list_shard_checks(run)[-_RECENT_SHARD_COUNT:],
    ]
    return run.find_corrupt_records() + _run_checks(checks)


def find_all_damage(run: RunDirectory, track_progress: ProgressTracker) -> list[str]:
    """Check every file, which can take minutes."""
    checks = [
        *_list_checks(Model.load, run.list_model_paths()),
        *_list_checks(Checkpoint.load, run.list_checkpoint_paths()),
        *_list_shard_checks(run),
    ]
    return run.find_corrupt_records() + _run_checks(track_progress(checks, "Checking", len(checks)))


def find_game_damage(run: RunDirectory, first_index: int) -> list[str]:
    """Check the shards with the games from `first_index` on."""
    return _run_checks(_list_shard_checks(run, first_index))


def _list_checks(load: Callable[[Path], object], paths: Sequence[Path]) -> list[_FileCheck]:
    return [(path, load) for path in paths]


def _list_shard_checks(run: RunDirectory, first_index: int = 0) -> list[_FileCheck]:
    shards = list_shards(run.games_directory, first_index)
    checks = _list_checks(check_shard, [shard.path for shard in shards])
    if shards and run.is_live():
        checks[-1] = shards[-1].path, functools.partial(check_shard, is_growing=True)
    return checks


def _run_checks(checks: Iterable[_FileCheck]) -> list[str]:
    problems = []
    for path, check in checks:
        try:
            check(path)
        except (KosumiError, OSError) as error:
            if path.exists():  # retention may just have deleted it
                problems.append(format_error(error))
    return problems
