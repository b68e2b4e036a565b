"""Inference with torch.

The optimized network has folded batch norm and channels-last weights. On CUDA it also uses
float16, cuDNN's fused kernels and CUDA graphs. The float32 network as it was trained is the
reference against which each runner is verified, and to which it falls back.
"""

import weakref

import torch
from torch import Tensor

from go_engine.common.arrays import Array
from go_engine.common.errors import KosumiError
from go_engine.inference.backend import Prediction
from go_engine.inference.fallback import FallbackRunner
from go_engine.inference.static_batch import StaticBatchRunner
from go_engine.model_io.conversion import to_network
from go_engine.model_io.model_file import Model
from go_engine.network.calibration import generate_random_planes
from go_engine.network.dual_network import (
    DualNetwork,
    InferenceNetwork,
    move_to_device,
    to_network_input,
)

_MIN_GRAPH_BATCH_SIZE = 64
_TEST_POSITION_COUNT = 4


class TorchBackend:
    def __init__(self, model: Model, device: str, thread_count: int) -> None:
        if not torch.get_device_module(device).is_available():
            raise KosumiError(f"torch finds no {device} device on this machine")
        torch.set_num_threads(thread_count)
        self._model = model
        self._device = torch.device(device)
        network = to_network(model)
        self._optimized = _OptimizedNetwork(network, self._device)
        self._reference = _ReferenceNetwork(network, self._device)
        # Weak references let a runner's graph memory be freed when its caller drops it.
        self._runners: weakref.WeakSet[FallbackRunner] = weakref.WeakSet()
        self._runners_by_shape: dict[tuple[int, int], FallbackRunner] = {}

    def __call__(self, planes: Array) -> Prediction:
        if self._device.type != "cuda":
            outputs = self._optimized.forward(torch.from_numpy(planes))
            return Prediction.from_outputs(*(output.cpu().numpy() for output in outputs))
        # Padding to a power of two lets a few graphs serve every batch size.
        padded_size = max(_MIN_GRAPH_BATCH_SIZE, 2 ** (len(planes) - 1).bit_length())
        shape = padded_size, planes.shape[-1]
        if shape not in self._runners_by_shape:
            self._runners_by_shape[shape] = self._create_runner(*shape)
        return Prediction(*(output.copy() for output in self._runners_by_shape[shape](planes)))

    def create_runners(self, thread_count: int, max_batch_size: int) -> list[FallbackRunner]:
        board_size = self._model.spec.size
        return [self._create_runner(max_batch_size, board_size) for _ in range(thread_count)]

    def load_weights(self, model: Model) -> None:
        network = to_network(model)
        self._optimized.load_weights(network)
        self._reference.load_weights(network)
        if self._device.type == "cuda":
            torch.cuda.current_stream().synchronize()  # the runners read from other streams
        for runner in self._runners:
            runner.verify_outputs()

    def _create_runner(self, max_batch_size: int, board_size: int) -> FallbackRunner:
        spec = self._model.with_size(board_size).spec
        planes = generate_random_planes(spec, min(max_batch_size, _TEST_POSITION_COUNT), seed=0)
        shape = max_batch_size, *planes.shape[1:]
        runner = FallbackRunner(
            lambda: StaticBatchRunner(self._optimized.forward, self._device, shape),
            self._reference,
            planes,
        )
        self._runners.add(runner)
        return runner


class _OptimizedNetwork:
    """A copy of the network with batch norm folded, in float16 on CUDA."""

    def __init__(self, network: DualNetwork, device: torch.device) -> None:
        self._device = device
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32
        self._network = InferenceNetwork(network)
        move_to_device(self._network, device, self._dtype)

    @torch.no_grad()
    def forward(self, planes: Tensor) -> list[Tensor]:
        outputs = self._network(to_network_input(planes, self._device, self._dtype))
        return [output.float().contiguous() for output in outputs]

    def load_weights(self, network: DualNetwork) -> None:
        """Copy the weights in place, because CUDA graphs hold their addresses."""
        self._network.load_state_dict(InferenceNetwork(network).state_dict())


class _ReferenceNetwork:
    """The unmodified network, run eagerly in float32. Threads may call it concurrently."""

    def __init__(self, network: DualNetwork, device: torch.device) -> None:
        self._device = device
        self._network = network.to(device)

    @torch.no_grad()
    def __call__(self, planes: Array) -> Prediction:
        inputs = torch.from_numpy(planes).to(self._device).float()
        outputs = self._network(inputs).apply_activations()
        return Prediction.from_outputs(*(output.contiguous().cpu().numpy() for output in outputs))

    def load_weights(self, network: DualNetwork) -> None:
        self._network.load_state_dict(network.state_dict())
