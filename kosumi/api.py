"""The public Python interface to models, game records and training data. See docs/python.md."""

import os
import warnings
from pathlib import Path

from go_engine.common.errors import KosumiError, format_error
from go_engine.common.validation import check_integer, check_type
from go_engine.inference.backend import BackendName
from go_engine.play.engine import Engine
from go_engine.play.evaluation import Evaluation
from go_engine.rules.board import BLACK, EMPTY, WHITE
from go_engine.rules.coordinates import check_board_size, from_gtp, to_gtp
from go_engine.rules.game import Game
from go_engine.rules.moves import IllegalMoveError, Move
from go_engine.search.results import Candidate
from kosumi.model_loading import load_model
from replay.positions import PositionDataset, index_positions
from replay.shards import list_shards, read_totals

__all__ = [
    "BLACK",
    "EMPTY",
    "WHITE",
    "Candidate",
    "Engine",
    "Evaluation",
    "Game",
    "IllegalMoveError",
    "KosumiError",
    "Move",
    "PositionDataset",
    "from_gtp",
    "load",
    "load_dataset",
    "load_sgf",
    "to_gtp",
]


def load(
    model: str | Path | None = None,
    *,
    backend: BackendName = "auto",
    threads: int = 1,
    seed: int | None = None,
) -> Engine:
    """Load a model and return an engine for it.

    Args:
        model: A model file, or a run directory for its best model. None loads the bundled model.
        backend: `int8` for 8-bit inference on the CPU, or a torch device: `cpu`, `cuda` or `mps`.
            `auto` selects `cuda` if it is available, and otherwise `int8`.
        threads: The number of inference threads on a CPU.
        seed: The seed of the search. None chooses a random one.

    Raises:
        KosumiError: if an argument is invalid or the model cannot be loaded.
    """
    if model is not None:
        check_type("model", model, (str, os.PathLike), "a path or None")
    try:
        loaded_model = load_model(None if model is None else Path(os.fsdecode(model)))
    except OSError as error:
        raise KosumiError(f"model must be a readable path: {format_error(error)}") from error
    return Engine(loaded_model, backend, threads, seed)


def load_sgf(path: str | Path, *, before_move: int | None = None) -> Game:
    """Return the main line of a game record, with its rules, komi and handicap.

    Args:
        path: An SGF, NGF or GIB file. Without rules or komi, it gets Chinese rules or 7.5.
        before_move: If given, stop before the move with this number, counting from 1.

    Raises:
        KosumiError: if an argument is invalid, or the file is unreadable or invalid.
    """
    from go_engine.rules.sgf_reader import load_game  # pysgf is slow to import

    check_type("path", path, (str, os.PathLike), "a path")
    before_move = None if before_move is None else check_integer("before_move", before_move, 1)
    record_path = Path(os.fsdecode(path))
    try:
        return load_game(record_path, before_move)
    except KosumiError as error:
        raise KosumiError(f"cannot load {record_path}: {error}") from error


def load_dataset(run: str | Path, *, size: int | None = None) -> PositionDataset:
    """Return the training positions that a run has stored so far, as a dataset for `DataLoader`.

    A warning names any corrupt shard, and any board size that the default `size` omits.

    Args:
        run: A run directory.
        size: The board size. None selects the largest that the run has played.

    Raises:
        KosumiError: if an argument is invalid, or the run is unreadable or has no such games.
    """
    from kosumi.monitoring.damage import find_game_damage
    from kosumi.run.directory import RunDirectory  # the run's settings are slow to import

    check_type("run", run, (str, os.PathLike), "a path")
    size = None if size is None else check_board_size(size)
    try:
        directory = RunDirectory.open_existing(Path(os.fsdecode(run)))
        config = directory.load_config()
        datasets = index_positions(
            list_shards(directory.games_directory),
            range(read_totals(directory.games_directory).game_count),
            config.model.network.plane_count,
            config.replay,
        )
    except OSError as error:
        raise KosumiError(f"run must be a readable path: {format_error(error)}") from error
    for description in find_game_damage(directory, 0):
        warnings.warn(description, stacklevel=2)
    if not datasets:
        raise KosumiError(f"{run} has no games")
    sizes = ", ".join(f"{key} ({len(dataset):,} positions)" for key, dataset in datasets.items())
    if size is None:
        size = max(datasets)
        if len(datasets) > 1:
            warnings.warn(f"{run} has board sizes {sizes}: loading only size={size}", stacklevel=2)
    if size not in datasets:
        raise KosumiError(f"size is {size}, but {run} has only board sizes {sizes}")
    return datasets[size]
