"""Writes checkpoints in the background, through the storage actor."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from kosumi.farm.actors import ArgumentLostError
from kosumi.farm.notifier import Notifier
from kosumi.farm.supervisor import SupervisedActor
from kosumi.run.storage import RunStorage
from learner.checkpoint import Checkpoint, TrainState

logger = logging.getLogger(__name__)


@dataclass(kw_only=True)
class StorageController:
    actor: SupervisedActor[RunStorage]
    notifier: Notifier
    saved_state: TrainState | None = None  # of the last checkpoint that this start has written
    _pending_checkpoint: Checkpoint | None = None
    _pinned_steps: Sequence[int] = ()

    @property
    def is_writing(self) -> bool:
        return self._pending_checkpoint is not None

    def submit_checkpoint(self, checkpoint: Checkpoint, pinned_steps: Sequence[int]) -> None:
        """Queue an object reference for writing. It replaces one whose write has not begun."""
        self._pending_checkpoint = checkpoint
        self._pinned_steps = pinned_steps
        self.notifier.notify_all()

    async def wait_for_writes(self) -> None:
        await self.notifier.wait_until(lambda: not self.is_writing)

    async def restore_learner(self, known_good_step: int, train_state: TrainState) -> str:
        """Make the known-good weights the newest checkpoint, and describe their source."""
        await self.wait_for_writes()
        self.saved_state = None
        return await self.actor.call(RunStorage.restore_learner, known_good_step, train_state)

    async def run(self) -> None:
        await self.actor.start()
        while True:
            await self.notifier.wait_until(lambda: self.is_writing)
            await self.write_pending_checkpoint()

    async def write_pending_checkpoint(self) -> None:
        """Only `run` calls this, until it has been cancelled."""
        if (checkpoint := self._pending_checkpoint) is None:
            return
        try:
            self.saved_state = await self.actor.call(
                RunStorage.save_checkpoint, checkpoint, self._pinned_steps
            )
        except ArgumentLostError:
            logger.warning("a checkpoint was lost with the learner's node")
        if self._pending_checkpoint is checkpoint:
            self._pending_checkpoint = None
        self.notifier.notify_all()
