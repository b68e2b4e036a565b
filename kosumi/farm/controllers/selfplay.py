"""Runs a self-play worker on every planned placement."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from go_engine.network.shape import NetworkShape
from kosumi.farm.actors import ActorLostError, ManagedActor, RoleFactory, bind_role
from kosumi.farm.cluster import Cluster
from kosumi.farm.controllers.replay import ReplayController
from kosumi.farm.notifier import Notifier
from kosumi.farm.placement import ActorPlacement, PlacementPlan
from kosumi.farm.supervisor import ActorSupervisor, SupervisedActor
from kosumi.run.model_registry import ModelRegistry
from replay.buffer import ReplayBuffer
from replay.rate_limiter import RateLimiter
from selfplay.producer import GameProducer, SelfPlayReport, WorkerFactory
from selfplay.resignation import ResignThresholdCalibrator
from selfplay.settings import SelfPlaySettings
from selfplay.statistics import RecentGames, SelfPlayThroughput

_MIN_INTERVAL_SECONDS = 0.5
_MAX_REPORTS_PER_SECOND = 100  # over all workers; each costs the head two calls and a disk sync
_RETRY_SECONDS = 0.5
_FAILURES_BEFORE_WARNING = 5
_FINISH_TIMEOUT_SECONDS = 5

logger = logging.getLogger(__name__)


class _WorkerSetup(NamedTuple):
    """What a worker's trees and backends are built for. A change requires a new role."""

    settings: SelfPlaySettings
    board_size: int
    shape: NetworkShape


@dataclass(kw_only=True)
class SelfPlayController:
    cluster: Cluster
    supervisor: ActorSupervisor
    notifier: Notifier
    seeds: np.random.SeedSequence
    registry: ModelRegistry
    rate_limiter: RateLimiter
    replay: ReplayController
    resignation: ResignThresholdCalibrator
    create_worker: WorkerFactory
    throughput: SelfPlayThroughput = field(default_factory=SelfPlayThroughput)
    recent_games: RecentGames = field(default_factory=RecentGames)
    _workers: dict[ActorPlacement, "_WorkerController"] = field(default_factory=dict)

    async def run(self) -> None:
        """Start and cancel workers to match the placement plan, as nodes join and leave."""
        tasks: dict[ActorPlacement, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                plan = self.cluster.plan
                for placement in tasks.keys() - plan.workers:
                    tasks.pop(placement).cancel()
                    self._workers.pop(placement).actor.close()
                for placement in plan.workers - tasks.keys():
                    self._workers[placement] = worker = _WorkerController(self, placement)
                    tasks[placement] = group.create_task(worker.run())
                await self._wait_for_new_plan(plan)

    async def finish(self) -> None:
        """Store the finished games and stop the workers, after `run` has been cancelled."""
        await asyncio.gather(*(worker.finish() for worker in self._workers.values()))

    def get_game_count(self, placement: ActorPlacement) -> int:
        return self._workers[placement].game_count if placement in self._workers else 0

    def get_worker_setup(self) -> _WorkerSetup:
        config = self.replay.stage_config
        return _WorkerSetup(config.selfplay, config.model.size, self.registry.best_shape)

    def get_interval_seconds(self) -> float:
        return max(_MIN_INTERVAL_SECONDS, len(self._workers) / _MAX_REPORTS_PER_SECOND)

    def get_position_budget(self) -> float:
        """Return each worker's part of the positions that the rate limiter still allows."""
        free_positions = self.rate_limiter.get_free_positions(self.replay.totals.position_count)
        return free_positions / len(self._workers)

    def can_play(self) -> bool:
        return self.rate_limiter.can_insert(self.replay.totals.position_count)

    def record_report(self, report: SelfPlayReport) -> None:
        self.resignation.record_samples(report.no_resign_samples)
        self.throughput.add(report.throughput)
        self.recent_games.record_games(report.summaries)
        self.replay.record_totals(report.totals)

    async def _wait_for_new_plan(self, plan: PlacementPlan) -> None:
        await self.notifier.wait_until(lambda: self.cluster.plan is not plan)


class _WorkerController:
    """Paces one worker, and keeps its model and its link to the replay actor up to date."""

    def __init__(self, parent: SelfPlayController, placement: ActorPlacement) -> None:
        self.actor = SupervisedActor(parent.supervisor, placement, self._create_factory)
        self.game_count = 0
        self._parent = parent
        self._placement = placement
        self._store_failure_count = 0

    async def run(self) -> None:
        parent = self._parent
        await self.actor.start()
        while True:
            if not parent.can_play():
                await self.actor.run_with_retry(self._pause)
                await parent.notifier.wait_until(parent.can_play)
            await self.actor.run_with_retry(self._play_interval)

    async def finish(self) -> None:
        if (actor := self.actor.current) is not None:
            with contextlib.suppress(ActorLostError, TimeoutError):
                async with asyncio.timeout(_FINISH_TIMEOUT_SECONDS):
                    if (report := await actor.call(GameProducer.pause)) is not None:
                        self._record_report(report)
        self.actor.close()

    def _create_factory(self) -> RoleFactory[GameProducer]:
        parent = self._parent
        self._model_number = parent.registry.best_number
        self._setup = parent.get_worker_setup()
        self._connected_replay: ManagedActor[ReplayBuffer] | None = None
        self._earlier_game_count = self.game_count
        return bind_role(
            GameProducer,
            parent.create_worker,
            parent.registry.best_model,
            self._model_number,
            self._setup.settings,
            parent.seeds.spawn(1)[0],
            self._placement.thread_count,
            self._setup.board_size,
        )

    async def _play_interval(self, actor: ManagedActor[GameProducer]) -> None:
        parent, registry = self._parent, self._parent.registry
        if self._setup != parent.get_worker_setup():
            await self._pause(actor)
            await actor.build_role(self._create_factory())
        elif self._model_number != registry.best_number:
            self._model_number = registry.best_number
            await actor.call(GameProducer.load_model, registry.best_model, self._model_number)
        await self._connect(actor)
        report = await actor.call(
            GameProducer.play,
            parent.get_interval_seconds(),
            parent.resignation.threshold,
            parent.get_position_budget(),
        )
        await self._handle_report(report)

    async def _pause(self, actor: ManagedActor[GameProducer]) -> None:
        """Stop the worker's games, and wait until the finished ones are stored."""
        report = None
        while report is None:
            await self._connect(actor)
            report = await actor.call(GameProducer.pause)
            await self._handle_report(report)

    async def _connect(self, actor: ManagedActor[GameProducer]) -> None:
        replay = self._parent.replay.actor.current
        if replay is not None and replay is not self._connected_replay:
            await actor.call(GameProducer.connect, replay.expose_method(ReplayBuffer.add_games))
            self._connected_replay = replay

    async def _handle_report(self, report: SelfPlayReport | None) -> None:
        """Record `report`. None means that the worker could not store its games."""
        if report is not None:
            self._store_failure_count = 0
            self._record_report(report)
            return
        self._store_failure_count += 1
        if self._store_failure_count == _FAILURES_BEFORE_WARNING:
            logger.warning("%s cannot send its games to the replay actor", self._placement)
        await self._parent.replay.update_totals()
        await asyncio.sleep(_RETRY_SECONDS)

    def _record_report(self, report: SelfPlayReport) -> None:
        self.game_count = self._earlier_game_count + report.stored_game_count
        self._parent.record_report(report)
