"""The live output of `kosumi train`."""

import contextlib
import math
import os
import shlex
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from kosumi.cli.views.status import render_snapshot
from kosumi.monitoring.snapshot import StatusSnapshot, format_duration
from kosumi.run.budget import TrainingBudget

_MIN_LINE_INTERVAL_SECONDS = 30
# The interval is proportional to the uptime, so weeks of output stay small.
_LINE_INTERVAL_FRACTION = 0.01


class _RaisingConsole(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # instead of exiting at once


class TrainingDisplay:
    """Shows a live panel in a terminal, and periodic lines if the output is redirected.

    After a write error it discards its output, so that training can continue or stop cleanly.
    """

    def __init__(self, deadline: float | None, budget: TrainingBudget) -> None:
        self.is_pipe_broken = False
        self._console = _RaisingConsole()
        self._deadline = deadline
        self._budget = budget
        self._start_time = time.monotonic()
        self._live = Live(Text("Starting Ray..."), console=self._console, auto_refresh=False)
        self._next_line_time = 0.0

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start(refresh=True)
        return self

    def __exit__(self, *exception_info: object) -> None:
        with self._handle_write_errors():
            self._live.stop()

    def show_snapshot(self, snapshot: StatusSnapshot) -> None:
        now = time.monotonic()
        if self._console.is_terminal:
            panel = Group(self._render_limits(snapshot, now), render_snapshot(snapshot))
            with self._handle_write_errors():
                self._live.update(panel, refresh=True)
        elif now >= self._next_line_time or snapshot.is_final:
            interval = _LINE_INTERVAL_FRACTION * (now - self._start_time)
            self._next_line_time = now + max(_MIN_LINE_INTERVAL_SECONDS, interval)
            state = "; ".join([snapshot.reason or "training", *snapshot.warnings])
            self.show_message(
                f"{format_duration(snapshot.seconds)}  {snapshot.games:,} games, "
                f"{snapshot.steps:,} steps, {snapshot.promotions} promotions, "
                f"Elo {snapshot.elo:.0f}: {state}"
            )

    def show_changes(self, changes: Mapping[str, tuple[object, object]]) -> None:
        for key, (old, new) in changes.items():
            self.show_message(f"{key} changes from {old} to {new}")

    def show_message(self, message: str) -> None:
        with self._handle_write_errors():
            self._console.print(Text(message), soft_wrap=True)

    @contextlib.contextmanager
    def _handle_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.is_pipe_broken |= isinstance(error, BrokenPipeError)
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), self._console.file.fileno())

    def _render_limits(self, snapshot: StatusSnapshot, now: float) -> Table:
        """Return a progress bar for each limit that stops the run."""
        rows = Table.grid(padding=(0, 2))
        if self._deadline is not None:
            bar = ProgressBar(self._deadline - self._start_time, now - self._start_time, width=50)
            rows.add_row(bar, f"{format_duration(max(0, self._deadline - now))} left")
        for unit, count, limit in (
            ("steps", snapshot.steps, self._budget.step_count),
            ("positions", snapshot.positions, self._budget.position_count),
        ):
            if math.isfinite(limit):
                bar = ProgressBar(limit, count, width=50)
                rows.add_row(bar, f"{max(0, limit - count):,} {unit} left")
        return rows


def print_next_steps(run_directory: Path) -> None:
    program = shlex.quote(sys.argv[0])
    if sys.argv[0].endswith("__main__.py"):
        program = f"{shlex.quote(sys.executable)} -m kosumi"
    run = shlex.quote(str(run_directory))
    absolute_run = shlex.quote(str(run_directory.absolute()))  # clients change the directory
    print(
        f"\nPlay in the terminal:  {program} play --model {run}"
        f"\nUse as a GTP engine:   {program} gtp --model {absolute_run}"
        f"\nPlay against GNU Go:   {program} match {run} gnugo"
        f"\nResume training:       {program} train --run {run}"
    )
