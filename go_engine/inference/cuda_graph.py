"""Capture and replay of CUDA graphs, which launch a whole network pass in one call."""

import contextlib
import gc
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

_capture_lock = threading.Lock()  # torch allows one capture at a time in a process

# Torch reuses a pool of 32 streams, and a capture records all work that is sent to its stream.
_stream_locks: dict[int, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class CudaGraphRunner[Output]:
    """A captured function, with the device tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: Sequence[Tensor]
    output: Output

    def __call__(self, *inputs: Tensor) -> Output:
        """Enqueue a replay on the current stream, with `inputs` from the host or the device.

        The output is valid until the next replay of any graph from the same `GraphStream`.
        """
        for destination, source in zip(self.inputs, inputs, strict=True):
            destination.copy_(source, non_blocking=True)
        self.graph.replay()
        return self.output


class GraphStream:
    """A CUDA stream and a memory pool, shared by graphs that never run concurrently.

    Concurrent graphs need separate streams, because cuBLAS keeps one workspace per stream.
    """

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._memory_pool = torch.cuda.graph_pool_handle()

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the current stream, and keep other threads from using it."""
        with _stream_locks[self._stream.cuda_stream], torch.cuda.stream(self._stream):
            yield

    def capture[Output](
        self, function: Callable[..., Output], inputs: Sequence[Tensor]
    ) -> CudaGraphRunner[Output]:
        """Run `function(*inputs)` once as a warm-up, then capture it for inputs of those shapes.

        `function` must launch the same kernels on every call and never wait for the device.
        If this raises, CUDA remains usable, but this object must not capture again.
        """
        with _capture_lock:
            device_inputs = [tensor.to("cuda", copy=True) for tensor in inputs]
            torch.cuda.synchronize()
            try:
                with self.activate(), torch.backends.cudnn.flags(enabled=True, benchmark=True):
                    function(*device_inputs)  # lets cuDNN select its kernels
                    with self._record_graph() as graph:
                        output = function(*device_inputs)
            finally:
                self._stream.synchronize()  # the caller continues on another stream
        return CudaGraphRunner(graph, device_inputs, output)

    @contextlib.contextmanager
    def _record_graph(self) -> Iterator[torch.cuda.CUDAGraph]:
        graph = torch.cuda.CUDAGraph()
        try:
            with (
                _pause_garbage_collection(),
                torch.cuda.graph(graph, self._memory_pool, self._stream, "thread_local"),
            ):
                yield graph
        except Exception:
            # An invalidated capture can leave the allocator in capture mode, in which it never
            # returns memory to the driver. This call raises if the allocator has left that mode.
            with contextlib.suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), self._memory_pool)
            raise


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Keep the collector from destroying an old graph, which would invalidate a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
