"""Measures the head's CPU time and event-loop latency under a simulated load."""

import asyncio
import functools
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from go_engine.common.errors import KosumiError
from go_engine.common.progress import ProgressTracker
from go_engine.network.features import EXTENDED_PLANE_COUNT
from go_engine.rules.symmetry import SYMMETRY_COUNT
from kosumi.bench.replay import play_games
from kosumi.config.schema import Config
from kosumi.farm.benchmark.roles import SimulatedLearner, SimulatedWorker
from kosumi.farm.cluster import Cluster
from kosumi.farm.driver import Driver
from kosumi.farm.placement import ActorPlacement
from kosumi.farm.process_probe import get_cpu_seconds
from kosumi.model_loading import load_model
from kosumi.monitoring.logs import open_training_log
from kosumi.monitoring.snapshot import StatusSnapshot
from kosumi.run.startup import RunContext, RunRequest, open_run
from replay.record import GameRecord
from replay.samples import gather_samples
from replay.settings import MIN_WINDOW_POSITIONS, ReplaySettings
from replay.window import ReplayWindow

_LATENCY_PROBE_SECONDS = 0.02
_DECODED_SAMPLE_COUNT = 16_384
_MAX_WINDOW_POSITIONS = 1_000_000
_BACKLOG_SECONDS = 5


class FarmLoad(NamedTuple):
    board_size: int
    worker_count: int
    positions_per_second: float  # of each worker
    checkpoint_bytes: int
    seconds: int

    @property
    def backlog_positions(self) -> int:
        return round(_BACKLOG_SECONDS * self.worker_count * self.positions_per_second)

    @property
    def window_positions(self) -> int:
        """The size of the replay window, which fills before the measurement starts."""
        return min(max(self.backlog_positions, MIN_WINDOW_POSITIONS), _MAX_WINDOW_POSITIONS)


def benchmark_farm(load: FarmLoad, track_progress: ProgressTracker) -> dict[str, Any]:
    """Run the farm under `load`, in a temporary run directory. Ray must be running.

    The games are copies of a few that the bundled model plays first.
    """
    records = play_games(load_model(None).with_size(load.board_size), track_progress)
    with (
        tempfile.TemporaryDirectory() as directory,
        open_run(RunRequest(Path(directory), {}, _create_settings(load))) as context,
    ):
        metrics = asyncio.run(_run_farm(context, load, records, track_progress))
    return metrics | {"decoded_samples_per_thread_second": _measure_decoding_rate(records)}


def _create_settings(load: FarmLoad) -> dict[str, Any]:
    return {
        "model.size": load.board_size,
        "model.network.planes": "extended",
        "replay.window_start": load.window_positions,
        "replay.window_limit": load.window_positions,
        "replay.keep_games": 1,  # bounds the disk space
        "learner.batch": 1024,
        "learner.samples_per_position": 2,
        "gate.games": 2,
        "gate.search.visits": 2,
        "farm.learner_device": "cpu",
        "farm.learner_threads": 1,
        "farm.first_candidate_steps": 1000,
        "farm.backlog_positions": load.backlog_positions,
        "farm.checkpoint_seconds": load.seconds / 2,
        "farm.keep_checkpoints": 2,
        "farm.startup_seconds": 3600,  # the workers share a few cores
    }


class _SimulatedCluster(Cluster):
    """Places `worker_count` workers on the head. Like the other actors, they reserve nothing."""

    def __init__(self, config: Config, worker_count: int) -> None:
        super().__init__(config, count_gpus=lambda: 0)
        self._worker_count = worker_count

    async def update_plan(self) -> None:
        await super().update_plan()
        head = self.plan.replay.node
        workers = (ActorPlacement("self-play", index, head) for index in range(self._worker_count))
        self.plan = self.plan._replace(workers=tuple(workers))


class _Counters(NamedTuple):
    seconds: float
    position_count: int
    sample_count: int
    promotion_count: int
    driver_cpu_seconds: float
    replay_cpu_seconds: float


class _CounterRecorder:
    """A display that reads the counters at each snapshot, once the farm is in a steady state."""

    is_pipe_broken = False

    def __init__(self, load: FarmLoad) -> None:
        self.readings: list[_Counters] = []
        self._load = load

    def show_snapshot(self, snapshot: StatusSnapshot) -> None:
        pids = {actor.name: actor.pid for actor in snapshot.actors}
        producing_count = sum(actor.games > 0 for actor in snapshot.actors)
        is_running = producing_count == self._load.worker_count and all(pids.values())
        if is_running and snapshot.samples and snapshot.positions >= self._load.window_positions:
            counters = _Counters(
                snapshot.seconds,
                snapshot.positions,
                snapshot.samples,
                snapshot.promotions,
                time.process_time(),
                get_cpu_seconds(psutil.Process(pids["replay"])),
            )
            self.readings.append(counters)


async def _run_farm(
    context: RunContext, load: FarmLoad, records: list[GameRecord], track_progress: ProgressTracker
) -> dict[str, Any]:
    cluster = _SimulatedCluster(context.config, load.worker_count)
    await cluster.update_plan()
    recorder = _CounterRecorder(load)
    games = [record.to_bytes() for record in records]
    create_worker = functools.partial(SimulatedWorker, games, load.positions_per_second)
    create_learner = functools.partial(SimulatedLearner, load.checkpoint_bytes)
    with open_training_log(context.run.log_path, lambda _: None) as problems:
        driver = Driver(context, None, cluster, problems, recorder, create_worker, create_learner)
        measurement = asyncio.create_task(_measure_head(recorder, context, load, track_progress))
        measurement.add_done_callback(lambda _: driver.request_stop("stopped"))
        await driver.run()
    if not measurement.done():
        raise KosumiError("the benchmark was interrupted")
    if problems.recent:
        raise KosumiError(f"the benchmark was disturbed: {problems.recent[0]}")
    return measurement.result()


async def _measure_head(
    recorder: _CounterRecorder, context: RunContext, load: FarmLoad, track_progress: ProgressTracker
) -> dict[str, Any]:
    readings = recorder.readings
    for _ in track_progress(range(1), "Starting the actors", 1):
        while not readings:
            await asyncio.sleep(_LATENCY_PROBE_SECONDS)
    start_time = time.time()
    max_latency = 0.0
    for second in track_progress(range(1, load.seconds + 1), "Measuring", load.seconds):
        while readings[-1].seconds - readings[0].seconds < second:
            max_latency = max(max_latency, await _measure_latency())
    delta = _Counters._make(new - old for new, old in zip(readings[-1], readings[0], strict=True))
    microseconds = 1e6 / max(delta.position_count, 1)
    checkpoint_paths = context.run.checkpoints_directory.glob("*.checkpoint")
    return {
        "workers": load.worker_count,
        "positions_per_second": delta.position_count / delta.seconds,
        "samples_per_position": delta.sample_count / max(delta.position_count, 1),
        "promotions": delta.promotion_count,
        "checkpoints": sum(path.stat().st_mtime > start_time for path in checkpoint_paths),
        "head_microseconds_per_position": microseconds
        * (delta.driver_cpu_seconds + delta.replay_cpu_seconds),
        "driver_microseconds_per_position": microseconds * delta.driver_cpu_seconds,
        "replay_microseconds_per_position": microseconds * delta.replay_cpu_seconds,
        "driver_cores": delta.driver_cpu_seconds / delta.seconds,
        "max_event_loop_stall_milliseconds": 1000 * max_latency,
    }


async def _measure_latency() -> float:
    """Return how late the event loop ends a short sleep."""
    start_time = time.monotonic()
    await asyncio.sleep(_LATENCY_PROBE_SECONDS)
    return time.monotonic() - start_time - _LATENCY_PROBE_SECONDS


def _measure_decoding_rate(records: list[GameRecord]) -> float:
    """Return the samples per second of CPU time, for the planes that take longest to compute."""
    window = ReplayWindow(records[0].size, ReplaySettings())
    for record in records:
        window.add(record)
    rng = np.random.default_rng(0)
    indices = window.sample_indices(_DECODED_SAMPLE_COUNT, window.total_row_count, rng)
    symmetries = rng.integers(SYMMETRY_COUNT, size=len(indices))
    packed = gather_samples(
        window.ring, indices, symmetries, window.board_size, EXTENDED_PLANE_COUNT
    )
    packed.decode(0, 1)  # compiles the kernel
    start_time = time.thread_time()
    for start in range(0, packed.batch_size, 1024):
        packed.decode(start, start + 1024)
    return packed.batch_size / (time.thread_time() - start_time)
