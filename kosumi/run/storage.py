"""The storage role, which reads and writes a live run's large files on behalf of the driver."""

import dataclasses
import logging
from collections.abc import Sequence

from go_engine.common.errors import KosumiError
from go_engine.model_io.model_file import Model
from kosumi.config.schema import Config
from kosumi.run.continuation import create_training_record
from kosumi.run.directory import RunDirectory
from kosumi.run.rollback import restore_learner
from learner.checkpoint import Checkpoint, TrainState

logger = logging.getLogger(__name__)


class RunStorage:
    """Every method is idempotent, so a failed call can be retried."""

    def __init__(self, run: RunDirectory, config: Config) -> None:
        self._run = run
        self._config = config

    def save_checkpoint(
        self, checkpoint: Checkpoint, pinned_steps: Sequence[int] = ()
    ) -> TrainState:
        """Save `checkpoint`, and return its counters."""
        self._run.save_checkpoint(checkpoint, self._config.farm.keep_checkpoints, pinned_steps)
        return checkpoint.train_state

    def restore_learner(self, known_good_step: int, train_state: TrainState) -> str:
        return restore_learner(self._run, known_good_step, train_state)

    def save_model(
        self,
        number: int,
        model: Model,
        step_count: int,
        position_count: int,
        pinned: int | None,
        graph: bytes | None = None,
    ) -> Model:
        """Save `model` with its training record, and return it. Retention keeps model `pinned`.

        The record has the visits that `growth` has reached after `position_count` positions.
        `graph` replaces the model's own, if it is given.
        """
        record = create_training_record(self._config.resolve_growth(position_count), step_count)
        model = dataclasses.replace(model, graph=graph or model.graph, training=record)
        self._run.save_model(number, model, self._config.farm.keep_models, pinned)
        return model

    def load_model(self, number: int) -> Model:
        return Model.load(self._run.get_model_path(number))

    def find_valid_model(self, first_number: int, best_number: int) -> int:
        """Return the first number from `first_number` on that can be loaded, or `best_number`."""
        number = next(filter(self._is_valid, range(first_number, best_number)), best_number)
        if number != first_number:
            path = self._run.get_model_path(first_number)
            logger.warning("%s is missing or corrupt: the gate uses model %d", path, number)
        return number

    def _is_valid(self, number: int) -> bool:
        try:
            self.load_model(number)
        except KosumiError:
            return False
        return True
