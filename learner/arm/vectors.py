"""A Numba type for float32 vectors in registers, with elementwise operators.

LLVM vectorizes a loop over the channels by itself, but for a few dozen channels its aliasing and
remainder checks cost as much as the loop's body.

An `index` is a tuple with one integer per axis. Arrays must be C-contiguous, and bounds are not
checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from go_engine.common.llvm_intrinsics import (
    INT64,
    broadcast_scalar,
    create_intrinsic,
    load_vector,
    store_vector,
)

LANE_COUNT = 8


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lane_count: int) -> None:
        super().__init__(f"float32x{lane_count}")
        self.lane_count = lane_count

    @property
    def llvm_type(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType(), self.lane_count)


VECTOR = VectorType(LANE_COUNT)
register_model(VectorType)(
    lambda manager, vector_type: models.PrimitiveModel(manager, vector_type, vector_type.llvm_type)
)


class ArrayArgument:
    """An intrinsic's view of an array."""

    def __init__(self, builder: ir.IRBuilder, structure: Any) -> None:
        self._builder = builder
        self._data = structure.data
        self.shape = cgutils.unpack_tuple(builder, structure.shape)

    def get_pointer(self, index: list[ir.Value]) -> ir.Value:
        """Return the address of the element at `index` of this C-contiguous array."""
        offset = INT64(0)
        for position, length in zip(index, self.shape, strict=True):
            offset = self._builder.add(self._builder.mul(offset, length), position)
        return self._builder.gep(self._data, [offset])


def define_intrinsic(result_type: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that makes a Numba intrinsic of `emit(builder, *arguments)`.

    `emit` receives each array as an `ArrayArgument`, and each tuple as a list of 64-bit integers.
    """

    return lambda emit: create_intrinsic(emit, result_type, _convert_argument)


def _convert_argument(context: Any, builder: ir.IRBuilder, numba_type: Any, value: ir.Value) -> Any:
    if isinstance(numba_type, types.Array):
        return ArrayArgument(builder, context.make_array(numba_type)(context, builder, value))
    if isinstance(numba_type, types.BaseTuple):
        return cgutils.unpack_tuple(builder, value)
    return value


@define_intrinsic(VECTOR)
def load_lanes(builder: ir.IRBuilder, array: ArrayArgument, index: list[ir.Value]) -> ir.Value:
    """Return the 8 elements of `array` that start at `index`."""
    return load_vector(builder, array.get_pointer(index), INT64(0), VECTOR.llvm_type)


@define_intrinsic(types.void)
def store_lanes(
    builder: ir.IRBuilder, array: ArrayArgument, index: list[ir.Value], vector: ir.Value
) -> None:
    """Write `vector` to consecutive elements of `array`, starting at `index`."""
    store_vector(builder, vector, array.get_pointer(index), INT64(0))


@define_intrinsic(VECTOR)
def clamp_below(builder: ir.IRBuilder, vector: ir.Value, minimum: ir.Value) -> ir.Value:
    """Return the larger of each lane and the float32 `minimum`. A NaN is preserved."""
    function_type = ir.FunctionType(vector.type, [vector.type] * 2)
    name = f"llvm.maximum.v{LANE_COUNT}f32"
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, [vector, broadcast_scalar(builder, minimum, LANE_COUNT)])


@define_intrinsic(VECTOR)
def mask_above(
    builder: ir.IRBuilder, vector: ir.Value, keys: ir.Value, threshold: ir.Value
) -> ir.Value:
    """Return `vector` in the lanes where `keys` exceeds the float32 `threshold`, and else 0."""
    is_above = builder.fcmp_ordered(">", keys, broadcast_scalar(builder, threshold, LANE_COUNT))
    return builder.select(is_above, vector, vector.type(None))


def _register_operator(function: Callable[..., Any], instruction: str) -> None:
    def infer_type(left: Any, right: Any) -> Any:
        return left if isinstance(left, VectorType) and left == right else None

    def generate_code(_context: Any, builder: ir.IRBuilder, _signature: Any, operands: Any) -> Any:
        return getattr(builder, instruction)(*operands, flags=["contract"])  # allows FMA

    type_callable(function)(lambda _context: infer_type)
    lower_builtin(function, VectorType, VectorType)(generate_code)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
