"""Holds the sample-to-insert ratio between training and self-play."""

import math

_BUFFERED_CHUNK_COUNT = 3


class RateLimiter:
    """Tells the learner and self-play when to wait for each other. Only the learner updates it.

    Each training step consumes `positions_per_step` inserted positions. The backlog is the number
    of positions that are inserted but not consumed.
    """

    def __init__(
        self,
        positions_per_step: float,
        min_positions: int,
        max_backlog: int,
        max_positions: float = math.inf,
    ) -> None:
        """Training starts at `min_positions`.

        Self-play waits above `max_backlog`, and ends above `max_positions`.
        """
        self._positions_per_step = positions_per_step
        self._min_positions = min(min_positions, max_positions)
        self._max_positions = max_positions
        # A limit below min_positions would stop self-play before training can start.
        self._base_max_backlog = max(max_backlog, min_positions)
        self._consumed_positions = 0.0
        self._chunk_step_count = 1

    def record_training(self, consumed_positions: float, chunk_step_count: int) -> None:
        """Record the learner's total consumption, and the steps that it takes in one call."""
        self._consumed_positions = consumed_positions
        self._chunk_step_count = chunk_step_count

    def get_available_steps(self, inserted_positions: int, reserved_steps: int = 0) -> int:
        """Return the steps that the learner may take after the `reserved_steps` in progress."""
        if inserted_positions < self._min_positions:
            return 0
        backlog = inserted_positions - self._consumed_positions
        return max(0, math.floor(backlog / self._positions_per_step) - reserved_steps)

    def can_insert(self, inserted_positions: int) -> bool:
        """Return whether self-play may continue."""
        return self.get_free_positions(inserted_positions) >= 0

    def get_free_positions(self, inserted_positions: int) -> float:
        """Return how many more may be inserted. The backlog's limit always covers a few chunks."""
        chunk_positions = self._chunk_step_count * self._positions_per_step
        max_backlog = max(self._base_max_backlog, _BUFFERED_CHUNK_COUNT * chunk_positions)
        return min(self._consumed_positions + max_backlog, self._max_positions) - inserted_positions
