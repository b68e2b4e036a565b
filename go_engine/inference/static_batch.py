"""Inference through preallocated buffers of a fixed batch size, as a CUDA graph requires.

Each thread has its own runner, so the device evaluates one batch while other threads fill theirs.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from go_engine.common.arrays import Array
from go_engine.inference.backend import Prediction
from go_engine.inference.cuda_graph import GraphStream

type ForwardFn = Callable[[Tensor], Sequence[Tensor]]
"""Maps int8 planes, on the host or the device, to float32 outputs on the device."""


class StaticBatchRunner:
    """Pads every batch to `shape`: [max_batch_size, plane_count, board_size, board_size]."""

    def __init__(self, forward: ForwardFn, device: torch.device, shape: tuple[int, ...]) -> None:
        is_cuda = device.type == "cuda"
        planes = torch.zeros(shape, dtype=torch.int8, pin_memory=is_cuda)
        self._run, outputs = (_bind_cuda_graph if is_cuda else _bind_eager)(forward, planes)
        self._planes = planes.numpy()
        self._outputs = [output.numpy() for output in outputs]

    def __call__(self, planes: Array) -> Prediction:
        """Return views of the output buffers, which the next call overwrites."""
        batch_size = len(planes)
        self._planes[:batch_size] = planes
        self._run()
        return Prediction.from_outputs(*(output[:batch_size] for output in self._outputs))


def _bind_eager(forward: ForwardFn, planes: Tensor) -> tuple[Callable[[], None], list[Tensor]]:
    """Return a function that evaluates the buffer `planes`, and the host buffers that it fills."""
    outputs = [torch.zeros(output.shape) for output in forward(planes)]

    def run() -> None:
        for destination, source in zip(outputs, forward(planes), strict=True):
            destination.copy_(source)

    return run, outputs


def _bind_cuda_graph(forward: ForwardFn, planes: Tensor) -> tuple[Callable[[], None], list[Tensor]]:
    """Return the same as `_bind_eager`, but replay a CUDA graph on a separate stream."""
    stream = GraphStream()
    replay = stream.capture(forward, [planes])
    outputs = [torch.zeros(output.shape, pin_memory=True) for output in replay.output]
    finished = torch.cuda.Event(blocking=True)  # sleeps, where the default would spin on a core

    def run() -> None:
        with stream.activate():
            for destination, source in zip(outputs, replay(planes), strict=True):
                destination.copy_(source, non_blocking=True)
            finished.record()
        finished.synchronize()

    return run, outputs
