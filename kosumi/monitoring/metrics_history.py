"""Reads `metrics.jsonl`, and finds the events that explain a jump in the metrics."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from evaluator.history import MatchRecord
from kosumi.config.schema import Config
from kosumi.run.directory import RunDirectory

type Metrics = dict[str, Any]


class RunEvent(NamedTuple):
    seconds: float  # of training
    description: str


def read_metrics(run: RunDirectory, config: Config) -> list[Metrics]:
    """Return the entries, each with `board`, `visits`, `network.blocks` and `network.channels`.

    If an entry does not record one of these, it follows from the schedules in `config`.
    Each also has `samples` and `evaluations`, as totals over all starts.
    """
    boundaries = config.stage_boundaries
    stages = [config.resolve_stage(position_count) for position_count in (0, *boundaries)]
    entries = []
    for entry in run.metrics.read_entries():
        stage = stages[bisect.bisect_right(boundaries, entry["positions"])]
        scheduled = {
            "samples": entry["steps"] * config.learner.batch * config.learner.ranks,
            "visits": stage.selfplay.search.visits,
            "network.blocks": stage.model.network.blocks,
            "network.channels": stage.model.network.channels,
        }
        board_size = entry.get("board", stage.model.size) or config.model.size
        entries.append(scheduled | entry | {"board": board_size})
    totals = itertools.accumulate(map(_count_new_evaluations, [{}, *entries], entries))
    return [entry | {"evaluations": total} for entry, total in zip(entries, totals, strict=True)]


def list_events(
    metrics: Sequence[Metrics], starts: Sequence[dict[str, Any]], matches: Sequence[MatchRecord]
) -> list[RunEvent]:
    """Return the stage changes, growth, restores, rollbacks and resumes, in order of time."""
    events = [
        RunEvent(match.seconds, f"rolled back to model {match.opponent}")
        for match in matches
        if match.is_rollback
    ]
    events += _list_resumes(metrics, starts)
    for previous, entry in itertools.pairwise(metrics):
        events += (RunEvent(entry["seconds"], text) for text in _describe_changes(previous, entry))
    return sorted(events, key=lambda event: event.seconds)


def _count_new_evaluations(previous: Metrics, entry: Metrics) -> float:
    if "evaluations" in entry:  # the counter restarts from 0 at each start
        return max(0, entry["evaluations"] - previous.get("evaluations", 0))
    # Before release 0.20, only the rate was recorded.
    return entry.get("rates.evaluations", 0) * (entry["seconds"] - previous.get("seconds", 0))


def _describe_changes(previous: Metrics, entry: Metrics) -> Iterator[str]:
    if entry["board"] != previous["board"]:
        yield f"self-play moved to {entry['board']}x{entry['board']}"
    if entry["visits"] != previous["visits"]:
        yield f"self-play moved to {entry['visits']} visits"
    if any(entry[key] > previous[key] for key in ("network.blocks", "network.channels")):
        blocks, channels = entry["network.blocks"], entry["network.channels"]
        yield f"the network grew to {blocks} blocks of {channels} channels"
    if entry.get("restores", 0) > previous.get("restores", 0):
        yield "the learner diverged, and was restored with lower learning rates"


def _list_resumes(
    metrics: Sequence[Metrics], starts: Sequence[dict[str, Any]]
) -> Iterator[RunEvent]:
    # Before release 0.20, a start did not record its training time. Its first entry has no losses.
    reset_times = (
        entry["seconds"]
        for previous, entry in itertools.pairwise(metrics)
        if "losses.training.policy" in previous.keys() - entry.keys()
    )
    for start in starts[1:]:
        seconds = start["seconds"] if "seconds" in start else next(reset_times, None)
        changes = [f"{key} from {old} to {new}" for key, (old, new) in start["changes"].items()]
        if seconds is not None:
            yield RunEvent(
                seconds, f"resumed, changing {', '.join(changes)}" if changes else "resumed"
            )
