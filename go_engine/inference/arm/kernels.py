"""Numba kernels that run a quantized trunk. They do not check bounds.

Activations are uint16 [samples, size + 2, size, channels]. The first and last rows are zero
padding. Columns need none, because the filter is clipped to the board.
"""

from typing import NamedTuple

import numpy as np

from go_engine.common.arm_tiling import TILE_SIDE
from go_engine.common.arrays import Array
from go_engine.common.jit import inline, jit
from go_engine.inference.arm.layout import copy_aligned
from go_engine.inference.arm.tiles import (
    OPERAND_STEP_SIZE,
    TILE_STRIP_COUNT,
    compute_tile,
    transform_strips,
)
from go_engine.inference.arm.vectors import (
    PROJECTION_WIDTH,
    multiply_vector,
    pack_block,
    project_point,
    sum_channel_group,
)
from go_engine.inference.arm.winograd import INNER, LAST, OUTER, Layers

# All layers run on this many samples at a time, so that the activations stay in the cache.
_CHUNK_SIZE = 2 * TILE_STRIP_COUNT


class TrunkParameters(NamedTuple):
    """Everything that `run_trunk` reads. Channel counts are padded to multiples of 8."""

    plane_indices: Array  # int64 [stem inputs]; the plane of each input channel
    plane_multipliers: Array  # int16 [stem inputs]
    stem: Layers
    blocks: Layers
    projection_weights: Array  # float32 [groups of 4 outputs, channels, 4]
    projection_biases: Array  # float32 [outputs]
    output_scale: float  # converts the last layer's activations to real values


class Workspace(NamedTuple):
    """The buffers of one thread for one board size."""

    inputs: Array  # the stem's activations
    activations: Array  # two sets, which the layers write alternately
    operands: Array  # uint8 [inner and outer stage, steps, step size]
    biases: Array  # int32 [samples, channels]
    input_offsets: Array  # int64 [strips of a tile], like the next two
    output_offsets: Array
    bias_offsets: Array
    means: Array  # float32 [channels]
    totals: Array  # float32 [channels]; the outputs of a linear layer


def create_workspace(input_count: int, channel_count: int, board_size: int) -> Workspace:
    """Allocate the buffers. `input_count` and `channel_count` must be multiples of 8."""
    outer_shape = _CHUNK_SIZE, board_size + 2, board_size
    step_count = board_size * max(input_count, channel_count) // TILE_SIDE
    buffers: list[Array] = [
        np.zeros((*outer_shape, input_count), np.uint16),
        np.zeros((2, *outer_shape, channel_count), np.uint16),
        np.zeros((2, step_count, OPERAND_STEP_SIZE), np.uint8),
        np.zeros((_CHUNK_SIZE, channel_count), np.int32),
        *np.zeros((3, TILE_STRIP_COUNT), np.int64),
        *np.zeros((2, channel_count), np.float32),
    ]
    return Workspace._make(map(copy_aligned, buffers))


@jit
def run_trunk(
    parameters: TrunkParameters, workspace: Workspace, planes: Array, features: Array
) -> None:
    """Run the trunk on `planes`, int8 [batch, planes, size, size] with a size of 3 or more.

    Each row of the float32 `features` receives the projection of the trunk's output, as
    [outputs, area], and then the output's channel means.
    """
    projection_size = len(parameters.projection_biases) * planes.shape[2] * planes.shape[3]
    for start in range(0, len(planes), _CHUNK_SIZE):
        sample_count = min(len(planes) - start, _CHUNK_SIZE)
        activations = workspace.inputs[:sample_count]
        for sample in range(sample_count):
            _pack_planes(parameters, planes[start + sample], activations[sample])
        for index in range(1 + len(parameters.blocks.weights)):
            layers, layer = (parameters.blocks, index - 1) if index else (parameters.stem, 0)
            # A block's second layer overwrites the block's input, which is its residual.
            outputs = workspace.activations[index % 2, :sample_count]
            convolve(layers, layer, workspace, activations, outputs)
            activations = outputs
        for sample in range(sample_count):
            row = features[start + sample]
            _project(parameters, workspace, activations[sample], row)
            _compute_means(activations[sample], parameters.output_scale, row[projection_size:])


@jit
def convolve(
    layers: Layers, layer: int, workspace: Workspace, inputs: Array, outputs: Array
) -> None:
    """Apply the layer at index `layer` to `inputs`. `outputs` must hold any residual on entry."""
    sample_count, row_count, board_size, input_count = inputs.shape
    output_count = outputs.shape[3]
    for sample in range(sample_count):
        _fill_biases(layers, layer, workspace, inputs[sample], workspace.biases[sample])
    # A tile has strips of one kind, from any samples.
    for first_row, strips_per_sample, stage in (
        (1, board_size // 2, INNER),
        (board_size, board_size % 2, LAST),
    ):
        total_count = sample_count * strips_per_sample
        for start in range(0, total_count, TILE_STRIP_COUNT):
            strip_count = min(total_count - start, TILE_STRIP_COUNT)
            for index in range(TILE_STRIP_COUNT):
                sample, strip = divmod(start + min(index, strip_count - 1), strips_per_sample)
                output_row = sample * row_count + first_row + 2 * strip
                input_row = output_row - (2 if stage == LAST else 1)
                workspace.input_offsets[index] = input_row * board_size * input_count
                workspace.output_offsets[index] = output_row * board_size * output_count
                workspace.bias_offsets[index] = sample * output_count
            _convolve_strips(layers, layer, workspace, inputs, outputs, strip_count, stage)


@inline
def _convolve_strips(
    layers: Layers,
    layer: int,
    workspace: Workspace,
    inputs: Array,
    outputs: Array,
    strip_count: int,
    first_stage: int,
) -> None:
    """Compute the strips at the offsets in `workspace`."""
    _, _, board_size, input_count = inputs.shape
    steps_per_column = input_count // TILE_SIDE
    inner_operands, outer_operands = workspace.operands[INNER], workspace.operands[OUTER]
    transform_strips(
        inputs, workspace.input_offsets, board_size * input_count, inner_operands, outer_operands
    )
    for group in range(layers.weights.shape[1]):
        weights = layers.weights[layer, group]
        multipliers = layers.multipliers[layer, group * TILE_SIDE :]
        biases = workspace.biases[0, group * TILE_SIDE :]
        group_outputs = outputs[0, 0, :, group * TILE_SIDE :]
        for column in range(board_size):
            # LLVM does not inline `min` or `max` into a function that enables I8MM.
            is_first, is_last = column == 0, column == board_size - 1
            operand_step = np.uintp((column - 1 + is_first) * steps_per_column)
            weight_step = np.uintp(is_first * steps_per_column)
            compute_tile(
                inner_operands[operand_step],
                weights[first_stage, weight_step],
                outer_operands[operand_step],
                weights[OUTER, weight_step],
                (3 - is_first - is_last) * steps_per_column,
                strip_count,
                first_stage == LAST,
                multipliers,
                biases,
                workspace.bias_offsets,
                layers.residual_multipliers[layer],
                group_outputs[column],
                workspace.output_offsets,
                board_size * outputs.shape[3],
            )


@inline
def _fill_biases(
    layers: Layers, layer: int, workspace: Workspace, inputs: Array, biases: Array
) -> None:
    """Compute one sample's `biases`, including any board bias."""
    means, board_biases = workspace.means, workspace.totals
    has_board_bias = layers.has_board_bias[layer]
    if has_board_bias:
        _compute_means(inputs, 1.0, means)
        for group, weights in enumerate(layers.board_bias_weights[layer]):
            multiply_vector(means, inputs.shape[2], weights, board_biases[group * TILE_SIDE :])
    for output in range(len(biases)):
        board_bias = board_biases[output] if has_board_bias else np.float32(0)
        biases[output] = layers.biases[layer, output] + board_bias


@inline
def _pack_planes(parameters: TrunkParameters, planes: Array, inputs: Array) -> None:
    _, board_size, input_count = inputs.shape
    area = board_size * board_size
    for start in range(0, area, TILE_SIDE):
        # The last block overlaps the previous one, so that it ends with the board.
        row, column = divmod(min(start, area - TILE_SIDE), board_size)
        for channel in range(0, input_count, TILE_SIDE):
            pack_block(
                planes[0, row, column:],
                area,
                parameters.plane_indices[channel:],
                parameters.plane_multipliers[channel:],
                inputs[row + 1, column, channel:],
                input_count,
            )


@inline
def _project(
    parameters: TrunkParameters, workspace: Workspace, activations: Array, projections: Array
) -> None:
    """Apply the projection to one sample. `projections` is [outputs, area], flattened."""
    _, board_size, channel_count = activations.shape
    area = board_size * board_size
    points = activations[1 : board_size + 1].reshape(area, channel_count)
    for group, weights in enumerate(parameters.projection_weights):
        start = group * PROJECTION_WIDTH
        biases = parameters.projection_biases[start : start + PROJECTION_WIDTH]
        for point in range(area):
            project_point(points[point], channel_count, weights, workspace.totals)
            for output, bias in enumerate(biases):
                index = np.uintp((start + output) * area + point)
                projections[index] = workspace.totals[output] + bias


@jit
def _compute_means(activations: Array, scale: float, means: Array) -> None:
    """Store the mean of each channel of one sample, times `scale`."""
    _, board_size, channel_count = activations.shape
    area = board_size * board_size
    factor = np.float32(scale / area)
    for channel in range(0, channel_count, TILE_SIDE):
        sum_channel_group(activations[1, 0, channel:], area, channel_count, factor, means[channel:])
