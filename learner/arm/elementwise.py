"""Numba kernels for the elementwise parts of batch norm, the skip connection and ReLU.

Activations are float32 [samples, size, size, channels], and sums are [samples, channels]. Arrays
must be C-contiguous, with a multiple of 8 channels. `minimum` is 0 for ReLU, and -inf without it.

The innermost loops run along one board row, which is in the L1 cache after the first 8 channels.
"""

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from learner.arm.vectors import LANE_COUNT, clamp_below, load_lanes, mask_above, store_lanes


@jit
def sum_moments(values: Array, sums: Array, square_sums: Array) -> None:
    """Add each sample's `values` to `sums`, and their squares to `square_sums`."""
    sample_count, board_size, _, channel_count = values.shape
    for sample, row in np.ndindex(sample_count, board_size):
        for channel in range(0, channel_count, LANE_COUNT):
            total = load_lanes(sums, (sample, channel))
            square_total = load_lanes(square_sums, (sample, channel))
            for column in range(board_size):
                value = load_lanes(values, (sample, row, column, channel))
                total, square_total = total + value, square_total + value * value
            store_lanes(sums, (sample, channel), total)
            store_lanes(square_sums, (sample, channel), square_total)


@jit
def activate(
    inputs: Array, shifts: Array, skip: Array, outputs: Array, scale: Array, minimum: np.float32
) -> None:
    """Write `max(inputs * scale + shifts + skip, minimum)` to `outputs`, which may be `inputs`.

    `shifts` is [samples, channels]. `skip` is omitted if it is empty.
    """
    sample_count, board_size, _, channel_count = inputs.shape
    for sample, row in np.ndindex(sample_count, board_size):
        for channel in range(0, channel_count, LANE_COUNT):
            factor, shift = load_lanes(scale, (channel,)), load_lanes(shifts, (sample, channel))
            for column in range(board_size):
                index = sample, row, column, channel
                addend = shift + load_lanes(skip, index) if len(skip) else shift
                value = load_lanes(inputs, index) * factor + addend
                store_lanes(outputs, index, clamp_below(value, minimum))


@jit
def mask_gradient(
    grad_output: Array,
    outputs: Array,
    inputs: Array,
    masked: Array,
    sums: Array,
    product_sums: Array,
    minimum: np.float32,
) -> None:
    """Write `grad_output` to `masked`, with 0 wherever `activate` clamped `outputs`.

    Each sample's `masked` is added to `sums`, and its `masked * inputs` to `product_sums`.
    """
    sample_count, board_size, _, channel_count = outputs.shape
    for sample, row in np.ndindex(sample_count, board_size):
        for channel in range(0, channel_count, LANE_COUNT):
            total = load_lanes(sums, (sample, channel))
            product_total = load_lanes(product_sums, (sample, channel))
            for column in range(board_size):
                index = sample, row, column, channel
                gradient = load_lanes(grad_output, index)
                gradient = mask_above(gradient, load_lanes(outputs, index), minimum)
                total = total + gradient
                product_total = product_total + gradient * load_lanes(inputs, index)
                store_lanes(masked, index, gradient)
            store_lanes(sums, (sample, channel), total)
            store_lanes(product_sums, (sample, channel), product_total)


@jit
def add_affine(values: Array, inputs: Array, outputs: Array, slope: Array, offset: Array) -> None:
    """Write `values + inputs * slope + offset` to `outputs`. The coefficients are per channel."""
    sample_count, board_size, _, channel_count = values.shape
    for sample, row in np.ndindex(sample_count, board_size):
        for channel in range(0, channel_count, LANE_COUNT):
            factor, shift = load_lanes(slope, (channel,)), load_lanes(offset, (channel,))
            for column in range(board_size):
                index = sample, row, column, channel
                value = load_lanes(inputs, index) * factor + (load_lanes(values, index) + shift)
                store_lanes(outputs, index, value)
