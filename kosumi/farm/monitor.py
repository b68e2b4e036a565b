"""Reads the controllers' state into snapshots for the display, `kosumi status` and the metrics."""

import asyncio
import copy
import dataclasses
import shutil
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from evaluator.history import MatchRecord
from kosumi.config.schema import Config
from kosumi.farm.actor_table import ActorTable
from kosumi.farm.cluster import Cluster
from kosumi.farm.controllers.learner import LearnerController
from kosumi.farm.controllers.replay import ReplayController
from kosumi.farm.controllers.selfplay import SelfPlayController
from kosumi.farm.placement import RoleName
from kosumi.monitoring.gate_summary import GateSummary, summarize_gate
from kosumi.monitoring.health import (
    check_disk,
    check_games,
    check_losses,
    check_matches,
    check_resignation,
)
from kosumi.monitoring.logs import ProblemLog
from kosumi.monitoring.metrics import MetricsWriter
from kosumi.monitoring.snapshot import ActorStatus, Rates, Resignation, StatusSnapshot
from kosumi.run.clock import RunClock
from kosumi.run.directory import RunDirectory
from kosumi.run.match_history import MatchHistory
from kosumi.run.model_registry import ModelRegistry

_SNAPSHOT_INTERVAL_SECONDS = 1
_RATE_WINDOW_SNAPSHOTS = 60
_MIN_METRICS_INTERVAL_SECONDS = 5
# The interval is proportional to the run's age, so the metrics grow logarithmically.
_METRICS_INTERVAL_FRACTION = 0.002


class _RunSummary(NamedTuple):
    """The values whose cost grows with the run, which are computed once per metrics interval."""

    gate: GateSummary
    warnings: list[str]
    disk_bytes: int
    bytes_per_hour: float


@dataclass(kw_only=True)
class Monitor:
    run_directory: RunDirectory
    config: Config
    cluster: Cluster
    actors: ActorTable
    clock: RunClock
    registry: ModelRegistry
    history: MatchHistory
    replay: ReplayController
    selfplay: SelfPlayController
    learner: LearnerController
    problems: ProblemLog
    show_snapshot: Callable[[StatusSnapshot], None]

    def __post_init__(self) -> None:
        self._metrics = MetricsWriter(self.run_directory)
        # One thread, so that the final snapshot is written after any that was cancelled.
        self._writer = ThreadPoolExecutor(1)
        self._counters: deque[tuple[float, ...]] = deque(maxlen=_RATE_WINDOW_SNAPSHOTS)
        self._initial_seconds = self.clock.elapsed_seconds
        self._initial_disk_bytes = self.run_directory.measure_disk_usage()

    async def run(self) -> None:
        next_metrics_seconds = 0.0
        while True:
            if is_metrics_due := self.clock.elapsed_seconds >= next_metrics_seconds:
                summary = await self._compute_summary()
                seconds = self.clock.elapsed_seconds
                interval = max(_MIN_METRICS_INTERVAL_SECONDS, _METRICS_INTERVAL_FRACTION * seconds)
                next_metrics_seconds = seconds + interval
            snapshot = self._create_snapshot(summary)
            snapshot.reason = self._get_idle_reason(snapshot.rates)
            await self._publish_snapshot(snapshot, is_metrics_due)
            await asyncio.sleep(_SNAPSHOT_INTERVAL_SECONDS)

    async def finish(self, reason: str) -> None:
        snapshot = self._create_snapshot(await self._compute_summary())
        snapshot.reason = reason
        await self._publish_snapshot(snapshot, write_metrics=True)

    async def _compute_summary(self) -> _RunSummary:
        def compute(matches: Sequence[MatchRecord], best_number: int) -> _RunSummary:
            gate = summarize_gate(matches, best_number, self.config)
            disk_bytes = self.run_directory.measure_disk_usage()
            hours = (self.clock.elapsed_seconds - self._initial_seconds) / 3600
            bytes_per_hour = max(0, disk_bytes - self._initial_disk_bytes) / hours
            free_bytes = shutil.disk_usage(self.run_directory.path).free
            warnings = [
                *check_matches(matches, best_number),
                *check_disk(free_bytes, bytes_per_hour, hours),
            ]
            return _RunSummary(gate, warnings, disk_bytes, bytes_per_hour)

        matches = list(self.history.matches)
        return await asyncio.to_thread(compute, matches, self.registry.best_number)

    def _create_snapshot(self, summary: _RunSummary) -> StatusSnapshot:
        board_size = self.replay.stage_config.model.size
        throughput = self.selfplay.throughput
        resignation = self._get_resignation()
        self.actors.update_busy_shares(self.clock.elapsed_seconds)
        snapshot = StatusSnapshot(
            time=time.time(),
            seconds=self.clock.elapsed_seconds,
            games=self.replay.totals.game_count,
            positions=self.replay.totals.position_count,
            board=None if board_size == self.config.model.size else board_size,
            network=self.learner.shape,
            steps=self.learner.train_state.steps,
            samples=self.learner.train_state.samples,
            promotions=self.registry.best_number,
            rates=self._update_rates(),
            losses=copy.deepcopy(self.learner.loss_tracker.losses),
            resignation=resignation,
            cpu_seconds=dict(self.actors.cpu_seconds),
            busy_shares=dict(self.actors.busy_shares),
            learning_rate=self.learner.learning_rate,
            restores=self.learner.divergence.restore_count,
            evaluations=throughput.evaluation_count,
            selfplay_seconds=throughput.seconds,
            tree_share=throughput.tree_fraction,
            results_bytes=summary.disk_bytes,
            bytes_per_hour=summary.bytes_per_hour,
            actors=[
                dataclasses.replace(status, games=self.selfplay.get_game_count(placement))
                for placement, status in self.actors.statuses.items()
            ],
            warnings=[
                *check_games(self.selfplay.recent_games.compute_statistics()),
                *check_losses(self.learner.loss_tracker),
                *self.learner.divergence.list_warnings(),
                *summary.warnings,
                *check_resignation(resignation, self.config.selfplay.resignation.false_rate),
            ],
            problems=list(self.problems.recent),
        )
        summary.gate.update_snapshot(snapshot)
        return snapshot

    async def _publish_snapshot(self, snapshot: StatusSnapshot, write_metrics: bool) -> None:
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(self._writer, self._write_snapshot, snapshot, write_metrics)

    def _write_snapshot(self, snapshot: StatusSnapshot, write_metrics: bool) -> None:
        # Save first, so that a crash cannot lose a count that the user has seen.
        self.run_directory.save_status(snapshot.to_fields())
        if write_metrics:
            self._metrics.write_snapshot(snapshot)
        self.show_snapshot(snapshot)

    def _get_resignation(self) -> Resignation | None:
        if not self.config.selfplay.resignation.enabled:
            return None
        calibrator = self.selfplay.resignation
        return Resignation(calibrator.threshold, calibrator.false_rate, calibrator.checked_count)

    def _update_rates(self) -> Rates:
        counters = (
            self.clock.elapsed_seconds,
            *self.replay.totals,
            self.selfplay.throughput.evaluation_count,
            self.learner.train_state.samples,
        )
        self._counters.append(counters)
        seconds, *deltas = (new - old for new, old in zip(counters, self._counters[0], strict=True))
        seconds = max(seconds, _SNAPSHOT_INTERVAL_SECONDS)
        return Rates(*(max(0, delta) / seconds for delta in deltas))

    def _get_idle_reason(self, rates: Rates) -> str | None:
        """Return why the learner is not training, or None if it is."""
        if not self.cluster.plan.learners:
            return f"waiting for GPUs: the learner needs {self.config.learner.ranks}"
        required_roles: tuple[RoleName, ...] = ("replay", "learner", "self-play")
        for role in required_roles:
            actors = self._list_actors(role)
            unavailable = [actor for actor in actors if actor.state not in ("working", "waiting")]
            # One self-play worker is enough.
            if unavailable and (role != "self-play" or len(unavailable) == len(actors)):
                actor = unavailable[0]
                action = "respond" if actor.state == "unresponsive" else "start"
                return f"waiting for {actor.name} to {action} on {actor.node}"
        is_in_step = any(actor.state == "working" for actor in self._list_actors("learner"))
        if rates.samples == 0 and not is_in_step:
            return "waiting for self-play to finish more games"
        return None

    def _list_actors(self, role: RoleName) -> list[ActorStatus]:
        statuses = self.actors.statuses
        return [statuses[placement] for placement in statuses if placement.role == role]
