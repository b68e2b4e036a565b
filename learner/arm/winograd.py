"""A zero-padded 3x3 convolution of 8 samples and its weight gradient, with bfloat16 products.

Along each board row, Winograd's F(2, 3) computes a pair of outputs y0, y1 from the inputs d0 to d3
and the filter taps g0 to g2 with four products instead of six. An odd board size leaves a last
column, which takes two products:

    term   input     filter
    0      d0 - d2   g0                    y0 = m0 + m1 + m2
    1      d1 + d2   (g0 + g1 + g2) / 2    y1 = m3 + m1 - m2
    2      d2 - d1   (g0 - g1 + g2) / 2
    3      d3 - d1   g2
    4      d1        g1                    y0 = m0 + m4, in the last column only

Each product m also sums over the input channels and the three filter rows. The transforms are in
float32, so each operand is rounded once.

Activations are float32 [8, size, size, channels], and weights are float32 [outputs, 3, 3, inputs].
Arrays must be C-contiguous, with channel counts that are multiples of 8.
"""

from typing import Any

import numpy as np

from go_engine.common.arm_tiling import TILE_AREA, TILE_SIDE
from go_engine.common.arrays import Array
from go_engine.common.jit import inline, jit
from learner.arm.tiles import (
    fill_tile,
    load_product,
    load_tile,
    multiply_tiles,
    pack_tile,
    pack_transposed_tile,
    store_product,
    transpose_packed_tile,
)
from learner.arm.vectors import store_lanes

TERM_COUNT = 5

type Shape = tuple[int, ...]


def get_filter_shape(output_count: int, input_count: int) -> Shape:
    """Return the shape of packed filters: [output tiles, terms, 3, input tiles, 64]."""
    return output_count // TILE_SIDE, TERM_COUNT, 3, input_count // TILE_SIDE, TILE_AREA


def get_packed_shape(board_size: int, channel_count: int) -> Shape:
    """Return the shape of packed inputs: [column pairs, terms, rows, channel tiles, 64]."""
    return (board_size + 1) // 2, TERM_COUNT, board_size, channel_count // TILE_SIDE, TILE_AREA


def get_transposed_shape(board_size: int, channel_count: int) -> Shape:
    """Return the shape of transposed terms: [terms, channel tiles, rows * column pairs, 64]."""
    return TERM_COUNT, channel_count // TILE_SIDE, board_size * ((board_size + 1) // 2), TILE_AREA


@jit
def pack_filters(weights: Array, filters: Array) -> None:
    """Write the filter terms of `weights` to `filters`."""
    half = fill_tile(0.5)
    for output_tile in range(len(filters)):
        source = weights[output_tile * TILE_SIDE :]
        for row in range(3):
            for tile in range(filters.shape[3]):
                g0 = load_tile(source, (row, 0, tile * TILE_SIDE))
                g1 = load_tile(source, (row, 1, tile * TILE_SIDE))
                g2 = load_tile(source, (row, 2, tile * TILE_SIDE))
                pack_tile(filters, (output_tile, 0, row, tile, 0), g0)
                pack_tile(filters, (output_tile, 1, row, tile, 0), (g0 + g2 + g1) * half)
                pack_tile(filters, (output_tile, 2, row, tile, 0), (g0 + g2 - g1) * half)
                pack_tile(filters, (output_tile, 3, row, tile, 0), g2)
                pack_tile(filters, (output_tile, 4, row, tile, 0), g1)


@jit
def pack_inputs(inputs: Array, packed: Array) -> None:
    """Write the input terms of `inputs` to `packed`."""
    pair_count, _, board_size, tile_count, _ = packed.shape
    for row in range(board_size):
        for pair in range(pair_count):
            for tile in range(tile_count):
                # Each term reloads its operands, because two tiles fill all the registers.
                column, channel = 2 * pair, tile * TILE_SIDE
                d0, d1 = (row, column - 1, channel), (row, column, channel)
                d2, d3 = (row, column + 1, channel), (row, column + 2, channel)
                term = load_tile(inputs, d0) - load_tile(inputs, d2)
                pack_tile(packed, (pair, 0, row, tile, 0), term)
                if column + 1 == board_size:
                    pack_tile(packed, (pair, 4, row, tile, 0), load_tile(inputs, d1))
                    continue
                term = load_tile(inputs, d1) + load_tile(inputs, d2)
                pack_tile(packed, (pair, 1, row, tile, 0), term)
                term = load_tile(inputs, d2) - load_tile(inputs, d1)
                pack_tile(packed, (pair, 2, row, tile, 0), term)
                term = load_tile(inputs, d3) - load_tile(inputs, d1)
                pack_tile(packed, (pair, 3, row, tile, 0), term)


@jit
def convolve(packed: Array, filters: Array, outputs: Array) -> None:
    """Write the convolution of the `packed` inputs with `filters` to `outputs`."""
    pair_count, _, board_size, tile_count, _ = packed.shape
    for row, pair in np.ndindex(board_size, pair_count):
        top, filter_row, height = _clip_window(row, board_size)
        for tile in range(len(filters)):
            window = pair, top, tile, filter_row, height * tile_count
            y0, y1 = (row, 2 * pair, tile * TILE_SIDE), (row, 2 * pair + 1, tile * TILE_SIDE)
            if 2 * pair + 1 == board_size:
                m4 = _add_product(fill_tile(0.0), packed, filters, window, 4)
                store_product(outputs, y0, _add_product(m4, packed, filters, window, 0))
                continue
            m1 = _add_product(fill_tile(0.0), packed, filters, window, 1)
            m2 = _add_product(fill_tile(0.0), packed, filters, window, 2)
            total, difference = m1 + m2, m1 - m2
            store_product(outputs, y0, _add_product(total, packed, filters, window, 0))
            store_product(outputs, y1, _add_product(difference, packed, filters, window, 3))


@inline
def _add_product(
    addend: Any, packed: Array, filters: Array, window: tuple[int, ...], term: int
) -> Any:
    """Return the tile `addend` plus the product m of `term`."""
    pair, top, output_tile, filter_row, tile_count = window
    input_index, filter_index = (pair, term, top, 0, 0), (output_tile, term, filter_row, 0, 0)
    return multiply_tiles(addend, packed, input_index, filters, filter_index, tile_count)


@inline
def _get_pair_range(term: int, board_size: int) -> tuple[int, int]:
    """Return the first column pair that has `term`, and the number of pairs that have it."""
    if term == 4:
        return board_size // 2, board_size % 2
    return 0, (board_size + (term == 0)) // 2


@jit
def transpose_inputs(packed: Array, transposed: Array) -> None:
    """Copy the terms in `packed` to `transposed`, to reduce over points and samples."""
    board_size, tile_count = packed.shape[2:4]
    for term in range(TERM_COUNT):
        first_pair, pair_count = _get_pair_range(term, board_size)
        for pair in range(pair_count):
            for row in range(board_size):
                for tile in range(tile_count):
                    destination = term, tile, row * pair_count + pair, 0
                    source = first_pair + pair, term, row, tile, 0
                    transpose_packed_tile(transposed, destination, packed, source)


@jit
def pack_cotangents(cotangents: Array, transposed: Array) -> None:
    """Write the gradient of each product m to `transposed`, given those of the outputs."""
    board_size = cotangents.shape[1]
    full_count, pair_count = board_size // 2, (board_size + 1) // 2
    for row in range(board_size):
        for pair in range(pair_count):
            for tile in range(transposed.shape[1]):
                y0, y1 = (row, 2 * pair, tile * TILE_SIDE), (row, 2 * pair + 1, tile * TILE_SIDE)
                term = load_tile(cotangents, y0)
                pack_transposed_tile(transposed, (0, tile, row * pair_count + pair, 0), term)
                if pair == full_count:
                    pack_transposed_tile(transposed, (4, tile, row, 0), term)
                    continue
                position = row * full_count + pair
                term = load_tile(cotangents, y0) + load_tile(cotangents, y1)
                pack_transposed_tile(transposed, (1, tile, position, 0), term)
                term = load_tile(cotangents, y0) - load_tile(cotangents, y1)
                pack_transposed_tile(transposed, (2, tile, position, 0), term)
                pack_transposed_tile(transposed, (3, tile, position, 0), load_tile(cotangents, y1))


@jit
def accumulate_filter_gradient(
    cotangents: Array, inputs: Array, board_size: int, grad_filters: Array
) -> None:
    """Add the product of the transposed `cotangents` and `inputs` to `grad_filters`.

    `grad_filters` is float32, with the shape of packed filters.
    """
    for term in range(TERM_COUNT):
        _, pair_count = _get_pair_range(term, board_size)
        for output_tile in range(cotangents.shape[1]):
            for input_tile in range(inputs.shape[1]):
                for filter_row in range(3):
                    # The top filter row has no input for board row 0, and likewise at the bottom.
                    index = output_tile, term, filter_row, input_tile, 0
                    gradient = multiply_tiles(
                        load_product(grad_filters, index),
                        cotangents,
                        (term, output_tile, (filter_row == 0) * pair_count, 0),
                        inputs,
                        (term, input_tile, (filter_row == 2) * pair_count, 0),
                        (board_size - (filter_row != 1)) * pair_count,
                    )
                    store_lanes(grad_filters, index, gradient)


@jit
def unpack_filter_gradient(grad_filters: Array, grad_weight: Array) -> None:
    """Write the gradient of the weights to `grad_weight`, given that of their filter terms."""
    half = fill_tile(0.5)
    for output_tile in range(len(grad_filters)):
        destination = grad_weight[output_tile * TILE_SIDE :]
        for row in range(3):
            for tile in range(grad_filters.shape[3]):
                u0 = load_product(grad_filters, (output_tile, 0, row, tile, 0))
                u1 = load_product(grad_filters, (output_tile, 1, row, tile, 0))
                u2 = load_product(grad_filters, (output_tile, 2, row, tile, 0))
                u3 = load_product(grad_filters, (output_tile, 3, row, tile, 0))
                u4 = load_product(grad_filters, (output_tile, 4, row, tile, 0))
                store_product(destination, (row, 0, tile * TILE_SIDE), u0 + (u1 + u2) * half)
                store_product(destination, (row, 1, tile * TILE_SIDE), u4 + (u1 - u2) * half)
                store_product(destination, (row, 2, tile * TILE_SIDE), u3 + (u1 + u2) * half)


@inline
def _clip_window(center: int, board_size: int) -> tuple[int, int, int]:
    """Clip one axis of the 3x3 window around `center` to the board, instead of zero padding.

    Returns:
        The first board coordinate in the window, its index in the 3x3 filter, and the length
        of the clipped window.
    """
    start = max(center - 1, 0)
    end = min(center + 2, board_size)
    return start, start - center + 1, end - start
