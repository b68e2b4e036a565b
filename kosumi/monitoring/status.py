"""Reads the status of a live or stopped run from its directory."""

import contextlib
import shutil
import time
from typing import Any, NamedTuple

from pydantic import ValidationError

from kosumi.monitoring.bottleneck import find_bottleneck
from kosumi.monitoring.gate_summary import summarize_gate
from kosumi.monitoring.snapshot import Rates, StatusSnapshot
from kosumi.run.directory import RunDirectory
from replay.shards import read_totals

_MAX_SNAPSHOT_AGE_SECONDS = 120


class RunStatus(NamedTuple):
    snapshot: StatusSnapshot
    is_live: bool
    best_model_path: str
    free_bytes: int

    @property
    def hours_until_disk_full(self) -> float | None:
        bytes_per_hour = self.snapshot.bytes_per_hour
        return self.free_bytes / bytes_per_hour if bytes_per_hour else None

    def to_fields(self) -> dict[str, Any]:
        bottleneck = find_bottleneck(self.snapshot.busy_shares)
        return {
            "live": self.is_live,
            "best": self.best_model_path,
            "free_bytes": self.free_bytes,
            "hours_of_disk": self.hours_until_disk_full,
            "bottleneck": bottleneck and bottleneck.role,
            "advice": bottleneck and bottleneck.advice,
            **self.snapshot.to_fields(),
        }


def read_status(run: RunDirectory) -> RunStatus:
    snapshot = _load_snapshot(run)
    best_number = run.get_best_model_number()
    is_live = run.is_live()
    # The snapshot is from before release 0.20, or before a rollback, or it was corrupt.
    if snapshot.elo_origin is None or (snapshot.promotions != best_number and not is_live):
        summarize_gate(run.load_matches(), best_number, run.load_config()).update_snapshot(snapshot)
    snapshot.promotions = best_number
    if not is_live:  # games may have been stored after the last snapshot
        snapshot.games, snapshot.positions = read_totals(run.games_directory)
    start_time = max((entry["time"] for entry in run.starts.read_entries()), default=0)
    is_from_earlier_start = snapshot.time < start_time
    if not is_live or is_from_earlier_start:
        snapshot.rates = Rates()
        for actor in snapshot.actors:
            actor.state = "stopped"
            actor.pid = None
    if not is_live and not snapshot.is_final:
        snapshot.reason = "stopped unexpectedly: the process was killed, or its machine failed"
    elif is_live and is_from_earlier_start:
        snapshot.reason = "starting Ray"
    elif is_live and (age := time.time() - snapshot.time) > _MAX_SNAPSHOT_AGE_SECONDS:
        snapshot.reason = f"the driver holds the run's lock, but has not reported for {age:.0f} s"
    best_model_path = str(run.get_model_path(snapshot.promotions))
    return RunStatus(snapshot, is_live, best_model_path, shutil.disk_usage(run.path).free)


def _load_snapshot(run: RunDirectory) -> StatusSnapshot:
    """Without a valid `status.json`, return the totals of the last metrics entry."""
    with contextlib.suppress(ValidationError):  # corrupt, and too old to have a checksum
        if fields := run.load_status():
            return StatusSnapshot.from_fields(fields)
    entries = list(run.metrics.read_entries())
    if not entries:
        return StatusSnapshot()
    return StatusSnapshot(seconds=entries[-1]["seconds"], steps=entries[-1]["steps"])
