"""The benchmark suite: every component on one core, with two board sizes and two networks."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from go_engine.common.progress import ProgressTracker
from go_engine.model_io.conversion import create_random_model
from go_engine.network.spec import ModelSpec
from kosumi.bench.baselines import compare_with_leela_zero, measure_katago_throughput
from kosumi.bench.gtp import benchmark_gtp
from kosumi.bench.network import benchmark_inference, benchmark_training_step
from kosumi.bench.replay import benchmark_replay
from kosumi.bench.rules import benchmark_rules
from kosumi.bench.search import benchmark_search
from kosumi.bench.selfplay import benchmark_selfplay
from kosumi.config.loading import read_preset
from kosumi.config.schema import Config
from kosumi.model_loading import load_model


class BaselineEngines(NamedTuple):
    """The paths of the engines to compare with. An engine whose path is None is skipped."""

    katago_program: Path | None
    katago_model: Path | None  # must have the shape `_LARGE_NETWORK`
    leela_zero_program: Path | None


class _NetworkShape(NamedTuple):
    block_count: int
    channel_count: int


_BOARD_SIZES = (9, 19)
_SMALL_NETWORK = _NetworkShape(4, 32)
_LARGE_NETWORK = _NetworkShape(6, 96)
_REPLAY_POSITION_COUNT = 100_000
_THREAD_COUNT = 1


def run_suite(
    baselines: BaselineEngines, seconds: float, track_progress: ProgressTracker
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the title and the metrics of each benchmark as soon as it finishes."""
    for board_size in _BOARD_SIZES:
        board = f"{board_size}x{board_size}"
        yield f"rules {board}", benchmark_rules(board_size, seconds)
        yield f"search {board}", benchmark_search(board_size, seconds)
        replay_metrics = benchmark_replay(
            load_model(None), board_size, _REPLAY_POSITION_COUNT, track_progress
        )
        # This would be too low, because the buffer reuses memory that earlier benchmarks freed.
        del replay_metrics["memory_bytes_per_position"]
        yield f"replay {board}", replay_metrics
        for shape in (_SMALL_NETWORK, _LARGE_NETWORK):
            for name, metrics in _run_network_benchmarks(board_size, shape, baselines, seconds):
                yield f"{name} {board} {shape.block_count}x{shape.channel_count}", metrics


def _run_network_benchmarks(
    board_size: int, shape: _NetworkShape, baselines: BaselineEngines, seconds: float
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the metrics of each benchmark that depends on the network's shape."""
    config = Config()
    model = create_random_model(_create_model_spec(config, board_size, shape), seed=0)
    yield "inference", benchmark_inference(model, _THREAD_COUNT, seconds)
    metrics = benchmark_selfplay(model, config.selfplay, _THREAD_COUNT, seconds)
    if baselines.katago_program and baselines.katago_model and shape == _LARGE_NETWORK:
        katago_throughput = measure_katago_throughput(
            baselines.katago_program, baselines.katago_model, board_size, 2 * seconds
        )
        metrics["katago_evaluations_per_second"] = katago_throughput
        metrics["times_katago"] = metrics["evaluations_per_second"] / katago_throughput
    yield "selfplay", metrics
    yield "step", benchmark_training_step(model, config.learner, _THREAD_COUNT, seconds)
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory) / "model"
        model.save(model_path)
        yield "gtp", benchmark_gtp(model_path, board_size, seconds)
    if baselines.leela_zero_program and board_size == 19:
        spec = _create_model_spec(config.with_overrides(read_preset("agz20")), board_size, shape)
        yield "leela-zero", compare_with_leela_zero(baselines.leela_zero_program, spec, 2 * seconds)


def _create_model_spec(config: Config, board_size: int, shape: _NetworkShape) -> ModelSpec:
    overrides = {
        "model.size": board_size,
        "model.network.blocks": shape.block_count,
        "model.network.channels": shape.channel_count,
    }
    return config.with_overrides(overrides).model
