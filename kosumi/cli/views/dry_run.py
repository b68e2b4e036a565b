"""The measurements of `kosumi train --dry-run`, one per line."""

import sys
from pathlib import Path

from rich.filesize import decimal as format_bytes

from kosumi.config.schema import FlatSettings
from kosumi.offline.dry_run import (
    GateMeasurement,
    GrowthMeasurement,
    LearnerMeasurement,
    Measurement,
    MemoryMeasurement,
    NetworkMeasurement,
    ReplayMeasurement,
    SelfPlayMeasurement,
    ThroughputMeasurement,
    run_dry_run,
)

_SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "minutes": 60}


def print_dry_run(
    directory: Path | None, base: FlatSettings | None, overrides: FlatSettings, origin: Path | None
) -> None:
    """Run a dry run, and print each measurement as it completes."""
    print("Building the model...", file=sys.stderr)
    for measurement in run_dry_run(directory, base, overrides, origin):
        label, text = format_measurement(measurement)
        print(f"{label:12}{text}", flush=True)


def format_measurement(measurement: Measurement) -> tuple[str, str]:
    """Return the label and the text of the line for `measurement`."""
    match measurement:
        case NetworkMeasurement(spec, cost):
            return "Network", (
                f"{spec.network.blocks}x{spec.network.channels} on {spec.size}x{spec.size}: "
                f"{cost.parameters:,} parameters, {cost.operations:,} operations per position"
            )
        case GrowthMeasurement(position_count, shape, cost, visits):
            return "Growth", (
                f"to {shape} and {visits} visits, after {position_count:,} positions: "
                f"{cost.parameters:,} parameters, {cost.operations:,} operations per position"
            )
        case SelfPlayMeasurement(evaluations_per_second, backend, tree_bytes):
            return "Self-play", (
                f"{evaluations_per_second:,.0f} evaluations/s ({backend}); "
                f"search trees of up to {format_bytes(tree_bytes)} per worker"
            )
        case ReplayMeasurement(samples_per_second, full_window_bytes):
            return "Replay", (
                f"{samples_per_second:,.0f} samples/s; "
                f"{format_bytes(full_window_bytes)} once the window is full"
            )
        case LearnerMeasurement():
            return "Learner", _format_learner(measurement)
        case GateMeasurement(max_seconds_per_candidate, model_file_bytes):
            return "Gate", (
                f"up to {_format_duration(max_seconds_per_candidate)} per candidate; "
                f"a model file is {format_bytes(model_file_bytes)}"
            )
        case ThroughputMeasurement(seconds_per_game, seconds_per_step, balanced_worker_count):
            return "Expected", (
                f"a game every {_format_duration(seconds_per_game)} per worker, "
                f"and a step every {_format_duration(seconds_per_step)}; "
                f"training consumes the output of {balanced_worker_count:,.1f} workers"
            )
        case MemoryMeasurement():
            return "Memory", _format_memory(measurement)


def _format_learner(learner: LearnerMeasurement) -> str:
    return (
        f"{learner.samples_per_second:,.1f} samples/s ({learner.device}, {learner.precision}), "
        f"batch {learner.batch_size:,}, micro-batch {learner.micro_batch_size:,}; "
        f"about {format_bytes(learner.memory_bytes)}, "
        f"of which a checkpoint is {format_bytes(learner.checkpoint_bytes)}"
    )


def _format_memory(memory: MemoryMeasurement) -> str:
    text = (
        f"this dry run peaked at {format_bytes(memory.peak_bytes)} "
        f"of {format_bytes(memory.machine_bytes)}"
    )
    if memory.peak_gpu_bytes is not None:
        text += f", and {format_bytes(memory.peak_gpu_bytes)} on the GPU"
    if memory.long_run_bytes > memory.machine_bytes:
        text += f"; insufficient memory: a long run needs {format_bytes(memory.long_run_bytes)}"
    return text


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
