"""The interface through which long operations report progress."""

from collections.abc import Iterable, Iterator
from typing import Protocol


class ProgressTracker(Protocol):
    """A progress display. The command line supplies one, so that library code never prints."""

    def __call__[Item](self, items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
        """Yield `items`, and report how many of `total` have been consumed."""
