"""Numba intrinsics that load 8x8 float32 tiles, pack them as bfloat16 and multiply them.

In an array [8, height, width, channels], the tile at `(row, column, channel)` has one row for each
element of the first axis, with 8 consecutive channels. Packing turns a tile into two steps of 4
channels. A step is four operands of the matrix instruction, each with two rows. Packed arrays are
uint16, because NumPy has no bfloat16.

A loaded tile is a row-major vector. A product has the lane order of the matrix instruction.
"""

import itertools

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from go_engine.common.arm_tiling import TILE_AREA, TILE_SIDE
from go_engine.common.arrays import Array
from go_engine.common.llvm_intrinsics import (
    FLOAT32X4,
    INT32,
    INT64,
    broadcast_scalar,
    call_neon,
    concatenate_vectors,
    enable_target_feature,
    load_vector,
    shuffle_vectors,
    store_vector,
)
from learner.arm.vectors import VECTOR, ArrayArgument, VectorType, define_intrinsic

type Index = list[ir.Value]


class _BFloat16Type(ir.Type):  # type: ignore[misc]
    """LLVM's `bfloat` type, which llvmlite does not define."""

    def _to_string(self) -> str:
        return "bfloat"


_TILE = VectorType(TILE_AREA)
_INT32X4 = ir.VectorType(INT32, 4)
_INT16X4 = ir.VectorType(ir.IntType(16), 4)
_PACKED_TILE = ir.VectorType(ir.IntType(16), TILE_AREA)
_MATRIX_INSTRUCTION = "bfmmla"
_OPERAND_TYPE = ir.VectorType(_BFloat16Type(), 8)
_PAIR_COUNT = TILE_SIDE // 2  # of the rows or the columns of a tile
_STEPS_PER_TILE = 2

# Each order gives the row-major position of the element in each lane.
_POSITIONS = np.arange(TILE_AREA).reshape(TILE_SIDE, TILE_SIDE)
_PACKED_ORDER, _TRANSPOSED_ORDER = (
    positions.reshape(TILE_SIDE, 2, 4).swapaxes(0, 1).ravel()  # [step, row, column]
    for positions in (_POSITIONS, _POSITIONS.T)
)
_PRODUCT_ORDER = _POSITIONS.reshape(_PAIR_COUNT, 2, _PAIR_COUNT, 2).swapaxes(1, 2).ravel()


@define_intrinsic(_TILE)
def fill_tile(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Return a tile whose elements all equal the float64 `value`."""
    return broadcast_scalar(builder, builder.fptrunc(value, ir.FloatType()), TILE_AREA)


@define_intrinsic(_TILE)
def load_tile(builder: ir.IRBuilder, array: ArrayArgument, index: Index) -> ir.Value:
    """Return the tile of `array` at `index`, or zeros if its column is outside the array."""
    pointer, row_stride = _locate_tile(builder, array, index)
    # Selecting the address avoids a branch, across which whole tiles would be spilled.
    zeros = cgutils.global_constant(builder, "zeros", VECTOR.llvm_type(None))
    is_inside = builder.icmp_unsigned("<", index[1], array.shape[2])
    pointer = builder.select(is_inside, pointer, builder.bitcast(zeros, pointer.type))
    row_stride = builder.select(is_inside, row_stride, INT64(0))
    rows = [
        load_vector(builder, pointer, builder.mul(row_stride, INT64(row)), VECTOR.llvm_type)
        for row in range(TILE_SIDE)
    ]
    return concatenate_vectors(builder, rows)


@define_intrinsic(types.void)
def store_product(
    builder: ir.IRBuilder, array: ArrayArgument, index: Index, product: ir.Value
) -> None:
    """Write `product` to the tile of `array` at `index`."""
    pointer, row_stride = _locate_tile(builder, array, index)
    for row, lanes in enumerate(_PRODUCT_ORDER.argsort().reshape(TILE_SIDE, TILE_SIDE)):
        values = _select_lanes(builder, product, lanes)
        store_vector(builder, values, pointer, builder.mul(row_stride, INT64(row)))


@define_intrinsic(types.void)
def pack_tile(builder: ir.IRBuilder, packed: ArrayArgument, index: Index, tile: ir.Value) -> None:
    """Write `tile` to `packed` at `index`, for dot products of its rows."""
    store_vector(builder, _round_tile(builder, tile), packed.get_pointer(index), INT64(0))


@define_intrinsic(types.void)
def pack_transposed_tile(
    builder: ir.IRBuilder, packed: ArrayArgument, index: Index, tile: ir.Value
) -> None:
    """Write `tile` to `packed` at `index`, for dot products of its columns."""
    transposed = _transpose_packed(builder, _round_tile(builder, tile))
    store_vector(builder, transposed, packed.get_pointer(index), INT64(0))


@define_intrinsic(types.void)
def transpose_packed_tile(
    builder: ir.IRBuilder,
    destination: ArrayArgument,
    destination_index: Index,
    source: ArrayArgument,
    source_index: Index,
) -> None:
    """Convert the output of `pack_tile` to that of `pack_transposed_tile`."""
    tile = load_vector(builder, source.get_pointer(source_index), INT64(0), _PACKED_TILE)
    pointer = destination.get_pointer(destination_index)
    store_vector(builder, _transpose_packed(builder, tile), pointer, INT64(0))


@define_intrinsic(_TILE)
def multiply_tiles(
    builder: ir.IRBuilder,
    addend: ir.Value,
    left: ArrayArgument,
    left_index: Index,
    right: ArrayArgument,
    right_index: Index,
    tile_count: ir.Value,
) -> ir.Value:
    """Return the product `addend + left @ right.T`, over `tile_count` consecutive packed tiles."""
    enable_target_feature(builder.function, "bf16")
    accumulators = [
        cgutils.alloca_once_value(builder, _select_lanes(builder, addend, lanes))
        for lanes in np.arange(TILE_AREA).reshape(-1, FLOAT32X4.count)
    ]
    pointers = left.get_pointer(left_index), right.get_pointer(right_index)
    with (
        cgutils.for_range(builder, tile_count) as tile,
        cgutils.for_range(builder, INT64(_STEPS_PER_TILE)) as step,
    ):
        offset = builder.add(
            builder.mul(tile.index, INT64(TILE_AREA)),
            builder.mul(step.index, INT64(TILE_AREA // _STEPS_PER_TILE)),
        )
        steps = [_load_step(builder, builder.gep(pointer, [offset])) for pointer in pointers]
        for accumulator, operands in zip(accumulators, itertools.product(*steps), strict=True):
            block = builder.load(accumulator)
            block = call_neon(builder, _MATRIX_INSTRUCTION, FLOAT32X4, block, *operands)
            builder.store(block, accumulator)
    return concatenate_vectors(builder, [builder.load(block) for block in accumulators])


@define_intrinsic(_TILE)
def load_product(builder: ir.IRBuilder, array: ArrayArgument, index: Index) -> ir.Value:
    """Return the product that `store_lanes` wrote to `array` at `index`."""
    return load_vector(builder, array.get_pointer(index), INT64(0), _TILE.llvm_type)


def _load_step(builder: ir.IRBuilder, pointer: ir.Value) -> list[ir.Value]:
    """Return the operands of the step at `pointer`, one for each pair of rows."""
    return [
        load_vector(builder, pointer, INT64(pair * _OPERAND_TYPE.count), _OPERAND_TYPE)
        for pair in range(_PAIR_COUNT)
    ]


def _locate_tile(
    builder: ir.IRBuilder, array: ArrayArgument, index: Index
) -> tuple[ir.Value, ir.Value]:
    """Return the address of a tile's first row, and the number of elements between its rows."""
    _, height, width, channel_count = array.shape
    row_stride = builder.mul(builder.mul(height, width), channel_count)
    return array.get_pointer([INT64(0), *index]), row_stride


def _select_lanes(builder: ir.IRBuilder, vector: ir.Value, lanes: Array) -> ir.Value:
    return shuffle_vectors(builder, vector, vector, lanes)


def _round_tile(builder: ir.IRBuilder, tile: ir.Value) -> ir.Value:
    """Round each float32 to its upper 16 bits, with ties away from zero, in the packed order."""
    quads = [
        builder.bitcast(_select_lanes(builder, tile, lanes), _INT32X4)
        for lanes in _PACKED_ORDER.reshape(-1, 4)
    ]
    # LLVM lowers the equivalent addition, shift and truncation to more than one instruction.
    rounded = [call_neon(builder, "raddhn.v4i16", _INT16X4, quad, _INT32X4(None)) for quad in quads]
    return concatenate_vectors(builder, rounded)


def _transpose_packed(builder: ir.IRBuilder, packed: ir.Value) -> ir.Value:
    return _select_lanes(builder, packed, _PACKED_ORDER.argsort()[_TRANSPOSED_ORDER])
