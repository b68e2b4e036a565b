"""Stack allocation and block copies for kernels, which run without the Numba runtime."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from go_engine.common.arrays import Array
from go_engine.common.llvm_intrinsics import unwrap_array

_ALIGNMENT = 16


def create_stack_allocator(dtype: npt.DTypeLike, length: int) -> Callable[[], Array]:
    """Return a function, callable only in a kernel, that allocates a [length] array of `dtype`.

    The array is uninitialized, and is valid until the kernel that allocated it returns.
    """
    item_size = np.dtype(dtype).itemsize
    array_type = types.Array(numba.from_dtype(np.dtype(dtype)), 1, "C")

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        # `cgutils.alloca_once` would zero the memory on every call.
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(cgutils.int8_t, length * item_size))
        memory.align = _ALIGNMENT
        array = context.make_array(array_type)(context, builder)
        context.populate_array(
            array,
            data=builder.bitcast(memory, array.data.type),
            shape=[cgutils.intp_t(length)],
            strides=[cgutils.intp_t(item_size)],
            itemsize=item_size,
            meminfo=None,
        )
        return array._getvalue()

    def allocate_array(typing_context: Any) -> Any:
        return array_type(), generate_code

    return cast(Callable[[], Array], intrinsic(allocate_array))


def _copy_elements(typing_context: Any, source: Any, destination: Any, count: Any) -> Any:
    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        source_data, destination_data, length = (
            unwrap_array(context, builder, *pair)
            for pair in zip(signature.args, arguments, strict=True)
        )
        item_size = context.get_abi_sizeof(source_data.type.pointee)
        cgutils.raw_memcpy(builder, destination_data, source_data, length, item_size)

    return types.void(source, destination, types.intp), generate_code


copy_elements = cast(Callable[[Array, Array, int], None], intrinsic(_copy_elements))
"""Copies the first `count` elements of `source` to `destination`, in a kernel.

The arrays must be contiguous, of one dtype, and must not overlap.
"""
