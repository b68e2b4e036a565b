"""The forward and backward passes of a convolution, with the elementwise stages next to it.

Each pass takes a group of 8 samples through all of its stages while the group is in the cache. The
number of samples must be a multiple of 8. See `winograd` and `elementwise` for the array layouts.
"""

import functools
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from go_engine.common.arm_tiling import TILE_SIDE
from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from learner.arm import elementwise, winograd
from learner.arm.buffers import allocate_array


class Workspace(NamedTuple):
    """Scratch arrays. Those named `flipped` are for the convolution of the output gradient."""

    filters: Array
    packed_inputs: Array
    flipped_filters: Array
    grad_flipped_filters: Array
    gradient: Array
    packed_gradient: Array
    transposed_gradient: Array
    transposed_inputs: Array


def bind_workspace(kernel: Callable[..., None], output_count: int) -> Callable[..., None]:
    """Return `kernel` with the calling thread's workspace, which layers of one shape share."""

    def run_kernel(inputs: Array, *arguments: object) -> None:
        workspace = _get_workspace(threading.get_ident(), *inputs.shape[2:], output_count)
        kernel(workspace, inputs, *arguments)

    return run_kernel


@functools.lru_cache(256)
def _get_workspace(
    _thread_id: int, board_size: int, input_count: int, output_count: int
) -> Workspace:
    flipped_shape = winograd.get_filter_shape(input_count, output_count)
    return Workspace(
        allocate_array(winograd.get_filter_shape(output_count, input_count), np.uint16),
        allocate_array(winograd.get_packed_shape(board_size, input_count), np.uint16),
        allocate_array(flipped_shape, np.uint16),
        allocate_array(flipped_shape),
        allocate_array((TILE_SIDE, board_size, board_size, output_count)),
        allocate_array(winograd.get_packed_shape(board_size, output_count), np.uint16),
        allocate_array(winograd.get_transposed_shape(board_size, output_count), np.uint16),
        allocate_array(winograd.get_transposed_shape(board_size, input_count), np.uint16),
    )


@jit
def convolve_and_sum(
    workspace: Workspace,
    inputs: Array,
    convolved: Array,
    sums: Array,
    square_sums: Array,
    weights: Array,
) -> None:
    """Write the convolution to `convolved`, and sum its moments for the batch statistics."""
    winograd.pack_filters(weights, workspace.filters)
    for start in range(0, len(inputs), TILE_SIDE):
        group = slice(start, start + TILE_SIDE)
        winograd.pack_inputs(inputs[group], workspace.packed_inputs)
        winograd.convolve(workspace.packed_inputs, workspace.filters, convolved[group])
        elementwise.sum_moments(convolved[group], sums[group], square_sums[group])


@jit
def convolve_and_activate(
    workspace: Workspace,
    inputs: Array,
    shifts: Array,
    skip: Array,
    outputs: Array,
    weights: Array,
    scale: Array,
    minimum: np.float32,
) -> None:
    """Compute the whole forward pass, given statistics that do not depend on the batch."""
    winograd.pack_filters(weights, workspace.filters)
    for start in range(0, len(inputs), TILE_SIDE):
        group = slice(start, start + TILE_SIDE)
        values = outputs[group]
        winograd.pack_inputs(inputs[group], workspace.packed_inputs)
        winograd.convolve(workspace.packed_inputs, workspace.filters, values)
        elementwise.activate(values, shifts[group], skip[group], values, scale, minimum)


@jit
def backpropagate(
    workspace: Workspace,
    inputs: Array,
    masked: Array,
    convolved: Array,
    grad_input: Array,
    flipped_weights: Array,
    slope: Array,
    offset: Array,
    grad_flipped_weights: Array,
) -> None:
    """Backpropagate `masked + convolved * slope + offset` through the convolution of `inputs`.

    The last two terms are omitted if `convolved` is empty, and so is `grad_input` if it is empty.
    """
    winograd.pack_filters(flipped_weights, workspace.flipped_filters)
    workspace.grad_flipped_filters.fill(0)
    for start in range(0, len(inputs), TILE_SIDE):
        group = slice(start, start + TILE_SIDE)
        gradient = masked[group]
        if len(convolved):
            gradient = workspace.gradient
            elementwise.add_affine(masked[group], convolved[group], gradient, slope, offset)
        winograd.pack_inputs(gradient, workspace.packed_gradient)
        if len(grad_input):
            winograd.convolve(
                workspace.packed_gradient, workspace.flipped_filters, grad_input[group]
            )
        # The weight gradient is that of <inputs, grad_input>, so it reuses the packed gradient.
        winograd.transpose_inputs(workspace.packed_gradient, workspace.transposed_gradient)
        winograd.pack_cotangents(inputs[group], workspace.transposed_inputs)
        winograd.accumulate_filter_gradient(
            workspace.transposed_inputs,
            workspace.transposed_gradient,
            inputs.shape[1],
            workspace.grad_flipped_filters,
        )
    winograd.unpack_filter_gradient(workspace.grad_flipped_filters, grad_flipped_weights)
