"""Intrinsics for the work around the convolutions: packing planes, pooling and linear layers.

They take activations as uint16 [points, channels], with a multiple of 8 channels.
"""

from llvmlite import ir
from numba.core import cgutils

from go_engine.common.arm_tiling import TILE_SIDE
from go_engine.common.llvm_intrinsics import (
    FLOAT32X4,
    INT32,
    INT64,
    broadcast_scalar,
    call_neon,
    define_procedure,
    load_vector,
    shuffle_vectors,
    store_vector,
)

PROJECTION_WIDTH = FLOAT32X4.count

_INT8X8 = ir.VectorType(ir.IntType(8), TILE_SIDE)
_INT16X8 = ir.VectorType(ir.IntType(16), TILE_SIDE)
_INT32X8 = ir.VectorType(INT32, TILE_SIDE)
_FLOAT32X8 = ir.VectorType(ir.FloatType(), TILE_SIDE)


@define_procedure
def pack_block(
    builder: ir.IRBuilder,
    planes: ir.Value,
    area: ir.Value,
    plane_indices: ir.Value,
    multipliers: ir.Value,
    activations: ir.Value,
    channel_count: ir.Value,
) -> None:
    """Set 8 points by 8 channels to `max(planes[plane_indices].T * multipliers, 0)`.

    `planes` is int8 [planes, area], `plane_indices` is int64 and `multipliers` is int16.
    """
    vectors = []
    for channel in range(TILE_SIDE):
        start = builder.mul(builder.load(builder.gep(plane_indices, [INT64(channel)])), area)
        vectors.append(load_vector(builder, planes, start, _INT8X8))
    factors = load_vector(builder, multipliers, INT64(0), _INT16X8)
    for point, vector in enumerate(_transpose(builder, vectors)):
        products = builder.mul(builder.sext(vector, _INT16X8), factors)
        values = call_neon(builder, "smax.v8i16", _INT16X8, products, _INT16X8(None))
        store_vector(builder, values, activations, builder.mul(INT64(point), channel_count))


@define_procedure
def sum_channel_group(
    builder: ir.IRBuilder,
    activations: ir.Value,
    point_count: ir.Value,
    channel_count: ir.Value,
    scale: ir.Value,
    sums: ir.Value,
) -> None:
    """Store the float32 `sums` of the first 8 channels, times `scale`."""
    total = cgutils.alloca_once_value(builder, _INT32X8(None))
    with cgutils.for_range(builder, point_count) as point:
        values = _load_channel_group(builder, activations, builder.mul(point.index, channel_count))
        builder.store(builder.add(builder.load(total), values), total)
    scales = broadcast_scalar(builder, scale, TILE_SIDE)
    scaled = builder.fmul(builder.sitofp(builder.load(total), _FLOAT32X8), scales)
    store_vector(builder, scaled, sums, INT64(0))


@define_procedure
def multiply_vector(
    builder: ir.IRBuilder,
    inputs: ir.Value,
    input_count: ir.Value,
    weights: ir.Value,
    outputs: ir.Value,
) -> None:
    """Set `outputs`, [8], to `inputs @ weights`. All three are float32."""
    total = cgutils.alloca_once_value(builder, _FLOAT32X8(None))
    with cgutils.for_range(builder, input_count) as loop:
        value = builder.load(builder.gep(inputs, [loop.index]))
        row = load_vector(builder, weights, builder.mul(loop.index, INT64(TILE_SIDE)), _FLOAT32X8)
        _add_product(builder, total, broadcast_scalar(builder, value, TILE_SIDE), row)
    store_vector(builder, builder.load(total), outputs, INT64(0))


@define_procedure
def project_point(
    builder: ir.IRBuilder,
    activations: ir.Value,
    channel_count: ir.Value,
    weights: ir.Value,
    outputs: ir.Value,
) -> None:
    """Set `outputs`, float32 [4], to one point's `activations @ weights`."""
    # Separate accumulators hide the latency of the multiply-add.
    accumulators = [cgutils.alloca_once_value(builder, FLOAT32X4(None)) for _ in range(2)]
    with cgutils.for_range(builder, builder.udiv(channel_count, INT64(TILE_SIDE))) as group:
        start = builder.mul(group.index, INT64(TILE_SIDE))
        values = builder.sitofp(_load_channel_group(builder, activations, start), _FLOAT32X8)
        group_weights = builder.gep(weights, [builder.mul(start, INT64(PROJECTION_WIDTH))])
        for lane in range(TILE_SIDE):
            _add_product(
                builder,
                accumulators[lane % len(accumulators)],
                shuffle_vectors(builder, values, values, [lane] * PROJECTION_WIDTH),
                load_vector(builder, group_weights, INT64(lane * PROJECTION_WIDTH), FLOAT32X4),
            )
    store_vector(builder, builder.fadd(*map(builder.load, accumulators)), outputs, INT64(0))


def _add_product(
    builder: ir.IRBuilder, accumulator: ir.Value, left: ir.Value, right: ir.Value
) -> None:
    """Add `left * right` to the variable `accumulator`, as a fused multiply-add."""
    product = builder.fmul(left, right, flags=["contract"])
    builder.store(builder.fadd(builder.load(accumulator), product, flags=["contract"]), accumulator)


def _load_channel_group(builder: ir.IRBuilder, activations: ir.Value, start: ir.Value) -> ir.Value:
    """Load 8 activations as int32."""
    return builder.zext(load_vector(builder, activations, start, _INT16X8), _INT32X8)


def _transpose(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    """Transpose an 8x8 matrix, by interleaving its upper and lower rows three times."""
    interleavings = (0, 8, 1, 9, 2, 10, 3, 11), (4, 12, 5, 13, 6, 14, 7, 15)
    for _ in range(3):
        rows = [
            shuffle_vectors(builder, upper, lower, lanes)
            for upper, lower in zip(rows[:4], rows[4:], strict=True)
            for lanes in interleavings
        ]
    return rows
