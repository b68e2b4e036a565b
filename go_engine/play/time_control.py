"""Game clocks, and the time budget for each move."""

import math
from dataclasses import dataclass, field
from typing import Literal

# Both margins are left unused from every limit, for client, network and scheduling delays.
_LAG_SECONDS = 0.25
_RESERVE_FRACTION = 0.05
_EXPECTED_MOVES_PER_POINT = 1.3  # in a long game without resignation


@dataclass
class Clock:
    """One player's clock: main time, then `period_seconds` for every `period_stones` moves.

    A Fischer clock has no periods, and adds `increment_seconds` to the main time after each move.
    The budget never uses up a byo-yomi period, so the number of periods is not tracked.
    """

    system: Literal["absolute", "canadian", "byoyomi", "fischer"]
    main_seconds: float
    period_seconds: float = 0.0
    period_stones: int = 1
    increment_seconds: float = 0.0
    max_main_seconds: float = math.inf
    max_move_seconds: float = math.inf
    seconds_left: float = field(init=False)  # in main time or in the current period
    stones_left: int = field(init=False)  # 0 in main time

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Restore the time at the start of a game."""
        self.seconds_left = self.main_seconds
        self.stones_left = 0
        if not self.main_seconds and self.period_seconds:
            self._start_period()

    def set_time_left(self, seconds: float, count: int) -> None:
        """Apply GTP's `time_left`. `count` is 0 in main time, else the periods or stones left."""
        self.seconds_left = max(0.0, seconds)
        self.stones_left = {"byoyomi": min(count, 1), "fischer": 0}.get(self.system, count)

    def get_move_budget(self, move_count: int, area: int) -> float:
        """Return the seconds for the next move, after `move_count` moves on `area` points."""
        if self.stones_left:
            return _subtract_margins(self.seconds_left) / self.stones_left
        if self.seconds_left <= 0:
            return 0.0
        own_moves_left = max(area / 4, (_EXPECTED_MOVES_PER_POINT * area - move_count) / 2)
        overtime_per_move = _subtract_margins(self.period_seconds) / self.period_stones
        usable_seconds = _subtract_margins(self.seconds_left)
        main_per_move = usable_seconds / own_moves_left + _subtract_margins(self.increment_seconds)
        # The increment is added only after the move, so the move must fit in the time left.
        max_seconds = min(usable_seconds, _subtract_margins(self.max_move_seconds))
        return min(main_per_move, max_seconds) + overtime_per_move

    def record_move(self, elapsed_seconds: float) -> None:
        """Charge one move to the clock. This is needed because some clients omit `time_left`."""
        self.seconds_left += self.increment_seconds - elapsed_seconds
        self.seconds_left = min(self.seconds_left, self.max_main_seconds)
        if self.period_seconds and not self.stones_left and self.seconds_left <= 0:
            self.seconds_left += self.period_seconds  # the overrun counts against the first period
            self.stones_left = self.period_stones
        if self.stones_left:
            self.stones_left -= 1
            if not self.stones_left and self.period_seconds:
                self._start_period()

    def _start_period(self) -> None:
        self.seconds_left = self.period_seconds
        self.stones_left = self.period_stones


def _subtract_margins(seconds: float) -> float:
    return max(0.0, seconds * (1 - _RESERVE_FRACTION) - _LAG_SECONDS)
