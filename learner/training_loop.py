"""A training loop with a fixed step count, for any source of samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from go_engine.common.progress import ProgressTracker
from go_engine.inference.devices import get_default_device
from go_engine.model_io.model_file import Model
from go_engine.network.calibration import get_calibration_count
from learner.settings import LearnerSettings
from learner.trainer import Trainer
from replay.samples import Samples

type SampleFn = Callable[[int, np.random.Generator, bool], Samples]
"""Takes `(sample_count, rng, held_out)`, and samples the held-out games or the training games."""

_MAX_HELD_OUT_SAMPLES = 4096


class TrainingResult(NamedTuple):
    model: Model
    held_out_losses: dict[str, float]  # by loss term, excluding the L2 penalty


def train_model(
    model: Model,
    settings: LearnerSettings,
    sample_batch: SampleFn,
    *,
    step_count: int,
    seed: int,
    track_progress: ProgressTracker,
    title: str = "Training",
    keep_zeros: bool = False,
) -> TrainingResult:
    """Train `model` for `step_count` steps, then evaluate it on held-out samples.

    `seed` determines the samples and their order, independently of the model. With `keep_zeros`,
    block weights that are initially zero remain zero.
    """
    trainer = Trainer(model, settings, get_default_device())
    rng = np.random.default_rng(seed)
    if keep_zeros:
        trainer.freeze_zero_weights()
    for _ in track_progress(range(step_count), title, step_count):
        trainer.train(sample_batch(settings.batch, rng, False))
    calibration_planes = sample_batch(get_calibration_count(model.spec.size), rng, False).planes
    held_out_count = min(_MAX_HELD_OUT_SAMPLES, step_count * settings.batch)
    losses = trainer.evaluate_loss(sample_batch(held_out_count, rng, True))
    del losses["l2"]
    return TrainingResult(trainer.export_model(calibration_planes), losses)
