"""The unit of work of a `SearchScheduler`: one position, its limits and its callbacks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from go_engine.rules.game import Game
from go_engine.search.searcher import MoveRestriction, Searcher


class SearchOptions(NamedTuple):
    """The parameters of one search. Its times count from its start, not from its submission."""

    visits: int
    seconds: float = math.inf
    priority: int = 0  # higher starts earlier
    restrictions: Sequence[MoveRestriction] = ()
    root_temperature_factor: float = 1.0
    first_report_seconds: float = math.inf
    report_interval_seconds: float = math.inf


class SearchJob(ABC):
    """A position to search. It ends with exactly one final `report`, or with one `abort`.

    The methods run on the scheduler's threads.
    """

    def __init__(self, board_size: int, options: SearchOptions) -> None:
        self.board_size = board_size
        self.options = options
        self.is_cancelled = False

    @abstractmethod
    def get_game(self) -> Game:
        """Return the position. This is called at the start, so a queued job need not hold it."""

    @abstractmethod
    def report(self, searcher: Searcher, slot: int, is_final: bool) -> None:
        """Read the results from `slot` of `searcher`, which is valid only during this call."""

    @abstractmethod
    def abort(self, error: Exception | None) -> None:
        """Handle `error`, or a cancellation before the start if it is None. Must not raise."""
