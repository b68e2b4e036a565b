"""Intrinsics for the input transform and the products of `go_engine.inference.arm.winograd`.

A strip is the two output rows of one sample that share their products, or its odd last row. A
tile is one column of up to 4 strips by 8 output channels. A matrix instruction multiplies a pair
of strips by a pair of output channels, over 8 input channels.

A step is the data of one stage for 8 input channels of one column. A step of operands is
[2 products, 4 strips, 8] bytes, and a step of weights is [2 products, 8 outputs, 8] bytes.
"""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from go_engine.common.arm_tiling import TILE_AREA, TILE_SIDE
from go_engine.common.llvm_intrinsics import (
    INT32,
    INT64,
    broadcast_scalar,
    call_neon,
    concatenate_vectors,
    define_procedure,
    enable_target_feature,
    load_vector,
    shuffle_vectors,
    store_vector,
)
from go_engine.inference.arm.winograd import FRACTION_BITS, MAX_ACTIVATION

type TileSums = list[list[ir.Value]]  # 2x2 blocks, indexed by [strip pair][channel pair]

TILE_STRIP_COUNT = 4
OPERAND_STEP_SIZE = 2 * TILE_STRIP_COUNT * TILE_SIDE

_WEIGHT_STEP_SIZE = 2 * TILE_AREA
_CHANNEL_PAIR_COUNT = TILE_SIDE // 2

_INT8X8 = ir.VectorType(ir.IntType(8), 8)
_INT8X16 = ir.VectorType(ir.IntType(8), 16)  # a pair of strips or of output channels
_INT16X4 = ir.VectorType(ir.IntType(16), 4)
_INT16X8 = ir.VectorType(ir.IntType(16), 8)  # the activations of 8 channels
_INT32X4 = ir.VectorType(INT32, 4)  # a 2x2 block of sums, or the outputs of 4 channels

_SIGNED_PRODUCT = "smmla.v4i32.v16i8"
_UNSIGNED_PRODUCT = "usmmla.v4i32.v16i8"  # the weights are still signed


@define_procedure
def transform_strips(
    builder: ir.IRBuilder,
    inputs: ir.Value,
    offsets: ir.Value,
    row_size: ir.Value,
    inner_operands: ir.Value,
    outer_operands: ir.Value,
) -> None:
    """Compute the operands of both stages, for all columns and channels of 4 strips.

    `offsets` gives the index in `inputs` of each strip's row d0. Rows have `row_size` elements.
    """
    strips = _index_strips(builder, inputs, offsets)
    with cgutils.for_range(builder, builder.udiv(row_size, INT64(TILE_SIDE))) as step:
        start = builder.mul(step.index, INT64(TILE_SIDE))
        row_starts = [builder.add(start, builder.mul(row_size, INT64(row))) for row in range(4)]
        d0, d1, d2, d3 = (
            [load_vector(builder, strip, row_start, _INT16X8) for strip in strips]
            for row_start in row_starts
        )

        def combine_rows(name: str, left: list[ir.Value], right: list[ir.Value]) -> list[ir.Value]:
            pairs = zip(left, right, strict=True)
            return [call_neon(builder, f"{name}.v8i8", _INT8X8, *pair) for pair in pairs]

        # These instructions add or subtract, and round the result to its high byte.
        inner = combine_rows("raddhn", d1, d2) + combine_rows("rsubhn", d1, d2)
        outer = combine_rows("rsubhn", d0, d2) + combine_rows("rsubhn", d3, d1)
        offset = builder.mul(step.index, INT64(OPERAND_STEP_SIZE))
        store_vector(builder, concatenate_vectors(builder, inner), inner_operands, offset)
        store_vector(builder, concatenate_vectors(builder, outer), outer_operands, offset)


@define_procedure
def compute_tile(
    builder: ir.IRBuilder,
    inner_operands: ir.Value,
    inner_weights: ir.Value,
    outer_operands: ir.Value,
    outer_weights: ir.Value,
    step_count: ir.Value,
    strip_count: ir.Value,
    is_last_row: ir.Value,
    multipliers: ir.Value,
    biases: ir.Value,
    bias_offsets: ir.Value,
    residual_multiplier: ir.Value,
    outputs: ir.Value,
    output_offsets: ir.Value,
    row_size: ir.Value,
) -> None:
    """Set a tile of `outputs` to `sums * multipliers + biases + outputs * residual_multiplier`.

    The result is rounded and clipped to [0, `MAX_ACTIVATION`], which applies the ReLU. The
    offsets give each strip's index in `biases` and that of its first row in `outputs`. If
    `strip_count` is odd, the next strip must repeat the last. If `is_last_row`, the outer stage
    and the second row are skipped.
    """
    enable_target_feature(builder.function, "i8mm")
    strip_biases = _index_strips(builder, biases, bias_offsets)
    strip_outputs = _index_strips(builder, outputs, output_offsets)

    def store_row(sums: TileSums, row_offset: ir.Value) -> None:
        pointers = [builder.gep(pointer, [row_offset]) for pointer in strip_outputs]
        _store_outputs(builder, sums, multipliers, strip_biases, residual_multiplier, pointers)

    def compute_strip_pairs(pair_count: int) -> None:
        zeros = [[_INT32X4(None)] * _CHANNEL_PAIR_COUNT] * pair_count
        m1, m2 = _accumulate_stage(
            builder, _UNSIGNED_PRODUCT, inner_operands, inner_weights, step_count, (zeros, zeros)
        )
        with builder.if_else(is_last_row) as (last_row, two_rows):
            with last_row:
                store_row(_combine_sums(builder.add, m1, m2), INT64(0))
            with two_rows:
                # The matrix instructions add m0 and m3 to these at no cost.
                partial = _combine_sums(builder.add, m1, m2), _combine_sums(builder.sub, m1, m2)
                y0, y1 = _accumulate_stage(
                    builder, _SIGNED_PRODUCT, outer_operands, outer_weights, step_count, partial
                )
                store_row(y0, INT64(0))
                store_row(y1, row_size)

    with builder.if_else(builder.icmp_signed("<=", strip_count, INT64(2))) as branches:
        for branch, pair_count in zip(branches, (1, 2), strict=True):
            with branch:
                compute_strip_pairs(pair_count)


def _index_strips(builder: ir.IRBuilder, array: ir.Value, offsets: ir.Value) -> list[ir.Value]:
    """Return a pointer into `array` for each of the 4 `offsets`."""
    return [
        builder.gep(array, [builder.load(builder.gep(offsets, [INT64(strip)]))])
        for strip in range(TILE_STRIP_COUNT)
    ]


def _accumulate_stage(
    builder: ir.IRBuilder,
    first_instruction: str,
    operands: ir.Value,
    weights: ir.Value,
    step_count: ir.Value,
    initial_sums: tuple[TileSums, TileSums],
) -> list[TileSums]:
    """Emit the loop that adds a stage's two products to `initial_sums`, and return the totals."""
    accumulators = [
        [[cgutils.alloca_once_value(builder, block) for block in row] for row in sums]
        for sums in initial_sums
    ]
    with cgutils.for_range(builder, step_count) as step:

        def load_pair(steps: ir.Value, step_size: int, product: int, pair: int) -> ir.Value:
            step_pointer = builder.gep(steps, [builder.mul(step.index, INT64(step_size))])
            offset = product * step_size // 2 + pair * _INT8X16.count
            return load_vector(builder, step_pointer, INT64(offset), _INT8X16)

        for product, strip_pair, channel_pair in np.ndindex(
            2, len(initial_sums[0]), _CHANNEL_PAIR_COUNT
        ):
            accumulator = accumulators[product][strip_pair][channel_pair]
            block = call_neon(
                builder,
                _SIGNED_PRODUCT if product else first_instruction,
                _INT32X4,
                builder.load(accumulator),
                load_pair(operands, OPERAND_STEP_SIZE, product, strip_pair),
                load_pair(weights, _WEIGHT_STEP_SIZE, product, channel_pair),
            )
            builder.store(block, accumulator)
    return [[[builder.load(block) for block in row] for row in sums] for sums in accumulators]


def _combine_sums(operation: Callable[..., ir.Value], left: TileSums, right: TileSums) -> TileSums:
    return [list(map(operation, *rows)) for rows in zip(left, right, strict=True)]


def _extract_half_row(builder: ir.IRBuilder, sums: TileSums, strip: int, half: int) -> ir.Value:
    """Return the sums of `strip` for the output channels `4 * half` to `4 * half + 3`."""
    first_block, second_block = sums[strip // 2][2 * half : 2 * half + 2]
    lanes = (2, 3, 6, 7) if strip % 2 else (0, 1, 4, 5)
    return shuffle_vectors(builder, first_block, second_block, lanes)


def _store_outputs(
    builder: ir.IRBuilder,
    sums: TileSums,
    multipliers: ir.Value,
    biases: list[ir.Value],
    residual_multiplier: ir.Value,
    outputs: list[ir.Value],
) -> None:
    """Convert one row's `sums` to activations. `biases` and `outputs` have a pointer per strip."""
    residual_multipliers = broadcast_scalar(builder, residual_multiplier, 4)

    def compute_half(strip: int, half: int, add_residual: bool) -> ir.Value:
        start = INT64(4 * half)
        scaled = builder.mul(
            _extract_half_row(builder, sums, strip, half),
            load_vector(builder, multipliers, start, _INT32X4),
        )
        total = builder.add(load_vector(builder, biases[strip], start, _INT32X4), scaled)
        if add_residual:
            residual = load_vector(builder, outputs[strip], start, _INT16X4)
            total = builder.add(
                total, call_neon(builder, "umull.v4i32", _INT32X4, residual, residual_multipliers)
            )
        return call_neon(builder, "sqrshrun.v4i16", _INT16X4, total, INT32(FRACTION_BITS))

    def compute_activations(strip: int, add_residual: bool) -> ir.Value:
        halves = [compute_half(strip, half, add_residual) for half in range(2)]
        limits = _INT16X8([MAX_ACTIVATION] * TILE_SIDE)
        return call_neon(
            builder, "umin.v8i16", _INT16X8, concatenate_vectors(builder, halves), limits
        )

    has_residual = cgutils.is_not_null(builder, residual_multiplier)
    with builder.if_else(has_residual) as branches:
        for branch, add_residual in zip(branches, (True, False), strict=True):
            with branch:
                # All loads precede the stores, or a repeated strip would add its residual twice.
                rows = [compute_activations(strip, add_residual) for strip in range(2 * len(sums))]
                for activations, pointer in zip(rows, outputs, strict=False):
                    store_vector(builder, activations, pointer, INT64(0))
