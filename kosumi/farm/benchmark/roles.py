"""Self-play and training without a network, so that a small machine can load the head."""

import contextlib
import dataclasses
import itertools
import os
import sys
import threading
import time
from collections.abc import Sequence

import numpy as np
import psutil

from go_engine.model_io.model_file import Model
from go_engine.network.architecture import Architecture
from kosumi.farm.learner_role import LearnerRole, ValidationResult
from learner.checkpoint import Checkpoint
from learner.settings import LearnerSettings
from replay.record import GameRecord
from replay.samples import PackedSamples
from selfplay.game_batch import SelfPlayOutput
from selfplay.settings import SelfPlaySettings

_LOSSES = {"policy": 1.0, "value": 1.0}


def _set_idle_priority() -> None:
    """Let the head preempt this process, which stands for one on another machine."""
    if sys.platform == "linux":
        for thread in psutil.Process().threads():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))


class SimulatedWorker:
    """Emits copies of `games` at a fixed rate. The other arguments are `SelfPlayWorker`'s."""

    def __init__(
        self,
        games: Sequence[bytes],
        positions_per_second: float,
        model: Model,
        model_number: int,
        settings: SelfPlaySettings,
        seed: np.random.SeedSequence,
        core_count: int,
        board_size: int,
    ) -> None:
        _set_idle_priority()
        stream = seed.generate_state(3).tobytes().hex()
        self._records = (
            dataclasses.replace(record, stream=stream, serial=serial)
            for serial, record in enumerate(itertools.cycle(map(GameRecord.from_bytes, games)))
        )
        self._positions_per_second = positions_per_second
        self._due_position_count = 0.0

    def load_model(self, model: Model, model_number: int) -> None:
        """Do nothing. Ray has fetched `model` by now, which is the cost to measure."""

    def play(
        self, seconds: float, resign_threshold: float | None, stop_event: threading.Event
    ) -> SelfPlayOutput:
        start_time = time.monotonic()
        stop_event.wait(seconds)
        elapsed = time.monotonic() - start_time
        self._due_position_count += elapsed * self._positions_per_second
        games = []
        position_count = 0
        while position_count < self._due_position_count:
            record = next(self._records)
            position_count += len(record.moves)
            games.append(record.to_bytes())
        self._due_position_count -= position_count
        return SelfPlayOutput(games, position_count, [], 0, elapsed, elapsed)


class SimulatedLearner(LearnerRole):
    """Receives and counts its samples. The arguments after the first are `LearnerRole`'s."""

    def __init__(
        self,
        checkpoint_bytes: int,
        model: Model,
        architecture: Architecture,
        settings: LearnerSettings,
        checkpoint: Checkpoint,
        thread_count: int,
    ) -> None:
        self._tensors = b"\xff" * checkpoint_bytes
        self._model = model
        self._settings = settings
        self._train_state = checkpoint.train_state

    def train(
        self, samples: PackedSamples, freeze_batch_norm: bool, lr_factor: float
    ) -> dict[str, float]:
        step_count = samples.batch_size // self._settings.batch
        self._train_state = self._train_state.advance(step_count, self._settings)
        return _LOSSES

    def validate(self, fresh: PackedSamples, trained: PackedSamples) -> ValidationResult:
        return ValidationResult(_LOSSES, _LOSSES, policy_flatness=0.0)

    def export_model(self, calibration: PackedSamples) -> Model:
        return self._model

    def create_checkpoint(self) -> Checkpoint:
        return Checkpoint(self._train_state, self._tensors)
