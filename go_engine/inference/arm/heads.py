"""Runs the part of the heads that follows `ArmTrunk`."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from go_engine.common.arm_tiling import TILE_SIDE, count_tiles
from go_engine.common.arrays import Array
from go_engine.common.threads import cache_per_thread
from go_engine.inference.arm.compiler import Compiler
from go_engine.inference.arm.interpreter import Program, run_program
from go_engine.network.architecture import Architecture
from go_engine.network.spec import ModelSpec


class HeadsGraph(NamedTuple):
    """The ONNX nodes that remain when the trunk's features replace the tensors named here."""

    nodes: Sequence[NodeProto]
    constants: Mapping[str, Array]
    planes_name: str
    projection_sizes: Mapping[str, int]  # the channel count of each output of the projection
    mean_names: Sequence[str]
    output_names: Sequence[str]


class ArmHeads:
    """The heads, compiled for each board size on first use. Threads may share an instance."""

    def __init__(self, spec: ModelSpec, graph: HeadsGraph) -> None:
        self._get_program = cache_per_thread(functools.partial(_compile_heads, spec.network, graph))
        self._get_program(spec.size)  # rejects a corrupt graph before the first call

    def __call__(self, planes: Array, features: Array) -> list[Array]:
        """Return the graph's outputs for int8 `planes` and the `features` from `ArmTrunk`."""
        batch_size = len(planes)
        program, shapes = self._get_program(planes.shape[-1])
        buffer = np.empty(batch_size * len(program.output_addresses), np.float32)
        run_program(program, planes.reshape(batch_size, -1), features, buffer)
        outputs, start = [], 0
        for shape in shapes:
            stop = start + batch_size * math.prod(shape)
            outputs.append(buffer[start:stop].reshape(batch_size, *shape[1:]))
            start = stop
        return outputs


def _compile_heads(
    architecture: Architecture, graph: HeadsGraph, board_size: int
) -> tuple[Program, list[tuple[int, ...]]]:
    """Return the program, and its output shapes at a batch size of 1."""
    compiler, board_shape = Compiler(), (board_size, board_size)
    inputs = dict(graph.constants)
    # The inputs are allocated in the order in which `run_program` receives them.
    inputs[graph.planes_name] = compiler.allocate(1, architecture.plane_count, *board_shape)
    for name, channel_count in graph.projection_sizes.items():
        projection = compiler.allocate(1, channel_count, *board_shape)
        channels_last = projection.reshape(1, channel_count, -1).transpose(0, 2, 1)
        inputs[name] = channels_last if architecture.has_pooled_heads else projection
    padded_means = compiler.allocate(1, TILE_SIDE * count_tiles(architecture.channels), 1, 1)
    inputs |= dict.fromkeys(graph.mean_names, padded_means[:, : architecture.channels])
    return compiler.compile(graph.nodes, inputs, graph.output_names)
