"""Benchmark of self-play, compared with inference alone."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from go_engine.inference.factory import resolve_backend, runs_on_cpu
from go_engine.model_io.model_file import Model
from go_engine.network.cost import compute_network_cost
from kosumi.bench.network import measure_backend_throughput, measure_eager_throughput
from selfplay.settings import SelfPlaySettings
from selfplay.worker import SelfPlayWorker


def benchmark_selfplay(
    model: Model, settings: SelfPlaySettings, thread_count: int, seconds: float
) -> dict[str, Any]:
    """Return self-play's evaluations per second, also relative to its backend and eager torch.

    As in training, a CPU runs one worker per thread, and a GPU one worker with all threads.
    """
    backend = resolve_backend(settings.backend)
    worker_count = thread_count if runs_on_cpu(backend) else 1
    workers = [
        SelfPlayWorker(model, 0, settings, seed, thread_count // worker_count)
        for seed in np.random.SeedSequence(0).spawn(worker_count)
    ]
    with ThreadPoolExecutor(worker_count) as pool:
        start_time = time.perf_counter()
        outputs = list(pool.map(lambda worker: worker.play(seconds), workers))
        elapsed_seconds = time.perf_counter() - start_time
    throughput = sum(output.evaluation_count for output in outputs) / elapsed_seconds
    network_seconds = sum(output.network_seconds for output in outputs)
    worker_seconds = sum(output.seconds for output in outputs)
    backend_throughput = measure_backend_throughput(model, backend, thread_count, seconds)
    device_name = "cuda" if backend == "cuda" else "cpu"
    eager_throughput = measure_eager_throughput(model, device_name, thread_count, seconds)
    return {
        "backend": backend,
        "evaluations_per_second": throughput,
        "operations_per_evaluation": compute_network_cost(model.spec).operations,
        "tree_share": 1 - network_seconds / worker_seconds,
        "share_of_bare_backend": throughput / backend_throughput,
        "torch_float32_evaluations_per_second": eager_throughput,
        "times_torch_float32": throughput / eager_throughput,
    }
