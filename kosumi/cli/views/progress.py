"""The progress display of all long-running commands."""

import time
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

_LOG_INTERVAL_SECONDS = 15


def track_progress[Item](
    items: Iterable[Item], title: str, total: int, *, get_status: Callable[[], str] | None = None
) -> Iterator[Item]:
    """Yield `items`, and show on standard error how many of `total` have been consumed.

    A terminal shows a progress bar that is erased at the end. A file or pipe receives a line
    at the first item, and then at most one every 15 seconds. The result of `get_status`, such
    as a running score, is shown after `title`. This function is a `ProgressTracker`.
    """

    def get_label() -> str:
        return title if get_status is None else f"{title} ({get_status()})"

    console = Console(stderr=True)
    track = _track_with_bar if console.is_terminal else _track_with_log_lines
    yield from track(items, total, get_label, console)


def _track_with_bar[Item](
    items: Iterable[Item], total: int, get_label: Callable[[], str], console: Console
) -> Iterator[Item]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task(get_label(), total=total)
        for item in items:
            yield item
            progress.update(task, advance=1, description=get_label())


def _track_with_log_lines[Item](
    items: Iterable[Item], total: int, get_label: Callable[[], str], console: Console
) -> Iterator[Item]:
    next_log_time = 0.0

    def log_progress(completed_count: int) -> None:
        nonlocal next_log_time
        console.out(f"{get_label()}: {completed_count:,} of {total:,}", highlight=False)
        next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS

    for index, item in enumerate(items):
        # Wait for the first item, so that an error in producing it is the only output.
        if index == 0:
            log_progress(0)
        yield item
        if time.monotonic() >= next_log_time:
            log_progress(index + 1)
