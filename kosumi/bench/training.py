"""Benchmark of `kosumi train` as a subprocess: the memory and CPU time of its process tree."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from go_engine.common.errors import KosumiError
from kosumi.monitoring.snapshot import StatusSnapshot
from kosumi.run.directory import RunDirectory

_POLL_INTERVAL_SECONDS = 2


def benchmark_training(run_path: Path, arguments: Sequence[str]) -> dict[str, Any]:
    """Run `kosumi train --run run_path` with `arguments`, and return its totals and resource use.

    The run's standard output is redirected to standard error, to keep it out of the results.
    """
    command = [sys.executable, "-m", "kosumi", "train", "--run", str(run_path), *arguments]
    run = RunDirectory(run_path)
    usage = ResourceUsage()
    evaluator_pids: set[int | None] = set()
    with psutil.Popen(command, stdout=sys.stderr) as driver:
        while driver.poll() is None:
            usage.sample_process_tree(driver)
            actors = _load_status(run).actors
            evaluator_pids |= {actor.pid for actor in actors if actor.name == "evaluator"}
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                driver.wait(_POLL_INTERVAL_SECONDS)
    if driver.returncode:
        raise KosumiError(f"kosumi train exited with status {driver.returncode}")
    status = _load_status(run)
    cpu_seconds = sum(usage.cpu_seconds_by_pid.values())
    evaluator_cpu_seconds = sum(
        seconds for pid, seconds in usage.cpu_seconds_by_pid.items() if pid in evaluator_pids
    )
    return {
        "games": status.games,
        "steps": status.steps,
        "promotions": status.promotions,
        "cpu_seconds": cpu_seconds,
        "gate_share": evaluator_cpu_seconds / cpu_seconds,
        "tree_share": status.tree_share,
        "evaluations_per_selfplay_second": status.evaluations / max(status.selfplay_seconds, 1e-9),
        "peak_megabytes": max(usage.peak_megabytes_by_minute.values()),
        "megabytes_by_minute": list(usage.peak_megabytes_by_minute.values()),
    }


def _load_status(run: RunDirectory) -> StatusSnapshot:
    return StatusSnapshot.from_fields(run.load_status())


class ResourceUsage:
    """The CPU time and memory of a process tree, accumulated from periodic samples.

    Memory is the sum of resident set sizes, which counts a shared page once per process.
    """

    def __init__(self) -> None:
        self.cpu_seconds_by_pid: dict[int, float] = {}
        self.peak_megabytes_by_minute: dict[int, int] = {}
        self._start_time = time.monotonic()

    def sample_process_tree(self, root_process: psutil.Process) -> None:
        resident_bytes = 0
        # Any process may exit while it is being inspected.
        with contextlib.suppress(psutil.Error):
            for process in [root_process, *root_process.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    cpu_times = process.cpu_times()
                    self.cpu_seconds_by_pid[process.pid] = cpu_times.user + cpu_times.system
                    resident_bytes += process.memory_info().rss
        minute = int(time.monotonic() - self._start_time) // 60
        previous_peak = self.peak_megabytes_by_minute.get(minute, 0)
        self.peak_megabytes_by_minute[minute] = max(previous_peak, resident_bytes // 10**6)
