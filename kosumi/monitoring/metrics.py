"""Writes a run's metrics to `metrics.jsonl`, for the report, and to TensorBoard event files."""

import time

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from kosumi.config.schema import flatten_tables
from kosumi.monitoring.snapshot import StatusSnapshot
from kosumi.run.directory import RunDirectory

_METRIC_KEYS = (
    "games",
    "positions",
    "samples",
    "evaluations",
    "board",
    "network",
    "learning_rate",
    "restores",
    "promotions",
    "rejections",
    "elo",
    "rates",
    "losses",
    "busy_shares",
    "tree_share",
)


class MetricsWriter:
    def __init__(self, run: RunDirectory) -> None:
        self._log = run.metrics
        file_name = f"events.out.tfevents.{time.time_ns()}.kosumi"
        self._event_path = run.tensorboard_directory / file_name
        self._append_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def write_snapshot(self, snapshot: StatusSnapshot) -> None:
        fields = snapshot.to_fields()
        metrics = dict(flatten_tables({key: fields[key] for key in _METRIC_KEYS}))
        self._log.append({"seconds": snapshot.seconds, "steps": snapshot.steps} | metrics)
        values = [
            Summary.Value(tag=key.replace(".", "/"), simple_value=value)
            for key, value in metrics.items()
            if value is not None
        ]
        summary = Summary(value=values)
        self._append_event(Event(wall_time=snapshot.time, step=snapshot.steps, summary=summary))

    def _append_event(self, event: Event) -> None:
        # TensorBoard's own writer uses a background thread, which would hide a full disk.
        with self._event_path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
