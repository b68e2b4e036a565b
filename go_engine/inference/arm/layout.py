"""Pads, groups and aligns arrays for the Arm kernels."""

import numpy as np

from go_engine.common.arm_tiling import TILE_SIDE
from go_engine.common.arrays import Array

_CACHE_LINE_SIZE = 64


def pad_channels(values: Array) -> Array:
    """Zero-pad the output axis and any input axis of `values` to a multiple of 8."""
    padding = [(0, -length % TILE_SIDE * (axis < 2)) for axis, length in enumerate(values.shape)]
    return np.pad(values, padding)


def group_outputs(weights: Array, group_size: int) -> Array:
    """Convert [outputs, inputs] to zero-padded float32 [groups, inputs, `group_size`]."""
    padded = np.pad(weights, [(0, -len(weights) % group_size), (0, 0)])
    groups = padded.reshape(-1, group_size, weights.shape[1])
    return groups.transpose(0, 2, 1).astype(np.float32, order="C")


def copy_aligned(array: Array) -> Array:
    """Return a copy that starts at a cache line, so that no vector load spans two lines."""
    buffer = np.empty(array.nbytes + _CACHE_LINE_SIZE, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_SIZE
    aligned = np.ndarray(array.shape, array.dtype, buffer, start)
    aligned[...] = array
    return aligned
