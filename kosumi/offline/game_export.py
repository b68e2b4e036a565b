"""Export of a run's self-play games, as SGF files or as arrays of training positions."""

import itertools
import math
import shutil
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from go_engine.common.arrays import Array
from go_engine.common.errors import KosumiError
from go_engine.common.files import prepare_new_file
from go_engine.common.progress import ProgressTracker
from kosumi.offline.npz_writer import write_npz
from kosumi.run.directory import RunDirectory
from replay.positions import PositionDataset, index_positions
from replay.shards import list_shards, read_games, read_totals

_BATCH_SIZE = 1024


class ExportResult(NamedTuple):
    exported_count: int
    total_count: int  # includes games that retention has deleted
    datasets: dict[Path, PositionDataset]  # the contents of each npz file


def export_sgf_files(
    run: RunDirectory,
    output_directory: Path,
    max_game_count: int | None,
    track_progress: ProgressTracker,
) -> ExportResult:
    """Write one SGF file for each of the newest `max_game_count` games, or for all if None.

    Games that a live run stores during the export are excluded.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    total_count = read_totals(run.games_directory).game_count
    first_index = _get_first_index(total_count, max_game_count)
    indexed_games = itertools.takewhile(
        lambda indexed_game: indexed_game[0] < total_count,
        read_games(run.games_directory, first_index),
    )
    exported_count = 0
    for index, record in track_progress(indexed_games, "Exporting", total_count - first_index):
        # The stream ID prevents games of different runs from overwriting each other.
        path = output_directory / f"{index + 1:09}-{record.stream[:8]}.sgf"
        path.write_bytes(record.to_sgf(f"Self-play game {index + 1}"))
        exported_count += 1
    return ExportResult(exported_count, total_count, {})


def export_npz_files(
    run: RunDirectory,
    output_path: Path,
    max_game_count: int | None,
    thread_count: int,
    track_progress: ProgressTracker,
) -> ExportResult:
    """Write the training positions of the newest `max_game_count` games, or of all if None.

    The largest board size goes to `output_path`, and each other size to a file beside it.

    Raises:
        KosumiError: if there are no games, a file exists, or the disk has too little space.
    """
    prepare_new_file(output_path)
    total_count = read_totals(run.games_directory).game_count
    first_index = _get_first_index(total_count, max_game_count)
    shards = list_shards(run.games_directory, first_index)
    config = run.load_config()
    datasets_by_size = index_positions(
        track_progress(shards, "Indexing shards", len(shards)),
        range(first_index, total_count),
        config.model.network.plane_count,
        config.replay,
    )
    if not datasets_by_size:
        raise KosumiError(f"{run.path} has no games to export")
    largest, *others = datasets_by_size.values()
    datasets = {output_path: largest}
    for dataset in others:
        path = output_path.with_stem(
            f"{output_path.stem}-{dataset.board_size}x{dataset.board_size}"
        )
        prepare_new_file(path)
        datasets[path] = dataset
    _check_free_space(output_path.parent, sum(map(_count_bytes, datasets.values())))
    for path, dataset in datasets.items():
        _write_dataset(dataset, path, thread_count, track_progress)
    exported_count = sum(dataset.game_count for dataset in datasets.values())
    return ExportResult(exported_count, total_count, datasets)


def _get_first_index(total_count: int, max_game_count: int | None) -> int:
    return 0 if max_game_count is None else max(0, total_count - max_game_count)


def _count_bytes(dataset: PositionDataset) -> int:
    """Return the peak disk usage of an export, in which all arrays but the first exist twice."""
    first_bytes, *other_bytes = (array.nbytes for array in dataset[:1].values())
    return len(dataset) * (first_bytes + 2 * sum(other_bytes))


def _check_free_space(directory: Path, byte_count: int) -> None:
    if byte_count > (free_bytes := shutil.disk_usage(directory).free):
        raise KosumiError(
            f"the export needs {byte_count:,} bytes, but {directory} has {free_bytes:,} free: "
            "export fewer games with --last, or read them in place with kosumi.api.load_dataset"
        )


def _write_dataset(
    dataset: PositionDataset, path: Path, thread_count: int, track_progress: ProgressTracker
) -> None:
    batch_count = math.ceil(len(dataset) / _BATCH_SIZE)
    title = f"Writing batches to {path.name}"
    batches = track_progress(_decode_batches(dataset, thread_count), title, batch_count)
    write_npz(path, dataset[:0], batches, len(dataset))


def _decode_batches(dataset: PositionDataset, thread_count: int) -> Iterator[dict[str, Array]]:
    """Yield the batches in order, decoding up to `thread_count` of them ahead."""
    # The `buffersize` of `Executor.map` does this, but not on the Python 3.12 of GPU images.
    futures: deque[Future[dict[str, Array]]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for start in range(0, len(dataset), _BATCH_SIZE):
            futures.append(executor.submit(dataset.__getitem__, slice(start, start + _BATCH_SIZE)))
            if len(futures) > thread_count:
                yield futures.popleft().result()
        for future in futures:
            yield future.result()
