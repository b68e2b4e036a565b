"""Int8 weights for a 3x3 convolution that applies Winograd's F(2,3) along the vertical axis.

For filter rows g0 to g2 and input rows d0 to d3, two output rows take four products, not six:

    inner:  m1 = (d1 + d2) (g0 + g1 + g2) / 2     m2 = (d1 - d2) (g1 - g0 - g2) / 2
    outer:  m0 = (d0 - d2) g0                     m3 = (d3 - d1) g2
    output: y0 = m0 + m1 + m2                     y1 = m3 + m1 - m2

On a board of odd size, the last output row takes two, with the last two input rows as d1 and d2:

    last:   m1 = (d1 + d2) (g0 + g1) / 2          m2 = (d1 - d2) (g0 - g1) / 2
    output: y0 = m1 + m2

Each product is a direct convolution along the row. A stage is one of these pairs of products.
"""

from typing import NamedTuple

import numpy as np

from go_engine.common.arm_tiling import TILE_SIDE
from go_engine.common.arrays import Array
from go_engine.common.rounding import round_with_error_diffusion
from go_engine.inference.arm.layout import copy_aligned, group_outputs, pad_channels

INNER, OUTER, LAST = range(3)

# Activations are uint16. Their sums and differences, rounded to the high byte, are the operands
# of the products, and `MAX_ACTIVATION` is the largest value for which these cannot overflow.
OPERAND_UNIT = 256
MAX_ACTIVATION = 127 * OPERAND_UNIT + 127

FRACTION_BITS = 10
"""Outputs are computed in int32 fixed point, whose range is 64 times that of the activations."""

_FILTER_TRANSFORMS = np.array(  # [stage, product, filter row]
    [
        [[0.5, 0.5, 0.5], [-0.5, 0.5, -0.5]],
        [[1, 0, 0], [0, 0, 1]],
        [[0.5, 0.5, 0], [0.5, -0.5, 0]],
    ]
)
_MAX_WEIGHT = 127


class Convolution(NamedTuple):
    """A 3x3 convolution and its ReLU, scaled for inputs and outputs up to `MAX_ACTIVATION`."""

    weights: Array  # [outputs, inputs, 3, 3]
    biases: Array  # [outputs]
    board_bias_weights: Array  # [outputs, inputs]; multiplies the channel means of the input
    residual_scale: float  # multiplies the previous layer's input


class Layers(NamedTuple):
    """Quantized convolutions of one shape, stacked. Channel counts are padded to multiples of 8.

    All fields but `weights` give results with `FRACTION_BITS` fractional bits.
    """

    weights: Array  # int8 [layers, output groups, stages, 3 * input groups, 2 products * 64]
    multipliers: Array  # int32 [layers, outputs]; scales the sums of products
    biases: Array  # float32 [layers, outputs]
    has_board_bias: Array  # bool [layers]
    board_bias_weights: Array  # float32 [layers, output groups, inputs, 8]
    residual_multipliers: Array  # uint16 [layers]


def quantize_layers(convolutions: list[Convolution]) -> Layers:
    """Transform, quantize and stack `convolutions`, which must have the same shape."""
    fields = zip(*map(_quantize_layer, convolutions), strict=True)
    return Layers._make(copy_aligned(np.array(field)) for field in fields)


def _quantize_layer(convolution: Convolution) -> tuple[Array | np.generic, ...]:
    """Return one layer's entry of each field of `Layers`."""
    weights, biases, board_bias_weights, residual_scale = (
        np.multiply(field, 2.0**FRACTION_BITS) for field in convolution
    )
    # The axes are [outputs, inputs, filter column, stage, product].
    transformed = np.tensordot(pad_channels(weights), OPERAND_UNIT * _FILTER_TRANSFORMS, (2, 2))
    peaks = np.abs(transformed).max(axis=(1, 2, 3, 4), keepdims=True)
    multipliers = np.ceil(peaks / _MAX_WEIGHT).clip(1, np.iinfo(np.int32).max)
    return (
        _tile_weights(_round_weights(transformed / multipliers)),
        multipliers.ravel().astype(np.int32),
        pad_channels(biases).astype(np.float32),
        board_bias_weights.any(),
        group_outputs(pad_channels(board_bias_weights), TILE_SIDE),
        np.rint(residual_scale).clip(max=np.iinfo(np.uint16).max).astype(np.uint16),
    )


def _round_weights(weights: Array) -> Array:
    """Round to int8, carrying each error to the next filter column and then the next input."""
    sequences = weights.reshape(len(weights), -1, *weights.shape[3:])
    return round_with_error_diffusion(sequences).astype(np.int8).reshape(weights.shape)


def _tile_weights(weights: Array) -> Array:
    """Convert [outputs, inputs, filter column, stage, product] to the layout of `Layers`."""
    group_count = len(weights) // TILE_SIDE
    grouped = weights.reshape(group_count, TILE_SIDE, -1, TILE_SIDE, *weights.shape[2:])
    tiled = grouped.transpose(0, 5, 4, 2, 6, 1, 3)
    return tiled.reshape(group_count, len(_FILTER_TRANSFORMS), -1, 2 * TILE_SIDE * TILE_SIDE)
