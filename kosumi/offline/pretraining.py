"""Supervised training on game records: the policy learns the moves, and the value the result."""

import dataclasses
from typing import NamedTuple

import numpy as np
import torch

from go_engine.common.errors import KosumiError
from go_engine.common.progress import ProgressTracker
from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import create_random_model
from go_engine.model_io.model_file import Model
from kosumi.config.loading import DEFAULT_PRESET, read_preset
from kosumi.config.schema import Config, FlatSettings
from kosumi.offline.record_collection import RecordCollection
from kosumi.offline.settings import create_offline_config
from kosumi.run.continuation import create_training_record, get_fast_preset_name
from learner.training_loop import TrainingResult, train_model
from replay.dataset import HOLD_OUT_INTERVAL, GameDataset
from replay.samples import Samples
from replay.settings import ReplaySettings

_MAX_ACCURACY_POSITIONS = 50_000
_EVALUATION_BATCH_SIZE = 128


class Accuracy(NamedTuple):
    """The predictions of a model, without search, on held-out positions."""

    position_count: int
    move_accuracy: float  # the fraction in which the top allowed move was played
    outcome_accuracy: float  # the fraction in which the value's sign is right; a draw counts half
    value_mse: float  # against the outcome, which is -1, 0 or 1


def check_settings(model: Model | None, preset: str | None, overrides: FlatSettings) -> None:
    """Raise KosumiError for invalid arguments, before the records take minutes to read."""
    if model is None:
        spec = Config().with_overrides(read_preset(preset or DEFAULT_PRESET)).model
        create_offline_config(spec, 1, overrides)
        return
    model.require_weights()
    if create_offline_config(model.spec, 1, overrides).model != model.spec:
        raise KosumiError("--model fixes the architecture: remove --set model.network.*")


def select_board_size(collection: RecordCollection, model: Model | None) -> int:
    """Return the most common board size in `collection` that `model`, if given, supports."""
    sizes = collection.list_board_sizes()
    if model is None:
        return sizes[0] if sizes else Config().model.size
    return next(filter(model.spec.supports_size, sizes), model.spec.size)


def create_initial_model(
    size: int, preset: str | None, overrides: FlatSettings, seed: int
) -> Model:
    """Return a random model that records the recipe of `preset`, for `kosumi train --from`."""
    config = Config().with_overrides(read_preset(preset or get_fast_preset_name(size)))
    spec = create_offline_config(config.model.model_copy(update={"size": size}), 1, overrides).model
    model = create_random_model(spec, seed)
    return dataclasses.replace(model, training=create_training_record(config, 0))


def train_on_records(
    model: Model,
    collection: RecordCollection,
    overrides: FlatSettings,
    *,
    step_count: int,
    seed: int,
    track_progress: ProgressTracker,
) -> tuple[TrainingResult, Accuracy]:
    """Train `model` on the games of `collection`, which must all have the model's board size."""
    spec = model.spec
    config = create_offline_config(spec, step_count, overrides)
    games = track_progress(collection.games, "Encoding", len(collection.games))
    records = (game.to_record(spec.candidates) for game in games)
    hold_out_interval = max(2, min(len(collection.games), HOLD_OUT_INTERVAL))
    dataset = GameDataset(records, spec.size, ReplaySettings(outcome_weight=1), hold_out_interval)

    def sample_batch(sample_count: int, rng: np.random.Generator, held_out: bool) -> Samples:
        indices = dataset.sample_indices(sample_count, rng, held_out)
        return indices.to_samples(spec.network.plane_count)

    trained, losses = train_model(
        model,
        config.learner,
        sample_batch,
        step_count=step_count,
        seed=seed,
        track_progress=track_progress,
    )
    if record := model.training:
        record = record._replace(step_count=record.step_count + step_count)
        trained = dataclasses.replace(trained, training=record)
    return TrainingResult(trained, losses), measure_accuracy(trained, dataset, track_progress)


def measure_accuracy(
    model: Model, dataset: GameDataset, track_progress: ProgressTracker
) -> Accuracy:
    """Evaluate `model`, on the backend that it plays with, on the held-out games of `dataset`."""
    backend = load_backend(model, threads=torch.get_num_threads())
    batches = dataset.batch_held_out(_MAX_ACCURACY_POSITIONS, _EVALUATION_BATCH_SIZE)
    measures = []
    for batch in track_progress(batches, "Evaluating", len(batches)):
        samples = batch.to_samples(model.spec.network.plane_count)
        prediction = backend(samples.planes)
        top_moves = np.where(samples.move_mask, prediction.policy, -np.inf).argmax(1)
        is_top_move = top_moves == samples.policy.argmax(1)
        outcome_scores = (1 + np.sign(prediction.value) * np.sign(samples.value)) / 2
        measures.append([is_top_move, outcome_scores, (prediction.value - samples.value) ** 2])
    columns = np.concatenate(measures, axis=1)
    return Accuracy(columns.shape[1], *columns.mean(1).tolist())
