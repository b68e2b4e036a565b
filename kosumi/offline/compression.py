"""Distillation and pruning, which train a student on a teacher's outputs for a run's positions."""

import dataclasses
from pathlib import Path

import torch

from go_engine.common.errors import KosumiError
from go_engine.common.progress import ProgressTracker
from go_engine.model_io.conversion import create_random_model, get_weights, to_network
from go_engine.model_io.model_file import Model
from go_engine.network.spec import ModelSpec
from kosumi.config.schema import FlatSettings
from kosumi.model_loading import load_model
from kosumi.offline.settings import create_offline_config
from kosumi.run.directory import RunDirectory
from learner.distillation import DistillationDataset, adapt_games_to_teacher
from learner.pruning import remove_channels, zero_small_weights
from learner.settings import LearnerSettings
from learner.training_loop import TrainingResult, train_model
from replay.dataset import GameDataset, read_newest_games


class ModelCompressor:
    """Trains a student for `step_count` steps on the newest `game_count` games of a run.

    If `run_directory` is None, `teacher_path` must be a run directory, and supplies the games.
    """

    def __init__(
        self,
        teacher_path: Path,
        run_directory: Path | None,
        *,
        game_count: int,
        step_count: int,
        seed: int,
        track_progress: ProgressTracker,
    ) -> None:
        if run_directory is None and not teacher_path.is_dir():
            raise KosumiError(
                f"{teacher_path} is not a run directory: pass --run DIR for the training positions"
            )
        self._run = RunDirectory.open_existing(run_directory or teacher_path)
        self._run_spec = load_model(self._run.path).spec
        self._teacher = load_model(teacher_path).with_size(self._run_spec.size)
        self._game_count = game_count
        self._step_count = step_count
        self._seed = seed
        self._track_progress = track_progress

    def distill(self, overrides: FlatSettings, student: Model | None = None) -> TrainingResult:
        """Train `student` to match the teacher.

        The default student has random weights, and the teacher's architecture with `overrides`.
        """
        spec = self._teacher.spec
        if student is not None:
            student.require_weights()
            spec = spec.model_copy(update={"network": student.with_size(spec.size).spec.network})
        config = create_offline_config(spec, self._step_count, overrides)
        if student is None:
            student = create_random_model(config.model, self._seed)
        elif config.model != spec:
            raise KosumiError("--student fixes the architecture: remove --set model.network.*")
        return self._train_student(dataclasses.replace(student, spec=config.model), config.learner)

    def prune(
        self, channel_count: int | None, sparsity: float, overrides: FlatSettings
    ) -> TrainingResult:
        """Prune a copy of the teacher, then fine-tune it to match the original.

        The copy keeps `channel_count` channels, or all if that is None. The fraction `sparsity`
        of its block weights is then set to zero.
        """
        network = to_network(self._teacher)
        spec = self._teacher.spec
        if channel_count is not None:
            network, spec = remove_channels(network, spec, channel_count)
        config = create_offline_config(spec, self._step_count, overrides)
        if config.model != spec:
            raise KosumiError("pruning fixes the architecture: remove --set model.network.*")
        zero_small_weights(network, sparsity)
        student = Model(spec, get_weights(network), graph=b"")
        return self._train_student(student, config.learner, keep_zeros=sparsity > 0)

    def _train_student(
        self, student: Model, settings: LearnerSettings, keep_zeros: bool = False
    ) -> TrainingResult:
        return train_model(
            student,
            settings,
            self._load_dataset(student.spec).sample,
            step_count=self._step_count,
            seed=self._seed,
            track_progress=self._track_progress,
            keep_zeros=keep_zeros,
        )

    def _load_dataset(self, student_spec: ModelSpec) -> DistillationDataset:
        games = read_newest_games(self._run.games_directory, self._game_count)
        adapted = adapt_games_to_teacher(games, self._run_spec, self._teacher.spec, student_spec)
        dataset = GameDataset(adapted, student_spec.size, self._run.load_config().replay)
        return DistillationDataset(self._teacher, student_spec, dataset, torch.get_num_threads())
