"""Feeds the learner ranks, and collects their candidate models and checkpoints."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from go_engine.common.errors import KosumiError
from go_engine.model_io.model_file import Model
from go_engine.network.architecture import Architecture
from go_engine.network.calibration import get_calibration_count
from go_engine.network.shape import NetworkShape, grow_architecture
from kosumi.config.schema import Config
from kosumi.farm.actors import ActorLostError, ManagedActor, bind_role, put_argument
from kosumi.farm.cluster import Cluster
from kosumi.farm.controllers.chunks import ChunkSampler, TrainingChunk, ValidationSamples
from kosumi.farm.controllers.evaluator import CandidateModel, EvaluatorController
from kosumi.farm.controllers.replay import ReplayController
from kosumi.farm.controllers.storage import StorageController
from kosumi.farm.learner_role import LearnerRole
from kosumi.farm.notifier import Notifier
from kosumi.farm.placement import ActorPlacement
from kosumi.farm.supervisor import ActorSupervisor, wait_for_restart
from kosumi.monitoring.divergence import DivergencePolicy
from kosumi.monitoring.losses import LossTracker
from kosumi.run.budget import TrainingBudget
from kosumi.run.clock import RunClock
from kosumi.run.directory import RunDirectory
from kosumi.run.model_registry import ModelRegistry
from learner.checkpoint import Checkpoint, TrainState
from learner.settings import LearnerSettings
from replay.buffer import ReplayBuffer
from replay.rate_limiter import RateLimiter

_FINAL_CHECKPOINT_TIMEOUT_SECONDS = 120

logger = logging.getLogger(__name__)

type LearnerFactory = Callable[[Model, Architecture, LearnerSettings, Checkpoint, int], LearnerRole]


@dataclass(kw_only=True)
class LearnerController:
    run_directory: RunDirectory
    config: Config
    cluster: Cluster
    supervisor: ActorSupervisor
    notifier: Notifier
    clock: RunClock
    budget: TrainingBudget
    registry: ModelRegistry
    divergence: DivergencePolicy
    rate_limiter: RateLimiter
    replay: ReplayController
    evaluator: EvaluatorController
    storage: StorageController
    create_learner: LearnerFactory
    train_state: TrainState = field(default_factory=TrainState)
    loss_tracker: LossTracker = field(default_factory=LossTracker)
    shape: NetworkShape = field(init=False)  # of the learner's weights
    _ranks: Sequence[ManagedActor[LearnerRole]] = ()
    _is_ready: bool = False
    _candidate_step: int = 0  # of the last export
    _next_checkpoint_time: float = 0.0

    def __post_init__(self) -> None:
        self._chunks = ChunkSampler(self.replay, self.config.learner.batch)
        # The rate limiter needs the stored state even while the learners wait for GPUs.
        self._adopt_checkpoint(self.run_directory.recover_checkpoint())

    @property
    def learning_rate(self) -> float:
        """That of Muon or SGD, in the next step."""
        settings = self.config.learner
        schedule_factor = settings.schedule.get_lr_factor(self.train_state.steps)
        return settings.optimiser.trunk_rate * schedule_factor * self._get_lr_factor()

    async def run(self) -> None:
        """Train until the budget is used, and the gate has decided on the final weights.

        To move, to grow or to recover, restart all ranks from the last checkpoint.
        """
        restart_policy = self.supervisor.create_restart_policy()
        while True:
            await self.notifier.wait_until(lambda: self.cluster.plan.learners)
            placements = self.cluster.plan.learners
            try:
                await self._start_learners(placements)
                await self._train_until_restart(placements)
                if self.divergence.should_restore:
                    await self._restore_learners()
                    continue
                if not self._get_steps_left():
                    await self._evaluate_final_weights()
                    return
                await self._submit_checkpoint()
                self._stop_learners()
            except ActorLostError as error:
                self._stop_learners()
                await wait_for_restart(restart_policy, error, placements)

    async def finish(self) -> None:
        """Save a final checkpoint, after `run` has been cancelled."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FINAL_CHECKPOINT_TIMEOUT_SECONDS):
                if self._is_ready:
                    with contextlib.suppress(ActorLostError):
                        await self._submit_checkpoint()
                await self.storage.write_pending_checkpoint()
                self.train_state = self.storage.saved_state or self.train_state

    async def _start_learners(self, placements: Sequence[ActorPlacement]) -> None:
        self._ranks = ranks = [self.supervisor.create_actor(placement) for placement in placements]
        checkpoint = await self._recover_checkpoint()
        architecture = self._get_target_architecture()
        await asyncio.gather(
            *(self._build_rank(actor, architecture, checkpoint) for actor in ranks)
        )
        if (shape := NetworkShape.from_architecture(architecture)) != self.shape:
            step = self.train_state.steps
            logger.info("the network grew from %s to %s, at step %d", self.shape, shape, step)
            self.shape = shape
        if len(ranks) > 1:
            await self._init_process_group(placements[0].node.address)
        self._is_ready = True
        self._next_checkpoint_time = time.monotonic() + self.config.farm.checkpoint_seconds

    async def _build_rank(
        self, actor: ManagedActor[LearnerRole], architecture: Architecture, checkpoint: Checkpoint
    ) -> None:
        arguments = self.registry.best_model, architecture, self.config.learner, checkpoint
        thread_count = actor.placement.thread_count
        await actor.build_role(bind_role(self.create_learner, *arguments, thread_count))
        actor.group = self._ranks

    def _get_target_architecture(self) -> Architecture:
        """Return what the learner should train, which is never smaller than its weights."""
        # During the final decay, new weights would slow the run without having time to learn.
        config = self.config if self._get_decay_factor() < 1 else self.replay.stage_config
        return grow_architecture(config.model.network, self.shape, self.registry.best_shape)

    def _should_grow(self) -> bool:
        return NetworkShape.from_architecture(self._get_target_architecture()) != self.shape

    async def _init_process_group(self, address: str) -> None:
        port = await self._ranks[0].call(LearnerRole.start_rendezvous, address)
        await asyncio.gather(
            *(
                actor.call(LearnerRole.init_process_group, rank, address, port)
                for rank, actor in enumerate(self._ranks)
            )
        )

    def _stop_learners(self) -> None:
        self._is_ready = False
        for actor in self._ranks:
            actor.kill()

    async def _restore_learners(self) -> None:
        """Discard the diverged weights. Raises KosumiError if that has not helped before."""
        self._stop_learners()
        policy = self.divergence
        step = self.train_state.steps
        source = await self.storage.restore_learner(policy.known_good_step, self.train_state)
        message = f"training diverged by step {step:,}, and the learner was restored from {source}"
        optimizer = self.config.learner.optimiser
        last_rate = optimizer.trunk_rate * policy.lr_factor
        policy.record_restore(step)
        if policy.should_stop:
            key = f"learner.optimiser.{optimizer.rate_field}"
            raise KosumiError(f"{message}: resume with {key} below {last_rate:g}")
        logger.warning("%s, with 1/%g of the learning rates", message, 1 / policy.lr_factor)
        self.loss_tracker = LossTracker()

    async def _recover_checkpoint(self) -> Checkpoint:
        """Return an object reference to the newest checkpoint, and continue from its state."""
        await self.storage.wait_for_writes()
        stored = await asyncio.to_thread(self.run_directory.recover_checkpoint)
        return await asyncio.to_thread(put_argument, self._adopt_checkpoint(stored))

    def _adopt_checkpoint(self, checkpoint: Checkpoint | None) -> Checkpoint:
        if checkpoint is None:
            checkpoint = Checkpoint(
                self.run_directory.estimate_train_state(self.config.learner), b""
            )
        self.shape = checkpoint.shape or self.registry.best_shape
        # Clamp positions_used to the stored total, because shards may have been deleted.
        state = checkpoint.train_state
        positions_used = min(state.positions_used, self.replay.totals.position_count)
        self._set_train_state(state._replace(positions_used=positions_used))
        return checkpoint._replace(train_state=self.train_state)

    def _set_train_state(self, state: TrainState) -> None:
        self.train_state = state
        self.rate_limiter.record_training(state.positions_used, self._chunks.target_step_count)
        self.notifier.notify_all()

    async def _train_until_restart(self, placements: Sequence[ActorPlacement]) -> None:
        """Train on each chunk while the next one is prefetched."""
        export_step = self.train_state.steps
        prefetch = asyncio.create_task(self._fetch_chunk(self.train_state.steps))
        try:
            while self.cluster.plan.learners == placements and not self._should_grow():
                if self.divergence.should_restore or not self._get_steps_left():
                    return
                chunk = await prefetch
                next_state = self.train_state.advance(chunk.step_count, self.config.learner)
                step = next_state.steps
                prefetch = asyncio.create_task(self._fetch_chunk(step))
                if chunk.validation is not None:
                    await self._validate(chunk.validation)
                await self._train_chunk(chunk)
                self._set_train_state(next_state)
                if self.evaluator.should_export_candidate(step, step - export_step):
                    await self._export_candidate()
                    export_step = step
                if time.monotonic() >= self._next_checkpoint_time and not self.storage.is_writing:
                    await self._submit_checkpoint()
        finally:
            prefetch.cancel()

    async def _fetch_chunk(self, first_step: int) -> TrainingChunk:
        """Sample the chunk that starts at `first_step`, as soon as the rate limiter allows it."""

        def get_available_steps() -> float:
            reserved_steps = first_step - self.train_state.steps
            position_count = self.replay.totals.position_count
            allowed_steps = self.rate_limiter.get_available_steps(position_count, reserved_steps)
            return min(allowed_steps, max(0, self._get_steps_left() - reserved_steps))

        await self.notifier.wait_until(get_available_steps)
        return await self._chunks.sample_chunk(get_available_steps(), len(self._ranks))

    async def _validate(self, samples: ValidationSamples) -> None:
        start_time = time.monotonic()
        result = await self._ranks[0].call(LearnerRole.validate, samples.fresh, samples.trained)
        self.loss_tracker.record_losses("fresh", result.fresh_losses)
        self.loss_tracker.record_losses("trained", result.trained_losses)
        self.loss_tracker.record_policy_flatness(result.policy_flatness)
        self._chunks.record_validation(start_time)

    def _get_steps_left(self) -> float:
        return self.budget.get_steps_left(self.train_state, self.config.learner)

    def _get_decay_factor(self) -> float:
        """Return the final decay's factor, by the deadline or the budget, whichever is lower."""
        budget_factor = self.budget.get_lr_factor(self.train_state, self.config.farm.closing_share)
        return min(self.clock.learning_rate_factor, budget_factor)

    def _get_lr_factor(self) -> float:
        """Return the multiplier for the scheduled learning rates."""
        return self._get_decay_factor() * self.divergence.lr_factor

    async def _train_chunk(self, chunk: TrainingChunk) -> None:
        start_time = time.monotonic()
        stage = self.replay.stage_config
        freeze_batch_norm = len(stage.selfplay.get_time_fractions(stage.model)) > 1
        lr_factor = self._get_lr_factor()
        losses = await asyncio.gather(
            *(
                actor.call(LearnerRole.train, samples, freeze_batch_norm, lr_factor)
                for actor, samples in zip(self._ranks, chunk.samples, strict=True)
            )
        )
        if self._chunks.is_main_board(chunk.board_size):
            self.loss_tracker.record_losses("training", losses[0])
            policy_loss = self.loss_tracker.losses["training"]["policy"]
            self.divergence.record_loss(policy_loss, chunk.board_size, self.registry.best_number)
        self._chunks.record_training(chunk, start_time)

    async def _export_candidate(self) -> None:
        export_seconds = self.clock.elapsed_seconds
        sample_count = get_calibration_count(self.replay.stage_config.model.size)
        calibration = await self.replay.actor.call_by_reference(ReplayBuffer.sample, sample_count)
        model = await self._ranks[0].call_by_reference(LearnerRole.export_model, calibration)
        candidate = CandidateModel(model, self.shape, self.train_state.steps, export_seconds)
        self.evaluator.submit_candidate(candidate)
        self._candidate_step = candidate.step_count

    async def _evaluate_final_weights(self) -> None:
        await self.evaluator.wait_until_idle()
        if self.evaluator.last_evaluated_step != self.train_state.steps:
            await self._export_candidate()
            await self.evaluator.wait_until_idle()

    async def _submit_checkpoint(self) -> None:
        """Take a checkpoint. Training can continue while the storage actor writes it."""
        checkpoint = await self._ranks[0].call_by_reference(LearnerRole.create_checkpoint)
        # The last checkpoint before the candidate becomes known-good if the candidate is promoted.
        pinned_steps = self.divergence.known_good_step, self._candidate_step
        self.storage.submit_checkpoint(checkpoint, pinned_steps)
        self._next_checkpoint_time = time.monotonic() + self.config.farm.checkpoint_seconds
