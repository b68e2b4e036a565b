"""Connects the controllers, runs them on one event loop, and shuts them down in order."""

import asyncio
import contextlib
import gc
import logging
import math
import signal
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from ray.autoscaler.sdk import request_resources

from evaluator.history import get_last_rollback_number
from evaluator.promotion import PromotionPolicy
from go_engine.common.errors import KosumiError, format_error
from go_engine.network.shape import NetworkShape
from kosumi.farm.actors import bind_role, put_argument
from kosumi.farm.cluster import POLL_SECONDS, Cluster
from kosumi.farm.controllers.anchor import AnchorController
from kosumi.farm.controllers.evaluator import EvaluatorController
from kosumi.farm.controllers.learner import LearnerController, LearnerFactory
from kosumi.farm.controllers.replay import ReplayController
from kosumi.farm.controllers.selfplay import SelfPlayController
from kosumi.farm.controllers.storage import StorageController
from kosumi.farm.core_balancer import balance_learner_threads
from kosumi.farm.learner_role import LearnerRole
from kosumi.farm.monitor import Monitor
from kosumi.farm.notifier import Notifier
from kosumi.farm.supervisor import ActorSupervisor, SupervisedActor
from kosumi.monitoring.divergence import DivergencePolicy
from kosumi.monitoring.logs import ProblemLog
from kosumi.monitoring.metrics_history import read_metrics
from kosumi.monitoring.snapshot import StatusSnapshot
from kosumi.run.budget import UNLIMITED_BUDGET, TrainingBudget
from kosumi.run.clock import RunClock
from kosumi.run.match_history import MatchHistory
from kosumi.run.model_registry import ModelRegistry
from kosumi.run.startup import RunContext
from kosumi.run.storage import RunStorage
from replay.rate_limiter import RateLimiter
from selfplay.producer import WorkerFactory
from selfplay.resignation import ResignThresholdCalibrator
from selfplay.worker import SelfPlayWorker

_BALANCE_INTERVAL_SECONDS = 90  # a start, and then the minute that the busy shares cover

logger = logging.getLogger(__name__)


class Display(Protocol):
    is_pipe_broken: bool  # nothing reads standard output any more, which stops the run

    def show_snapshot(self, snapshot: StatusSnapshot) -> None: ...


def run_farm(
    context: RunContext,
    deadline: float | None,
    problems: ProblemLog,
    display: Display,
    budget: TrainingBudget,
) -> None:
    """Train until `time.monotonic()` reaches `deadline`, `budget` is used, or a signal arrives."""

    async def run_driver() -> None:
        cluster = Cluster(context.config)
        await cluster.update_plan()
        await Driver(context, deadline, cluster, problems, display, budget=budget).run()

    for problem in context.problems:
        logger.warning("%s", problem)
    with _request_gpus(context.config.farm.request_gpus):
        asyncio.run(run_driver())


@contextlib.contextmanager
def _request_gpus(gpu_count: int) -> Iterator[None]:
    """Ask the autoscaler for GPUs, and withdraw the request so that idle nodes are released."""
    if gpu_count:
        request_resources(bundles=[{"GPU": 1}] * gpu_count)
    try:
        yield
    finally:
        if gpu_count:
            request_resources(bundles=[])


class Driver:
    def __init__(
        self,
        context: RunContext,
        deadline: float | None,
        cluster: Cluster,
        problems: ProblemLog,
        display: Display,
        create_worker: WorkerFactory = SelfPlayWorker,
        create_learner: LearnerFactory = LearnerRole,
        budget: TrainingBudget = UNLIMITED_BUDGET,
    ) -> None:
        run, config = context.run, context.config
        farm = config.farm
        self._cluster = cluster
        self._display = display
        self._stop_reasons: asyncio.Queue[str] = asyncio.Queue()
        self._notifier = notifier = Notifier()
        self._supervisor = supervisor = ActorSupervisor(farm)
        seeds = np.random.SeedSequence(config.seed, spawn_key=(context.start_id,))
        registry = ModelRegistry(
            run.get_best_model_number(),
            put_argument(context.best_model),
            NetworkShape.from_architecture(context.best_model.spec.network),
        )
        history = MatchHistory(run)
        self._clock = clock = RunClock(run.read_elapsed_seconds(), deadline, farm.closing_share)
        rate_limiter = RateLimiter(
            config.learner.positions_per_step,
            farm.first_positions,
            farm.backlog_positions,
            budget.position_count,
        )
        self._replay = replay = ReplayController(
            run, config, cluster.plan.replay, supervisor, notifier, seeds
        )
        storage_actor = SupervisedActor(
            supervisor,
            cluster.plan.replay._replace(role="storage"),
            lambda: bind_role(RunStorage, run, config),
        )
        self._storage = StorageController(actor=storage_actor, notifier=notifier)
        self._selfplay = SelfPlayController(
            cluster=cluster,
            supervisor=supervisor,
            notifier=notifier,
            seeds=seeds,
            registry=registry,
            rate_limiter=rate_limiter,
            replay=replay,
            resignation=ResignThresholdCalibrator(config.selfplay.resignation),
            create_worker=create_worker,
        )
        self._evaluator = EvaluatorController(
            config=config,
            cluster=cluster,
            supervisor=supervisor,
            notifier=notifier,
            seeds=seeds,
            clock=clock,
            registry=registry,
            history=history,
            policy=PromotionPolicy(
                min_export_interval=farm.first_candidate_steps,
                max_export_interval=farm.candidate_steps,
                max_cpu_fraction=farm.gate_share,
                gate=config.gate,
                first_reference=get_last_rollback_number(history.matches),
            ),
            replay=replay,
            storage=storage_actor,
        )
        divergence = DivergencePolicy(farm.restore_limit, history.matches)
        divergence.record_metrics(read_metrics(run, config))
        self._learner = LearnerController(
            run_directory=run,
            config=config,
            cluster=cluster,
            supervisor=supervisor,
            notifier=notifier,
            clock=clock,
            registry=registry,
            budget=budget,
            divergence=divergence,
            rate_limiter=rate_limiter,
            replay=replay,
            evaluator=self._evaluator,
            storage=self._storage,
            create_learner=create_learner,
        )
        self._anchor = AnchorController(
            settings=config.anchor,
            actor=self._evaluator.create_actor(cluster.plan.replay._replace(role="anchor")),
            clock=clock,
            registry=registry,
            history=history,
            learner=self._learner,
        )
        self._monitor = Monitor(
            run_directory=run,
            config=config,
            cluster=cluster,
            actors=supervisor.table,
            clock=clock,
            registry=registry,
            history=history,
            replay=replay,
            selfplay=self._selfplay,
            learner=self._learner,
            problems=problems,
            show_snapshot=display.show_snapshot,
        )

    def request_stop(self, reason: str) -> None:
        """Make `run` finish cleanly. `reason` starts with "stopped"."""
        self._stop_reasons.put_nowait(reason)

    async def run(self) -> None:
        gc.freeze()  # a full collection of the imported modules would stall the event loop
        try:
            with self._handle_stop_signals():
                reason = await self._run_until_stopped()
            await self._evaluator.finish()
            await self._selfplay.finish()
            await self._replay.finish()
            await self._learner.finish()
        except (KosumiError, OSError) as error:
            with contextlib.suppress(OSError):
                await self._monitor.finish(f"stopped by an error: {format_error(error)}")
            raise
        logger.info("%s", reason)
        await self._monitor.finish(reason)

    @contextlib.contextmanager
    def _handle_stop_signals(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        numbers = signal.SIGINT, signal.SIGTERM
        for number in numbers:
            loop.add_signal_handler(number, self.request_stop, f"stopped by {number.name}")
        # This handler stays, because a closing terminal sends SIGHUP twice. `nohup` disables it.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            loop.add_signal_handler(signal.SIGHUP, self.request_stop, "stopped by SIGHUP")
        try:
            yield
        finally:
            for number in numbers:  # a second Ctrl-C then interrupts the shutdown
                loop.remove_signal_handler(number)

    async def _run_until_stopped(self) -> str:
        """Run every controller, and return the reason for stopping."""
        if math.isfinite(seconds_left := self._clock.seconds_left):
            loop = asyncio.get_running_loop()
            loop.call_later(seconds_left, self.request_stop, "stopped at the time limit")
        coroutines = (
            self._poll_cluster(),
            self._poll_display(),
            self._balance_cores(),
            self._replay.run(),
            self._selfplay.run(),
            self._train_within_budget(),
            self._evaluator.run(),
            self._storage.run(),
            self._anchor.run(),
            self._monitor.run(),
        )
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(coroutine) for coroutine in coroutines]
                reason = await self._stop_reasons.get()
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as errors:
            raise _get_first_error(errors) from None
        return reason

    async def _train_within_budget(self) -> None:
        await self._learner.run()
        self.request_stop("stopped at the end of the budget")

    async def _poll_cluster(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self._cluster.update_plan()
            self._supervisor.table.remove_stopped(self._cluster.plan.placements)
            self._notifier.notify_all()

    async def _poll_display(self) -> None:
        while not self._display.is_pipe_broken:
            await asyncio.sleep(POLL_SECONDS)
        self.request_stop("stopped because standard output was closed")

    async def _balance_cores(self) -> None:
        """Move cores between the learner and self-play, unless the user has set their number."""
        if self._cluster.learner_threads is not None:
            return
        while self._clock.seconds_left > 2 * _BALANCE_INTERVAL_SECONDS:
            await asyncio.sleep(_BALANCE_INTERVAL_SECONDS)
            busy_shares = self._supervisor.table.busy_shares
            if thread_count := balance_learner_threads(self._cluster.plan, busy_shares):
                logger.info("each learner rank now gets %d threads", thread_count)
                self._cluster.learner_threads = thread_count


def _get_first_error(error: BaseException) -> BaseException:
    return _get_first_error(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
