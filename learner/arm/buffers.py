"""Allocates the kernels' arrays, converts tensors to and from them, and splits them by thread."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from go_engine.common.arm_tiling import TILE_SIDE, count_tiles
from go_engine.common.arrays import Array
from go_engine.common.threads import map_in_threads

OMITTED = np.empty((0, 0, 0, 0), np.float32)
"""The value of an optional activation. Unlike `None`, it needs no second compilation."""

_TORCH_DTYPES: dict[type, torch.dtype] = {np.float32: torch.float32, np.uint16: torch.uint16}


def allocate_array(shape: Sequence[int], dtype: type = np.float32) -> Array:
    """Return an uninitialized array that, unlike NumPy's, starts on a cache line."""
    return torch.empty(shape, dtype=_TORCH_DTYPES[dtype]).numpy()


def to_array(tensor: Tensor | None) -> Array:
    """Convert NCHW to contiguous NHWC, with N and C zero-padded to multiples of 8.

    The result shares the memory of `tensor` if that already has this layout. None is `OMITTED`.
    """
    if tensor is None:
        return OMITTED
    array = tensor.detach().numpy().transpose(0, 2, 3, 1)
    batch_padding, channel_padding = -len(array) % TILE_SIDE, -array.shape[3] % TILE_SIDE
    if batch_padding or channel_padding:
        array = np.pad(array, [(0, batch_padding), (0, 0), (0, 0), (0, channel_padding)])
    return np.ascontiguousarray(array)


def to_tensor(array: Array, shape: Sequence[int]) -> Tensor:
    """Invert `to_array` for a tensor whose shape starts with the N and C in `shape`."""
    if (len(array), array.shape[3]) != (shape[0], shape[1]):
        array = array[: shape[0], :, :, : shape[1]].copy()
    return torch.from_numpy(array.transpose(0, 3, 1, 2))


def map_batch_chunks[Result](
    function: Callable[..., Result], arrays: Sequence[Array], *constants: object
) -> list[Result]:
    """Split `arrays` along the batch axis, and call `function(*chunk, *constants)` per thread."""
    thread_count = torch.get_num_threads()
    if thread_count == 1:
        return [function(*arrays, *constants)]
    chunk_size = TILE_SIDE * count_tiles(math.ceil(len(arrays[0]) / thread_count))
    starts = range(0, len(arrays[0]), chunk_size)
    chunks = ([array[start : start + chunk_size] for start in starts] for array in arrays)
    return map_in_threads(lambda *chunk: function(*chunk, *constants), thread_count, *chunks)
