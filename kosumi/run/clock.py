"""A run's training time and its deadline."""

import math
import time
from collections.abc import Callable


class RunClock:
    def __init__(
        self,
        elapsed_seconds: float,
        deadline: float | None,
        decay_fraction: float,
        get_time: Callable[[], float] = time.monotonic,
    ) -> None:
        """Continue from the `elapsed_seconds` of earlier starts, until `deadline` on `get_time`.

        The learning rates decay to 0 during the final `decay_fraction` of the remaining time.
        """
        self._get_time = get_time
        self._start_time = get_time() - elapsed_seconds
        self._deadline = math.inf if deadline is None else deadline
        self._decay_seconds = 0 if deadline is None else decay_fraction * max(0, self.seconds_left)

    @property
    def elapsed_seconds(self) -> float:
        """The training time, summed over all starts."""
        return self._get_time() - self._start_time

    @property
    def seconds_left(self) -> float:
        """Infinite without a deadline."""
        return self._deadline - self._get_time()

    @property
    def learning_rate_factor(self) -> float:
        if not self._decay_seconds:
            return 1
        return min(max(self.seconds_left / self._decay_seconds, 0), 1)
