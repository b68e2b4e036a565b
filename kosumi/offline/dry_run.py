"""The dry run, which measures each role once with a run's settings, and leaves no files."""

import contextlib
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch

from evaluator.gate import Evaluator
from go_engine.inference.devices import get_default_device
from go_engine.inference.factory import resolve_backend
from go_engine.model_io.conversion import create_random_model
from go_engine.model_io.model_file import Model
from go_engine.network.calibration import get_calibration_count
from go_engine.network.cost import NetworkCost, compute_network_cost
from go_engine.network.shape import NetworkShape
from go_engine.network.spec import ModelSpec
from kosumi.bench.timing import measure_throughput
from kosumi.config.schema import Config, FlatSettings
from kosumi.run.startup import RunRequest, resolve_run_config
from learner.trainer import Trainer
from replay.buffer import ReplayBuffer
from replay.samples import Samples
from selfplay.worker import SelfPlayWorker

_MEASUREMENT_SECONDS = 2
_TYPICAL_MOVES_PER_POINT = 1.1
# A large network takes minutes per game, so complete games are played with a small proxy model.
_PROXY_OVERRIDES: FlatSettings = {
    "model.network.block": "residual",
    "model.network.blocks": 1,
    "model.network.channels": 8,
    "selfplay.search.visits": 2,
    "selfplay.cpu_games": 8,
    "selfplay.smaller_boards": [],
    "selfplay.backend": "int8",
    "gate.games": 2,
    "gate.wave": 2,
    "gate.search.visits": 2,
}


class NetworkMeasurement(NamedTuple):
    spec: ModelSpec
    cost: NetworkCost


class GrowthMeasurement(NamedTuple):
    """The network that `growth` ends with. Every other measurement is of the current network."""

    position_count: int
    shape: NetworkShape
    cost: NetworkCost
    visits: int


class SelfPlayMeasurement(NamedTuple):
    evaluations_per_second: float
    backend: str
    tree_bytes: int  # upper bound for one worker


class ReplayMeasurement(NamedTuple):
    samples_per_second: float
    full_window_bytes: int


class LearnerMeasurement(NamedTuple):
    samples_per_second: float
    device: str
    precision: str
    micro_batch_size: int
    batch_size: int
    memory_bytes: int  # estimate, including `checkpoint_bytes`
    checkpoint_bytes: int


class GateMeasurement(NamedTuple):
    max_seconds_per_candidate: float
    model_file_bytes: int


class ThroughputMeasurement(NamedTuple):
    seconds_per_game: float  # for one worker
    seconds_per_step: float
    balanced_worker_count: float  # produces positions as fast as the learners consume them


class MemoryMeasurement(NamedTuple):
    peak_bytes: int  # resident set of this process
    peak_gpu_bytes: int | None
    long_run_bytes: int  # estimate for one worker, one learner and a full replay window
    machine_bytes: int


type Measurement = (
    NetworkMeasurement
    | GrowthMeasurement
    | SelfPlayMeasurement
    | ReplayMeasurement
    | LearnerMeasurement
    | GateMeasurement
    | ThroughputMeasurement
    | MemoryMeasurement
)


def run_dry_run(
    directory: Path | None, base: FlatSettings | None, overrides: FlatSettings, origin: Path | None
) -> Iterator[Measurement]:
    """Yield each measurement as it completes. The arguments are those of `RunRequest`.

    Each role runs on one core, and on the GPU if there is one. `directory` is only read.
    """
    with tempfile.TemporaryDirectory() as temporary_name:
        temporary_directory = Path(temporary_name)
        request = RunRequest(directory or temporary_directory, base, overrides, origin)
        config, model = resolve_run_config(request)
        if model.spec.network != config.model.network:  # speed does not depend on the weights
            model = create_random_model(config.model, seed=0)
        torch.set_num_threads(1)
        with contextlib.closing(_DryRun(config, model, temporary_directory)) as dry_run:
            yield from dry_run.measure_roles()


class _DryRun:
    def __init__(self, config: Config, model: Model, replay_directory: Path) -> None:
        self._config = config
        self._model = model
        self._seed = np.random.SeedSequence(0)
        self._moves_per_game = _TYPICAL_MOVES_PER_POINT * config.model.size**2
        self._proxy_config = config.with_overrides(_PROXY_OVERRIDES)
        self._proxy_model = create_random_model(self._proxy_config.model, seed=0)
        self._replay = ReplayBuffer(replay_directory, config.model, config.replay, self._seed)

    def close(self) -> None:
        self._replay.close()

    def measure_roles(self) -> Iterator[Measurement]:
        yield NetworkMeasurement(self._config.model, compute_network_cost(self._config.model))
        yield from self._measure_growth()
        selfplay = self._measure_selfplay()
        yield selfplay
        replay = self._measure_replay()
        yield replay
        learner, candidate = self._measure_learner()
        yield learner
        yield self._measure_gate(candidate, selfplay)
        yield self._estimate_throughput(selfplay, learner)
        yield _measure_memory(selfplay.tree_bytes + replay.full_window_bytes + learner.memory_bytes)

    def _measure_growth(self) -> Iterator[GrowthMeasurement]:
        position_count = max((stage.positions for stage in self._config.growth), default=0)
        final = self._config.resolve_growth(position_count)
        if final != self._config:
            shape = NetworkShape.from_architecture(final.model.network)
            cost = compute_network_cost(final.model)
            yield GrowthMeasurement(position_count, shape, cost, final.selfplay.search.visits)

    def _measure_selfplay(self) -> SelfPlayMeasurement:
        settings = self._config.selfplay
        worker = SelfPlayWorker(self._model, 0, settings, self._seed)
        output = worker.play(_MEASUREMENT_SECONDS)
        return SelfPlayMeasurement(
            evaluations_per_second=output.evaluation_count / output.seconds,
            backend=resolve_backend(settings.backend),
            tree_bytes=worker.max_memory_bytes,
        )

    def _measure_replay(self) -> ReplayMeasurement:
        """Add at least one complete game to the replay buffer, then time sampling."""
        worker = SelfPlayWorker(self._proxy_model, 0, self._proxy_config.selfplay, self._seed)
        while not self._replay.add_games(worker.play(0.1).games).game_count:
            pass
        samples_per_second = measure_throughput(
            lambda: self._replay.sample(self._config.learner.batch).decode().batch_size,
            _MEASUREMENT_SECONDS / 4,
        )
        return ReplayMeasurement(samples_per_second, self._config.full_window_bytes)

    def _measure_learner(self) -> tuple[LearnerMeasurement, Model]:
        """Time optimizer steps of one micro-batch each, and also return the exported candidate."""
        settings = self._config.learner
        device = "cpu" if self._config.farm.learner_device == "cpu" else get_default_device()
        trainer = Trainer(self._model, settings, device)
        samples = self._replay.sample(trainer.micro_batch_size).decode()
        samples_per_second = _measure_training_rate(trainer, samples, device)
        checkpoint_bytes = len(trainer.create_checkpoint().to_bytes())
        measurement = LearnerMeasurement(
            samples_per_second=samples_per_second,
            device=device,
            precision=str(trainer.precision).removeprefix("torch."),
            micro_batch_size=trainer.micro_batch_size,
            batch_size=settings.batch,
            memory_bytes=checkpoint_bytes + trainer.micro_batch_size * trainer.bytes_per_sample,
            checkpoint_bytes=checkpoint_bytes,
        )
        calibration = self._replay.sample(get_calibration_count(self._config.model.size))
        return measurement, trainer.export_model(calibration.decode().planes)

    def _measure_gate(self, candidate: Model, selfplay: SelfPlayMeasurement) -> GateMeasurement:
        """Run the gate with the proxy model, and estimate its real duration from `selfplay`."""
        evaluator = Evaluator(self._config.selfplay.backend, self._seed)
        evaluator.warm_up(candidate, self._proxy_config.gate)
        evaluator.evaluate_candidate(self._proxy_model, self._proxy_model, self._proxy_config.gate)
        gate = self._config.gate
        evaluation_count = gate.games * self._moves_per_game * gate.search.visits
        return GateMeasurement(
            max_seconds_per_candidate=evaluation_count / selfplay.evaluations_per_second,
            model_file_bytes=len(candidate.to_bytes()),
        )

    def _estimate_throughput(
        self, selfplay: SelfPlayMeasurement, learner: LearnerMeasurement
    ) -> ThroughputMeasurement:
        """Compare the positions per second that a worker produces and the learners consume."""
        settings = self._config.learner
        production_rate = selfplay.evaluations_per_second / self._config.selfplay.search.visits
        seconds_per_step = settings.batch / learner.samples_per_second
        consumption_rate = settings.positions_per_step / seconds_per_step
        return ThroughputMeasurement(
            seconds_per_game=self._moves_per_game / production_rate,
            seconds_per_step=seconds_per_step,
            balanced_worker_count=consumption_rate / production_rate,
        )


def _measure_training_rate(trainer: Trainer, samples: Samples, device: str) -> float:
    """Return the samples per second at which `trainer` trains on `samples`."""

    def train_step() -> int:
        trainer.train(samples)
        return samples.batch_size

    start_time = time.perf_counter()
    train_step()
    first_step_seconds = time.perf_counter() - start_time
    if device == "cpu" and first_step_seconds >= _MEASUREMENT_SECONDS:
        # Warm-up is a negligible part of a CPU step this slow, so a second step is unnecessary.
        return samples.batch_size / first_step_seconds
    return measure_throughput(train_step, _MEASUREMENT_SECONDS)


def _measure_memory(long_run_bytes: int) -> MemoryMeasurement:
    rss_unit_bytes = 1 if sys.platform == "darwin" else 1024
    return MemoryMeasurement(
        peak_bytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * rss_unit_bytes,
        peak_gpu_bytes=torch.cuda.max_memory_reserved() if torch.cuda.is_available() else None,
        long_run_bytes=long_run_bytes,
        machine_bytes=psutil.virtual_memory().total,
    )
