"""An interpreter for straight-line programs of float32 vector instructions.

The heads are dozens of operations on a few numbers each. ONNX Runtime takes as long to dispatch
them as the trunk takes to evaluate a position.
"""

import math
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import inline, jit
from go_engine.inference.arm.vectors import multiply_vector

_ZERO, _ONE, _TWO = map(np.float32, range(3))
_MAX_EXPONENT = np.float32(20)  # beyond this, a float32 sigmoid is within 1e-8 of its limit
_SQUARING_COUNT = 5
_EXPONENT_SCALE = np.float32(2**-_SQUARING_COUNT)
_TAYLOR_COEFFICIENTS = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))


class Opcode(IntEnum):
    """An operation on `size` elements at the addresses `x` and `y`. Most are elementwise."""

    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    NEG = auto()
    SQRT = auto()
    LOG = auto()
    RELU = auto()
    SIGMOID = auto()
    TANH = auto()
    SOFTMAX = auto()
    SUM = auto()  # has 1 output
    PRODUCT = auto()  # has 8 outputs; `y` is a matrix, [size, 8]
    GATHER = auto()  # `x` is an index into `Program.addresses`


class Program(NamedTuple):
    """The computation for one position. An address is an index into `memory`."""

    instructions: Array  # uint32 [instructions, 5]: opcode, size, output, x, y
    addresses: Array  # uint32; the sources of all GATHER instructions
    output_addresses: Array  # uint32; of all outputs in turn
    output_sizes: Array  # int64 [outputs]
    memory: Array  # float32; the inputs, followed by constants and intermediate results


@jit
def run_program(program: Program, planes: Array, features: Array, outputs: Array) -> None:
    """Run `program` on each row of `planes` and `features`, which are its two inputs.

    `outputs` is flat, and receives each output for the whole batch in turn.
    """
    batch_size = len(planes)
    for sample in range(batch_size):
        _copy(planes[sample], program.memory)
        _copy(features[sample], program.memory[planes.shape[1] :])
        for index in range(len(program.instructions)):
            _execute(program, program.instructions[index])
        start = 0
        for size in program.output_sizes:
            destination = outputs[batch_size * start + sample * size :]
            _gather(program.memory, program.output_addresses[start:], size, destination)
            start += size


@inline
def _execute(program: Program, instruction: Array) -> None:
    opcode, size, memory = instruction[0], instruction[1], program.memory
    output, x, y = memory[instruction[2] :], memory[instruction[3] :], memory[instruction[4] :]
    if opcode == Opcode.GATHER:
        _gather(memory, program.addresses[instruction[3] :], size, output)
    elif opcode == Opcode.PRODUCT:
        multiply_vector(x, np.int64(size), y, output)
    elif opcode == Opcode.SUM:
        output[0] = _compute_sum(x[:size])
    elif opcode == Opcode.SOFTMAX:
        _compute_softmax(x[:size], output)
    else:
        _map_elements(opcode, size, x, y, output)


@inline
def _map_elements(opcode: int, size: int, x: Array, y: Array, output: Array) -> None:
    # Each opcode has its own loop, so that LLVM vectorizes it.
    if opcode == Opcode.ADD:
        for index in range(size):
            output[index] = x[index] + y[index]
    elif opcode == Opcode.SUB:
        for index in range(size):
            output[index] = x[index] - y[index]
    elif opcode == Opcode.MUL:
        for index in range(size):
            output[index] = x[index] * y[index]
    elif opcode == Opcode.DIV:
        for index in range(size):
            output[index] = x[index] / y[index]
    elif opcode == Opcode.NEG:
        for index in range(size):
            output[index] = -x[index]
    elif opcode == Opcode.SQRT:
        for index in range(size):
            output[index] = np.sqrt(x[index])
    elif opcode == Opcode.LOG:
        for index in range(size):
            output[index] = np.log(x[index])
    elif opcode == Opcode.RELU:
        for index in range(size):
            output[index] = np.maximum(x[index], _ZERO)
    elif opcode == Opcode.SIGMOID:
        for index in range(size):
            output[index] = _compute_sigmoid(x[index])
    elif opcode == Opcode.TANH:
        for index in range(size):
            output[index] = _TWO * _compute_sigmoid(_TWO * x[index]) - _ONE


@inline
def _compute_sigmoid(x: np.float32) -> np.float32:
    """Return the logistic function of `x`, within 1e-6. A call to `exp` would not vectorize."""
    exponent = np.minimum(np.maximum(-x, -_MAX_EXPONENT), _MAX_EXPONENT) * _EXPONENT_SCALE
    power = _ZERO
    for coefficient in _TAYLOR_COEFFICIENTS:
        power = power * exponent + coefficient
    for _ in range(_SQUARING_COUNT):
        power *= power
    return _ONE / (_ONE + power)


@inline
def _compute_sum(x: Array) -> np.float32:
    total = _ZERO
    for index in range(len(x)):
        total += x[index]
    return total


@inline
def _compute_softmax(x: Array, output: Array) -> None:
    maximum = x[0]
    for index in range(len(x)):
        maximum = max(maximum, x[index])
    for index in range(len(x)):
        output[index] = np.exp(x[index] - maximum)
    total = _compute_sum(output[: len(x)])
    for index in range(len(x)):
        output[index] /= total


@inline
def _gather(memory: Array, addresses: Array, size: int, output: Array) -> None:
    for index in range(size):
        output[index] = memory[addresses[index]]


@inline
def _copy(source: Array, destination: Array) -> None:
    for index in range(len(source)):
        destination[index] = source[index]
