"""Samples the learner's data in chunks of several steps, with validation samples at intervals."""

import time
from typing import NamedTuple

from kosumi.farm.controllers.replay import ReplayController
from replay.buffer import ReplayBuffer
from replay.samples import PackedSamples

_CHUNK_SECONDS = 0.5
_MAX_CHUNK_POINTS = 10_000_000  # samples times board points; they decode to about 300 MB
_VALIDATION_INTERVAL_SECONDS = 5
_MAX_VALIDATION_TIME_FRACTION = 0.05  # lengthens the interval for large networks
_MAX_VALIDATION_SAMPLES = 128


class ValidationSamples(NamedTuple):
    fresh: PackedSamples  # from games that have not been sampled yet
    trained: PackedSamples  # from the whole window


class TrainingChunk(NamedTuple):
    """The samples for one call to each rank."""

    step_count: int
    board_size: int
    samples: list[PackedSamples]  # by rank, as object references
    validation: ValidationSamples | None


class ChunkSampler:
    def __init__(self, replay: ReplayController, batch_size: int) -> None:
        self._replay = replay
        self._batch_size = batch_size
        self._next_validation_time = 0.0
        self.target_step_count = 1

    async def sample_chunk(self, max_step_count: float, rank_count: int) -> TrainingChunk:
        board_size = await self._replay.sample_board_size()
        step_count = max(1, int(min(max_step_count, self.target_step_count)))
        validation = await self._sample_validation(board_size)
        sample_count = step_count * self._batch_size
        samples = [
            await self._replay.actor.call_by_reference(
                ReplayBuffer.sample, sample_count, board_size
            )
            for _ in range(rank_count)
        ]
        return TrainingChunk(step_count, board_size, samples, validation)

    def is_main_board(self, board_size: int) -> bool:
        """Losses on different board sizes are not comparable, so only one size is tracked."""
        return board_size == self._replay.stage_config.model.size

    def record_training(self, chunk: TrainingChunk, start_time: float) -> None:
        """Size the next chunks to take about `_CHUNK_SECONDS`."""
        target_steps = _CHUNK_SECONDS * chunk.step_count / (time.monotonic() - start_time)
        max_steps = _MAX_CHUNK_POINTS / (self._batch_size * chunk.board_size**2)
        self.target_step_count = max(1, int(min(target_steps, max_steps)))

    def record_validation(self, start_time: float) -> None:
        min_interval = (time.monotonic() - start_time) / _MAX_VALIDATION_TIME_FRACTION
        self._next_validation_time = max(self._next_validation_time, start_time + min_interval)

    async def _sample_validation(self, board_size: int) -> ValidationSamples | None:
        if time.monotonic() < self._next_validation_time or not self.is_main_board(board_size):
            return None
        replay = self._replay.actor
        sample_count = min(_MAX_VALIDATION_SAMPLES, self._batch_size)
        fresh = await replay.call(ReplayBuffer.sample_fresh, sample_count, board_size)
        if fresh is None:
            return None
        self._next_validation_time = time.monotonic() + _VALIDATION_INTERVAL_SECONDS
        trained = await replay.call(ReplayBuffer.sample, sample_count, board_size)
        return ValidationSamples(fresh, trained)
