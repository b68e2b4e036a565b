"""LLVM IR helpers for Numba intrinsics that emit vector instructions explicitly."""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
FLOAT32X4 = ir.VectorType(ir.FloatType(), 4)


def enable_target_feature(function: ir.Function, feature: str) -> None:
    """Allow LLVM to use the Arm extension `feature` in `function`.

    Host detection is not enough, because virtual machines often report an older Arm core.
    """
    # llvmlite's `add` override rejects attributes that it does not know.
    set.add(function.attributes, f'"target-features"="+neon,+{feature}"')


def unwrap_array(context: Any, builder: ir.IRBuilder, numba_type: Any, value: ir.Value) -> ir.Value:
    """Return the data pointer of `value` if it is an array, and otherwise `value`."""
    if isinstance(numba_type, types.Array):
        return context.make_array(numba_type)(context, builder, value).data
    return value


def create_intrinsic(
    emit: Callable[..., Any], result_type: Any, convert_argument: Callable[..., Any]
) -> Callable[..., Any]:
    """Turn `emit(builder, *values)` into an intrinsic that a kernel calls without `builder`.

    Each argument passes through `convert_argument`, which has the signature of `unwrap_array`.
    """

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True)
        return emit(builder, *(convert_argument(context, builder, *pair) for pair in arguments))

    def infer_signature(_typing_context: Any, *argument_types: Any) -> Any:
        return result_type(types.StarArgTuple.from_types(argument_types)), generate_code

    return intrinsic(infer_signature)


def define_procedure(emit: Callable[..., None]) -> Callable[..., None]:
    """Make an intrinsic without a result of `emit`, which receives arrays as data pointers."""
    return create_intrinsic(emit, types.void, unwrap_array)


def call_neon(
    builder: ir.IRBuilder, name: str, result_type: ir.Type, *operands: ir.Value
) -> ir.Value:
    """Emit a call to the intrinsic `llvm.aarch64.neon.<name>`."""
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(result_type, [operand.type for operand in operands]),
        f"llvm.aarch64.neon.{name}",
    )
    return builder.call(function, operands)


def shuffle_vectors(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Iterable[int]
) -> ir.Value:
    """Return the vector that `lanes` indexes from the concatenation of `first` and `second`."""
    mask = [int(lane) for lane in lanes]
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(mask))(mask))


def broadcast_scalar(builder: ir.IRBuilder, scalar: ir.Value, lane_count: int) -> ir.Value:
    """Return a vector with `scalar` in each of its `lane_count` lanes."""
    vector = builder.insert_element(ir.VectorType(scalar.type, lane_count)(None), scalar, INT32(0))
    return shuffle_vectors(builder, vector, vector, [0] * lane_count)


def concatenate_vectors(builder: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """Concatenate `vectors`, which must have one type and be a power of two in number."""
    while len(vectors) > 1:
        lanes = range(2 * vectors[0].type.count)
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle_vectors(builder, first, second, lanes) for first, second in pairs]
    return vectors[0]


def load_vector(
    builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, vector_type: ir.Type
) -> ir.Value:
    """Emit an unaligned load from `offset` elements past `pointer`."""
    address = builder.bitcast(builder.gep(pointer, [offset]), vector_type.as_pointer())
    return builder.load(address, align=1)


def store_vector(
    builder: ir.IRBuilder, vector: ir.Value, pointer: ir.Value, offset: ir.Value
) -> None:
    """Emit an unaligned store to `offset` elements past `pointer`."""
    address = builder.bitcast(builder.gep(pointer, [offset]), vector.type.as_pointer())
    builder.store(vector, address, align=1)
