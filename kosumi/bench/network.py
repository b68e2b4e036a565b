"""Benchmarks of the network without search: inference backends, eager torch and training steps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from go_engine.inference.backend import BackendName, InferenceFn
from go_engine.inference.devices import get_default_device
from go_engine.inference.factory import load_backend, runs_on_cpu
from go_engine.model_io.conversion import to_network
from go_engine.model_io.model_file import Model
from go_engine.network.calibration import generate_random_planes
from go_engine.network.dual_network import move_to_device, to_network_input
from go_engine.network.spec import ModelSpec
from kosumi.bench.timing import measure_throughput
from learner.settings import LearnerSettings
from learner.trainer import Trainer
from replay.samples import Samples

_CPU_BATCH_SIZES = (24,)
_GPU_BATCH_SIZES = (256, 1024, 4096)
_GPU_RUNNER_COUNT = 3  # concurrent runners keep the GPU busy during transfers
_EAGER_BATCH_SIZES = {"cpu": 64, "cuda": 1024}


def benchmark_inference(model: Model, thread_count: int, seconds: float) -> dict[str, float]:
    """Return the evaluations per second of both CPU backends, and of CUDA if it is available."""
    backend_names: list[BackendName] = ["int8", "cpu"]
    if get_default_device() == "cuda":
        backend_names.append("cuda")
    metrics = {}
    for name in backend_names:
        throughput = measure_backend_throughput(model, name, thread_count, seconds)
        metrics[f"{name}_evaluations_per_second"] = throughput
    return metrics


def measure_backend_throughput(
    model: Model, backend_name: BackendName, thread_count: int, seconds: float
) -> float:
    """Return the evaluations per second of one backend, at the fastest of its batch sizes."""
    backend = load_backend(model, backend_name, thread_count)
    is_cpu = runs_on_cpu(backend_name)
    batch_sizes = _CPU_BATCH_SIZES if is_cpu else _GPU_BATCH_SIZES
    runner_count = 1 if is_cpu else _GPU_RUNNER_COUNT
    seconds_per_batch_size = seconds / len(batch_sizes)

    def measure_batch_size(batch_size: int) -> float:
        planes = generate_random_planes(model.spec, batch_size, seed=0)

        def measure_runner(runner: InferenceFn) -> float:
            return measure_throughput(lambda: len(runner(planes).value), seconds_per_batch_size)

        with ThreadPoolExecutor(runner_count) as pool:
            return sum(pool.map(measure_runner, backend.create_runners(runner_count, batch_size)))

    return max(map(measure_batch_size, batch_sizes))


@torch.no_grad()
def measure_eager_throughput(
    model: Model, device_name: str, thread_count: int, seconds: float
) -> float:
    """Return the evaluations per second of eager torch, in float32 and channels-last layout.

    All other torch settings keep their defaults.
    """
    torch.set_num_threads(thread_count)
    device = torch.device(device_name)
    network = to_network(model)
    move_to_device(network, device)
    planes = generate_random_planes(model.spec, _EAGER_BATCH_SIZES[device_name], seed=0)
    network_input = to_network_input(torch.from_numpy(planes), device)
    return measure_throughput(lambda: len(network(network_input).value.cpu()), seconds)


def benchmark_training_step(
    model: Model, settings: LearnerSettings, thread_count: int, seconds: float
) -> dict[str, float]:
    """Return the throughput and activation memory of training on one repeated random batch."""
    torch.set_num_threads(thread_count)
    trainer = Trainer(model, settings, get_default_device())
    samples = _generate_random_samples(model.spec, settings.batch)
    steps_per_second = measure_throughput(lambda: bool(trainer.train(samples)), seconds)
    return {
        "samples_per_second": settings.batch * steps_per_second,
        "activation_bytes_per_sample": trainer.bytes_per_sample,
    }


def _generate_random_samples(spec: ModelSpec, batch_size: int) -> Samples:
    rng = np.random.default_rng(0)
    area = spec.size**2
    scores = rng.normal(0, spec.size, batch_size).astype(np.float32)
    return Samples(
        planes=generate_random_planes(spec, batch_size, seed=0),
        move_mask=np.ones((batch_size, area + 1), np.bool_),
        policy=rng.dirichlet(np.ones(area + 1), batch_size).astype(np.float32),
        value=rng.uniform(-1, 1, batch_size).astype(np.float32),
        ownership=rng.integers(-1, 2, (batch_size, area), np.int8),
        is_scored=np.ones(batch_size, np.bool_),
        score=scores,
        final_score=scores,
    )
