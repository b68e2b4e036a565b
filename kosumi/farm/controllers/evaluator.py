"""Plays each candidate model through the gate, and promotes those that pass."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evaluator.gate import Evaluator, GateResult, tighten_gate
from evaluator.history import MatchRecord
from evaluator.promotion import PromotionDecision, PromotionPolicy
from go_engine.model_io.model_file import Model
from go_engine.network.shape import NetworkShape
from kosumi.config.schema import Config
from kosumi.farm.actors import ArgumentLostError, RoleFactory, bind_role
from kosumi.farm.cluster import Cluster
from kosumi.farm.controllers.replay import ReplayController
from kosumi.farm.notifier import Notifier
from kosumi.farm.placement import ActorPlacement
from kosumi.farm.supervisor import ActorSupervisor, SupervisedActor
from kosumi.run.clock import RunClock
from kosumi.run.match_history import MatchHistory
from kosumi.run.model_registry import ModelRegistry
from kosumi.run.storage import RunStorage

_FINISH_TIMEOUT_SECONDS = 60

logger = logging.getLogger(__name__)


class CandidateModel(NamedTuple):
    model: Model  # an object reference
    shape: NetworkShape
    step_count: int
    export_seconds: float  # the run's elapsed time when the export began


@dataclass(kw_only=True)
class EvaluatorController:
    config: Config
    cluster: Cluster
    supervisor: ActorSupervisor
    notifier: Notifier
    seeds: np.random.SeedSequence
    clock: RunClock
    registry: ModelRegistry
    history: MatchHistory
    policy: PromotionPolicy
    replay: ReplayController
    storage: SupervisedActor[RunStorage]
    _candidate: CandidateModel | None = None
    _decision_task: asyncio.Task[None] | None = None

    @property
    def last_evaluated_step(self) -> int:
        """The step count of the last candidate that the gate decided on, or 0."""
        gate_matches = (match for match in reversed(self.history.matches) if not match.is_anchor)
        return next((match.step_count for match in gate_matches), 0)

    def should_export_candidate(self, step_count: int, steps_since_export: int) -> bool:
        """No candidate is queued behind another, so the gate always tests the newest weights."""
        return self._candidate is None and self.policy.should_export_candidate(
            step_count,
            steps_since_export,
            self.clock.elapsed_seconds,
            self.clock.seconds_left,
            self.supervisor.table.cpu_seconds,
        )

    def submit_candidate(self, candidate: CandidateModel) -> None:
        self._candidate = candidate
        self.notifier.notify_all()

    async def wait_until_idle(self) -> None:
        await self.notifier.wait_until(lambda: self._candidate is None)

    def create_actor(self, placement: ActorPlacement) -> SupervisedActor[Evaluator]:
        def create_factory() -> RoleFactory[Evaluator]:
            [seed] = self.seeds.spawn(1)
            return bind_role(Evaluator, self.config.selfplay.backend, seed, placement.thread_count)

        return SupervisedActor(self.supervisor, placement, create_factory)

    async def run(self) -> None:
        while True:
            await self._run_until_moved(self.cluster.plan.evaluator)

    async def finish(self) -> None:
        """Wait until the last decision is recorded, after `run` has been cancelled."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._wait_for_decision_task(), _FINISH_TIMEOUT_SECONDS)

    async def _run_until_moved(self, placement: ActorPlacement) -> None:
        with contextlib.closing(self.create_actor(placement)) as actor:
            async with asyncio.TaskGroup() as group:
                task = group.create_task(self._evaluate_candidates(actor))
                await self.notifier.wait_until(lambda: self.cluster.plan.evaluator != placement)
                task.cancel()

    async def _evaluate_candidates(self, actor: SupervisedActor[Evaluator]) -> None:
        await actor.call(Evaluator.warm_up, self.registry.best_model, self.config.gate)
        while True:
            await self._wait_for_decision_task()
            await self.notifier.wait_until(lambda: self._candidate)
            assert self._candidate is not None
            with self._discard_lost_candidate():
                decision = await self._decide_promotion(actor, self._candidate)
                graph = None
                if decision.is_promoted:
                    graph = await actor.call(Evaluator.verify_graph, self._candidate.model)
                # Cancellation must not separate a stored model from its match records.
                recording = self._record_decision(self._candidate, decision, graph)
                self._decision_task = asyncio.create_task(recording)

    async def _wait_for_decision_task(self) -> None:
        if self._decision_task is not None:
            with self._discard_lost_candidate():
                await asyncio.shield(self._decision_task)
            self._decision_task = None

    @contextlib.contextmanager
    def _discard_lost_candidate(self) -> Iterator[None]:
        try:
            yield
        except ArgumentLostError:
            logger.warning("a candidate model was lost with the learner's node")
            self._candidate = None

    async def _decide_promotion(
        self, actor: SupervisedActor[Evaluator], candidate: CandidateModel
    ) -> PromotionDecision:
        best_number = self.registry.best_number
        board_size = self.replay.stage_config.model.size
        settings = tighten_gate(self.config.gate, self.clock.elapsed_seconds)

        async def play_gate(opponent_number: int) -> GateResult:
            models = candidate.model, await self._load_model(opponent_number)
            return await actor.call(Evaluator.evaluate_candidate, *models, settings, board_size)

        async def find_model(first_number: int) -> int:
            return await self.storage.call(RunStorage.find_valid_model, first_number, best_number)

        return await self.policy.decide_promotion(best_number, play_gate, find_model)

    async def _load_model(self, number: int) -> Model:
        if number == self.registry.best_number:
            return self.registry.best_model
        return await self.storage.call_by_reference(RunStorage.load_model, number)

    async def _record_decision(
        self, candidate: CandidateModel, decision: PromotionDecision, graph: bytes | None
    ) -> None:
        seconds = self.clock.elapsed_seconds
        player: int | str = f"candidate at {seconds:.3f} s"
        if decision.is_promoted:
            player = await self._promote_candidate(candidate, graph)
            self.policy.last_promotion_seconds = seconds
        for opponent, score in decision.scores.items():
            match = MatchRecord(seconds, candidate.step_count, player, opponent, score)
            await asyncio.to_thread(self.history.record_match, match)
        self.policy.gate_seconds = self.clock.elapsed_seconds - candidate.export_seconds
        self._candidate = None
        self.notifier.notify_all()

    async def _promote_candidate(self, candidate: CandidateModel, graph: bytes | None) -> int:
        """Store `candidate`, make it the best model, and return its number."""
        number = self.registry.best_number + 1
        model = await self.storage.call_by_reference(
            RunStorage.save_model,
            number,
            candidate.model,
            candidate.step_count,
            self.replay.totals.position_count,
            self.policy.get_regression_reference(number),
            graph,
        )
        self.registry.record_promotion(model, candidate.shape)
        logger.info("promoted model %d, from step %d", number, candidate.step_count)
        return number
