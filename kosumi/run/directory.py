"""The run directory: every file that a run writes and resumes from."""

import contextlib
import logging
import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Self

from evaluator.history import MatchRecord
from go_engine.common.errors import CorruptFileError, KosumiError
from go_engine.common.files import DirectoryLock, list_numbered_files, write_atomically
from go_engine.common.formats import Format
from go_engine.model_io.model_file import SUFFIX, Model
from go_engine.network.architecture import Architecture
from go_engine.network.shape import NetworkShape, grow_architecture
from kosumi.config.schema import Config
from kosumi.model_loading import MODELS_DIRECTORY, find_model
from kosumi.run.config_file import ConfigFile
from kosumi.run.json_documents import decode_document, encode_document
from kosumi.run.jsonl_log import JsonlLog
from kosumi.run.log_entries import (
    validate_match_entry,
    validate_metrics_entry,
    validate_start_entry,
)
from learner.checkpoint import NO_CHECKPOINT, Checkpoint, TrainState
from learner.settings import LearnerSettings
from replay.shards import read_totals

_STATUS_FORMAT = Format("status", 1)
_CHECKPOINT_SUFFIX = ".checkpoint"

logger = logging.getLogger(__name__)


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.games_directory = self.path / "games"
        self.models_directory = self.path / MODELS_DIRECTORY
        self.checkpoints_directory = self.path / "checkpoints"
        self.tensorboard_directory = self.path / "tensorboard"
        self.log_path = self.path / "train.log"
        self.starts = JsonlLog(self.path / "starts.jsonl", Format("start", 1), validate_start_entry)
        self.metrics = JsonlLog(
            self.path / "metrics.jsonl", Format("metrics", 1), validate_metrics_entry
        )
        self.matches = JsonlLog(
            self.path / "matches.jsonl", Format("match", 1), validate_match_entry
        )
        self._config_file = ConfigFile(self.path / "config.json")
        self._status_path = self.path / "status.json"

    @classmethod
    def open_existing(cls, path: Path) -> Self:
        if not (run := cls(path)).exists():
            raise KosumiError(f"{path} is not a run directory: it has no config.json")
        return run

    def exists(self) -> bool:
        return self._config_file.path.exists()

    def is_live(self) -> bool:
        """Return whether a `kosumi train` process holds the directory's lock."""
        try:
            DirectoryLock(self.path).close()
        except KosumiError:
            return True
        return False

    def create(self, config: Config, initial_model: Model) -> None:
        """Write `config.json` last, so that a partly created directory does not count as a run."""
        self.create_subdirectories()
        self.save_model(0, initial_model)
        self.save_config(config)

    def create_subdirectories(self) -> None:
        for directory in self._subdirectories:
            directory.mkdir(exist_ok=True)

    def check_empty(self) -> None:
        """Raise KosumiError if a new run here would overwrite or mix with other files."""
        allowed = {
            *self._subdirectories,
            self.get_model_path(0),
            self._config_file.backup_path,
            self.path / "lost+found",
        }
        for directory in (self.path, *self._subdirectories):
            for path in directory.glob("[!.]*"):
                if path not in allowed:
                    raise KosumiError(
                        f"{self.path} contains {path.name} but no run: use an empty directory"
                    )

    def load_config(self) -> Config:
        return self._config_file.load(problems=[])

    def save_config(self, config: Config) -> None:
        self._config_file.save(config)

    def load_status(self) -> dict[str, Any]:
        """Return the last status snapshot, or no fields if it is missing or corrupt."""
        return self._read_status(problems=[])

    def save_status(self, fields: dict[str, Any]) -> None:
        content = encode_document(_STATUS_FORMAT, fields, indent=2)
        write_atomically(self._status_path, content + b"\n")

    def find_corrupt_records(self) -> list[str]:
        """Describe whatever the readers of the JSON and JSON Lines files skip."""
        problems: list[str] = []
        self._config_file.load(problems)
        self._read_status(problems)
        for log in (self.starts, self.metrics, self.matches):
            list(log.read_entries(problems))
        return problems

    def read_elapsed_seconds(self) -> float:
        """Return the training time of all starts. Any one of its sources may be corrupt."""
        entries = [self.load_status(), *self.metrics.read_entries(), *self.matches.read_entries()]
        return max(entry.get("seconds", 0.0) for entry in entries)

    def load_matches(self) -> list[MatchRecord]:
        return [MatchRecord.from_entry(entry) for entry in self.matches.read_entries()]

    def record_match(self, match: MatchRecord) -> None:
        self.matches.append(match.to_entry())

    def get_model_path(self, number: int) -> Path:
        """Model 0 is the initial model, and each promotion takes the next number."""
        return self.models_directory / f"{number:06}{SUFFIX}"

    def list_model_paths(self) -> list[Path]:
        return list_numbered_files(self.models_directory, SUFFIX)

    def get_best_model_number(self) -> int:
        return int(find_model(self.path).stem)

    def save_model(
        self, number: int, model: Model, keep_count: int | None = None, pinned: int | None = None
    ) -> None:
        """Save `model`, then delete all but the newest `keep_count` models and model `pinned`."""
        model.save(self.get_model_path(number))
        if keep_count is not None:
            _apply_retention(self.list_model_paths(), keep_count, [pinned])

    def list_checkpoint_paths(self, max_step: float = math.inf) -> list[Path]:
        """Return the checkpoints up to `max_step`, oldest first. Each is named after its step."""
        paths = list_numbered_files(self.checkpoints_directory, _CHECKPOINT_SUFFIX)
        return [path for path in paths if int(path.stem) <= max_step]

    def save_checkpoint(
        self,
        checkpoint: Checkpoint,
        keep_count: int | None = None,
        pinned_steps: Sequence[int] = (),
    ) -> None:
        """Save `checkpoint`, then delete all but the newest `keep_count` checkpoints.

        For each of `pinned_steps`, the newest checkpoint up to that step is also kept.
        """
        name = f"{checkpoint.train_state.steps:012}{_CHECKPOINT_SUFFIX}"
        write_atomically(self.checkpoints_directory / name, checkpoint.to_bytes())
        if keep_count is not None:
            groups = (self.list_checkpoint_paths(step) for step in pinned_steps)
            pinned = [int(paths[-1].stem) for paths in groups if paths]
            _apply_retention(self.list_checkpoint_paths(), keep_count, pinned)

    def find_checkpoint(self, max_step: float = math.inf) -> Checkpoint | None:
        """Return the newest valid checkpoint up to `max_step`. This changes no file."""
        return _load_newest_valid(self.list_checkpoint_paths(max_step), Checkpoint.load)

    def estimate_train_state(self, settings: LearnerSettings) -> TrainState:
        """Return the counters at the last promotion, for a run without a checkpoint.

        All stored positions count as consumed, because they produced the best model.
        """
        promotions = (match for match in self.load_matches() if not match.was_rejected)
        step_count = max((match.step_count for match in promotions), default=0)
        positions_used = read_totals(self.games_directory).position_count if step_count else 0
        return TrainState().advance(step_count, settings)._replace(positions_used=positions_used)

    def recover_best_model(self, problems: list[str]) -> Model:
        """Return the newest valid model, and describe each corrupt newer one in `problems`.

        If there is a corrupt newer one, the valid model is saved again under the next number.
        """
        paths = self.list_model_paths()
        for path in reversed(paths):
            try:
                model = Model.load(path)
            except CorruptFileError as error:
                problems.append(f"{error}; falling back to the previous model")
                continue
            if path != paths[-1]:
                self.save_model(int(paths[-1].stem) + 1, model)
            return model
        raise KosumiError(f"{self.models_directory} contains no valid model")

    def recover_checkpoint(self) -> Checkpoint | None:
        """Return the newest valid checkpoint. Corrupt newer ones are renamed and logged."""
        for path in reversed(self.list_checkpoint_paths()):
            try:
                return Checkpoint.load(path)
            except CorruptFileError as error:
                path.replace(path.with_suffix(".damaged"))
                logger.warning("%s; falling back to the previous checkpoint", error)
        return None

    def read_trained_network(self) -> Architecture:
        """Return the architecture that the stored weights have grown to. This changes no file."""
        model = _load_newest_valid(self.list_model_paths(), Model.load)
        spec = model.spec if model else self.load_config().model
        return grow_architecture(spec.network, (self.find_checkpoint() or NO_CHECKPOINT).shape)

    def apply_growth(self, config: Config) -> Config:
        """Return `config`, with the network and the visits that this run has grown to."""
        config = config.resolve_growth(read_totals(self.games_directory).position_count)
        return config.with_min_shape(NetworkShape.from_architecture(self.read_trained_network()))

    def measure_disk_usage(self) -> int:
        """Return the bytes in games and models, which are the files that grow without a limit."""
        byte_count = 0
        for path in (*self.games_directory.iterdir(), *self.models_directory.iterdir()):
            with contextlib.suppress(FileNotFoundError):  # retention may just have deleted it
                byte_count += path.stat().st_size
        return byte_count

    def _read_status(self, problems: list[str]) -> dict[str, Any]:
        try:
            return decode_document(
                _STATUS_FORMAT, self._status_path.read_bytes(), self._status_path
            )
        except CorruptFileError as error:
            problems.append(f"{error}; resuming the run replaces it")
        except FileNotFoundError:
            pass
        return {}

    @property
    def _subdirectories(self) -> tuple[Path, ...]:
        return (
            self.games_directory,
            self.models_directory,
            self.checkpoints_directory,
            self.tensorboard_directory,
        )


def _load_newest_valid[T](paths: Sequence[Path], load: Callable[[Path], T]) -> T | None:
    for path in reversed(paths):
        with contextlib.suppress(CorruptFileError, FileNotFoundError):  # deleted by retention
            return load(path)
    return None


def _apply_retention(
    paths: Sequence[Path], keep_count: int, pinned: Collection[int | None]
) -> None:
    for path in paths[:-keep_count]:
        if int(path.stem) not in pinned:
            path.unlink()
