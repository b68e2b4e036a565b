"""Keeps the replay actor running, and tracks how many games it has stored."""

import asyncio
import contextlib
import logging
import time

import numpy as np

from kosumi.config.schema import Config
from kosumi.farm.actors import ActorLostError, RoleFactory, bind_role
from kosumi.farm.notifier import Notifier
from kosumi.farm.placement import ActorPlacement
from kosumi.farm.supervisor import ActorSupervisor, SupervisedActor
from kosumi.run.directory import RunDirectory
from replay.buffer import ReplayBuffer
from replay.shards import GameTotals, read_totals

_POLL_SECONDS = 2
_SIZE_FRACTIONS_MAX_AGE_SECONDS = 0.25
_FINISH_TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)


class ReplayController:
    def __init__(
        self,
        run: RunDirectory,
        config: Config,
        placement: ActorPlacement,
        supervisor: ActorSupervisor,
        notifier: Notifier,
        seeds: np.random.SeedSequence,
    ) -> None:
        def create_factory() -> RoleFactory[ReplayBuffer]:
            [seed] = seeds.spawn(1)
            return bind_role(ReplayBuffer, run.games_directory, config.model, config.replay, seed)

        self.actor = SupervisedActor(supervisor, placement, create_factory)
        self.totals = read_totals(run.games_directory)
        self._notifier = notifier
        self._rng = np.random.default_rng(seeds)
        self._size_fractions: dict[int, float] = {}
        self._size_fractions_expiry = 0.0
        self._stage_ends = config.stage_boundaries
        self._stage_configs = [config.resolve_stage(start) for start in (0, *self._stage_ends)]

    @property
    def stage_config(self) -> Config:
        """The settings of the current stage, which follows from the number of stored positions."""
        index = sum(self.totals.position_count >= end for end in self._stage_ends)
        return self._stage_configs[index]

    def record_totals(self, totals: GameTotals) -> None:
        """Record the actor's answer to a worker or to the driver. Answers arrive in any order."""
        if totals > self.totals:
            self.totals = totals
            self._notifier.notify_all()

    async def update_totals(self) -> None:
        """Ask the actor for its totals. If it has failed, this waits for its replacement."""
        self.record_totals(await self.actor.call(ReplayBuffer.get_totals))

    async def sample_board_size(self) -> int:
        """Sample a board size in proportion to its fraction of the recent positions."""
        if time.monotonic() >= self._size_fractions_expiry:  # a fast learner would ask too often
            self._size_fractions = await self.actor.call(ReplayBuffer.get_size_fractions)
            self._size_fractions_expiry = time.monotonic() + _SIZE_FRACTIONS_MAX_AGE_SECONDS
        sizes, fractions = zip(*self._size_fractions.items(), strict=True)
        return int(self._rng.choice(sizes, p=fractions))

    async def run(self) -> None:
        for problem in await self.actor.call(ReplayBuffer.get_problems):
            logger.warning("%s", problem)
        while True:
            await self.update_totals()
            await asyncio.sleep(_POLL_SECONDS)

    async def finish(self) -> None:
        """Read the final totals, after `run` has been cancelled and the workers have paused."""
        if (actor := self.actor.current) is not None:
            with contextlib.suppress(ActorLostError, TimeoutError):
                async with asyncio.timeout(_FINISH_TIMEOUT_SECONDS):
                    self.record_totals(await actor.call(ReplayBuffer.get_totals))
