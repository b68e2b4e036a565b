"""Compiles the ONNX nodes of the heads to a `Program` for one position of one board size.

The nodes are evaluated with NumPy. A tensor that depends on the position is represented by the
uint32 addresses of its elements, so an operator that only moves elements emits no instruction.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from go_engine.common.arm_tiling import TILE_SIDE
from go_engine.common.arrays import Array
from go_engine.inference.arm.interpreter import Opcode, Program
from go_engine.inference.arm.layout import group_outputs

_ADDRESS_TYPE = np.uint32
_ELEMENTWISE_OPERATORS = "Add", "Sub", "Mul", "Div", "Neg", "Sqrt", "Log", "Relu", "Sigmoid", "Tanh"


def _slice(tensor: Array, starts: Array, ends: Array, axes: Array, steps: Any = 1) -> Array:
    slices = [slice(None)] * tensor.ndim
    for axis, *bounds in np.broadcast(axes, starts, ends, steps):
        slices[axis] = slice(*bounds)
    return tensor[tuple(slices)]


# Each takes a node's inputs, and its attributes by name.
_LAYOUT_OPERATORS: dict[str, Callable[..., Any]] = {
    "Cast": lambda tensor, to: tensor,  # the heads cast only float32 to float32
    "Constant": lambda value: numpy_helper.to_array(value),
    "Flatten": lambda tensor, axis: tensor.reshape(*tensor.shape[:axis], -1),
    "Gather": lambda tensor, indices, axis: tensor.take(indices, axis),
    "Identity": lambda tensor: tensor,
    "Slice": _slice,
    "Split": lambda tensor, sizes, axis: np.split(tensor, sizes.cumsum()[:-1], axis),
    "Squeeze": lambda tensor, axes: tensor.squeeze(tuple(axes)),
    "Unsqueeze": lambda tensor, axes: np.expand_dims(tensor, tuple(axes)),
}


class Compiler:
    """Builds one program. Its inputs must be allocated first."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.float32)
        self._addresses: list[int] = []
        self._instructions: list[tuple[int, ...]] = []

    def allocate(self, *shape: int) -> Array:
        """Return the addresses of a new contiguous tensor."""
        return self._to_addresses(np.zeros(shape, np.float32))

    def compile(
        self, nodes: Sequence[NodeProto], inputs: Mapping[str, Array], output_names: Sequence[str]
    ) -> tuple[Program, list[tuple[int, ...]]]:
        """Return the program for the topologically sorted `nodes`, and the shape of each output.

        `inputs` has the constants and the addresses that `nodes` read.
        """
        tensors = dict(inputs)
        for node in nodes:
            attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            operands = [tensors[name] for name in node.input]
            if node.op_type in _LAYOUT_OPERATORS:
                result = _LAYOUT_OPERATORS[node.op_type](*operands, **attributes)
            elif node.op_type in _ELEMENTWISE_OPERATORS:
                result = self._emit_elementwise(Opcode[node.op_type.upper()], *operands)
            else:
                result = _COMPOUND_OPERATORS[node.op_type](self, *operands, **attributes)
            results = result if isinstance(result, list) else [result]
            tensors.update(zip(node.output, results, strict=True))
        outputs = [self._to_addresses(tensors[name]) for name in output_names]
        program = Program(
            instructions=np.array(self._instructions, _ADDRESS_TYPE),
            addresses=np.array(self._addresses, _ADDRESS_TYPE),
            output_addresses=np.concatenate([output.ravel() for output in outputs]),
            output_sizes=np.array([output.size for output in outputs]),
            memory=self._memory,
        )
        return program, [output.shape for output in outputs]

    def _emit_elementwise(self, opcode: Opcode, *operands: Array) -> Array:
        operands = np.broadcast_arrays(*map(self._to_addresses, operands))
        return self._emit(opcode, operands[0].shape, *operands)

    def _emit_softmax(self, tensor: Array, axis: int) -> Array:
        if tensor.shape[axis] != tensor.size:
            raise ValueError(f"Softmax needs a vector, not axis {axis} of shape {tensor.shape}")
        return self._emit_elementwise(Opcode.SOFTMAX, tensor)

    def _emit_sum(self, tensor: Array, axes: Array, keepdims: int = 1) -> Array:
        rows = np.moveaxis(tensor, axes.tolist(), range(-len(axes), 0))
        sums = np.empty(rows.shape[: -len(axes)], _ADDRESS_TYPE)
        for index in np.ndindex(sums.shape):
            sums[index] = self._emit(Opcode.SUM, (), rows[index])
        return np.expand_dims(sums, tuple(axes)) if keepdims else sums

    def _emit_linear(self, inputs: Array, weights: Array, biases: Array, **_: float) -> Array:
        """Emit a Gemm with the attributes of an exported `nn.Linear`."""
        vector = self._make_contiguous(inputs.reshape(weights.shape[1]))
        groups = group_outputs(weights, TILE_SIDE)
        products = self.allocate(len(groups), TILE_SIDE)
        for product, matrix in zip(products, self._to_addresses(groups), strict=True):
            self._append_instruction(Opcode.PRODUCT, vector.size, product, vector, matrix)
        return self._emit_elementwise(
            Opcode.ADD, products.reshape(1, -1)[:, : len(weights)], biases
        )

    def _concatenate(self, *tensors: Array, axis: int) -> Array:
        return np.concatenate([self._to_addresses(tensor) for tensor in tensors], axis)

    def _emit(self, opcode: Opcode, shape: tuple[int, ...], *operands: Array) -> Array:
        """Emit one instruction, and return the addresses of its output, which has `shape`."""
        operands = tuple(map(self._make_contiguous, operands))
        output = self.allocate(*shape)
        self._append_instruction(opcode, operands[0].size, output, operands[0], operands[-1])
        return output

    def _append_instruction(self, opcode: Opcode, size: int, *tensors: Array) -> None:
        """`tensors` are the contiguous output, `x` and `y`."""
        starts = (tensor.flat[0] if tensor.size else 0 for tensor in tensors)
        self._instructions.append((opcode, size, *starts))

    def _make_contiguous(self, tensor: Array) -> Array:
        tensor = self._to_addresses(tensor)
        if (np.diff(tensor.ravel()) == 1).all():
            return tensor
        copy = self.allocate(*tensor.shape)
        self._append_instruction(
            Opcode.GATHER, tensor.size, copy, np.array(len(self._addresses)), copy
        )
        self._addresses += tensor.ravel().tolist()
        return copy

    def _to_addresses(self, tensor: Array) -> Array:
        """Return `tensor` if it holds addresses, and otherwise store it as a constant."""
        if tensor.dtype == _ADDRESS_TYPE:
            if (tensor >= len(self._memory)).any():  # the interpreter does not check bounds
                raise ValueError("the heads have a uint32 constant")
            return tensor
        start = len(self._memory)
        self._memory = np.append(self._memory, tensor.astype(np.float32))
        return np.arange(start, len(self._memory), dtype=_ADDRESS_TYPE).reshape(tensor.shape)


_COMPOUND_OPERATORS: dict[str, Callable[..., Array]] = {
    "Concat": Compiler._concatenate,
    "Gemm": Compiler._emit_linear,
    "ReduceSum": Compiler._emit_sum,
    "Softmax": Compiler._emit_softmax,
}
SUPPORTED_OPERATORS = frozenset([*_LAYOUT_OPERATORS, *_ELEMENTWISE_OPERATORS, *_COMPOUND_OPERATORS])
