"""Periodically plays the best model against an external engine, which anchors the ratings."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass

from evaluator.gate import Evaluator
from evaluator.history import MatchRecord
from evaluator.settings import AnchorSettings
from go_engine.common.errors import KosumiError
from kosumi.farm.controllers.learner import LearnerController
from kosumi.farm.supervisor import SupervisedActor
from kosumi.run.clock import RunClock
from kosumi.run.match_history import MatchHistory
from kosumi.run.model_registry import ModelRegistry

logger = logging.getLogger(__name__)


@dataclass(kw_only=True)
class AnchorController:
    settings: AnchorSettings
    actor: SupervisedActor[Evaluator]  # not the gate's, which must not wait for a slow engine
    clock: RunClock
    registry: ModelRegistry
    history: MatchHistory
    learner: LearnerController

    async def run(self) -> None:
        if (opponent := self.settings.opponent) is None:
            return
        anchor_times = (match.seconds for match in self.history.matches if match.is_anchor)
        last_match_seconds = max(anchor_times, default=0.0)
        with contextlib.closing(self.actor):
            while True:
                due_seconds = last_match_seconds + 60 * self.settings.every_minutes
                await asyncio.sleep(due_seconds - self.clock.elapsed_seconds)
                await self._play_match(opponent)
                last_match_seconds = self.clock.elapsed_seconds

    async def _play_match(self, opponent: str) -> None:
        model_number = self.registry.best_number
        step_count = self.learner.train_state.steps
        try:
            score = await self.actor.call(
                Evaluator.play_anchor_match, self.registry.best_model, self.settings
            )
        except KosumiError as error:
            logger.warning("the match against the anchor opponent failed: %s", error)
            return
        seconds = self.clock.elapsed_seconds
        match = MatchRecord(seconds, step_count, model_number, opponent, score)
        await asyncio.to_thread(self.history.record_match, match)
