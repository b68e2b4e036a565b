"""Runs a quantized trunk with the Arm kernels, which are faster than ONNX Runtime's."""

import ctypes
import functools
import platform
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.threads import cache_per_thread, map_in_threads
from go_engine.inference.arm.kernels import TrunkParameters, create_workspace, run_trunk
from go_engine.inference.arm.layout import group_outputs, pad_channels
from go_engine.inference.arm.vectors import PROJECTION_WIDTH
from go_engine.inference.arm.winograd import OPERAND_UNIT, Convolution, quantize_layers
from go_engine.network.architecture import Architecture
from go_engine.network.features import KOMI, KOMI_UNIT
from go_engine.rules.board import MIN_SIZE

# From Linux's auxvec.h and hwcap.h.
_AT_HWCAP2 = 26
_HWCAP2_I8MM = 1 << 13


def has_i8mm_support() -> bool:
    """Return whether this is Linux on an Arm CPU with the int8 matrix instructions."""
    is_arm_linux = (platform.system(), platform.machine()) == ("Linux", "aarch64")
    return is_arm_linux and bool(ctypes.CDLL(None).getauxval(_AT_HWCAP2) & _HWCAP2_I8MM)


class TrunkGraph(NamedTuple):
    """The trunk's layers, and the 1x1 convolutions that start the heads as one projection."""

    convolutions: list[Convolution]  # the first takes the planes times their scales
    output_scale: float  # converts the last layer's activations to real values
    projection_weights: Array  # [outputs, channels]
    projection_biases: Array  # [outputs]


class ArmTrunk:
    """A trunk and the linear layers of the heads that read it. Threads may share an instance."""

    def __init__(self, architecture: Architecture, graph: TrunkGraph, thread_count: int) -> None:
        self._plane_count = architecture.plane_count
        self._thread_count = thread_count
        stem, *blocks = graph.convolutions
        plane_indices, multipliers, stem = _encode_stem_inputs(architecture, stem)
        output_count = len(graph.projection_biases)
        weights = pad_channels(graph.projection_weights * graph.output_scale)[:output_count]
        self._padded_channel_count = weights.shape[1]
        self._parameters = TrunkParameters(
            plane_indices=pad_channels(plane_indices),
            plane_multipliers=pad_channels(multipliers),
            stem=quantize_layers([stem]),
            blocks=quantize_layers(blocks),
            projection_weights=group_outputs(weights, PROJECTION_WIDTH),
            projection_biases=graph.projection_biases,
            output_scale=graph.output_scale,
        )
        channel_counts = len(self._parameters.plane_indices), self._padded_channel_count
        self._get_workspace = cache_per_thread(functools.partial(create_workspace, *channel_counts))

    def __call__(self, planes: Array) -> Array:
        """Return the features of contiguous int8 `planes`, as `run_trunk` describes them."""
        batch_size, plane_count, board_size, column_count = planes.shape
        if plane_count != self._plane_count or not board_size == column_count >= MIN_SIZE:
            raise ValueError(
                f"planes has shape {planes.shape}, "
                f"expected (batch, {self._plane_count}, size, size) with size >= {MIN_SIZE}"
            )
        projection_size = len(self._parameters.projection_biases) * board_size**2
        features = np.empty((batch_size, projection_size + self._padded_channel_count), np.float32)
        part_count = min(self._thread_count, batch_size)
        if part_count > 1:
            parts = (np.array_split(array, part_count) for array in (planes, features))
            map_in_threads(self._run_part, self._thread_count, *parts)
        else:
            self._run_part(planes, features)
        return features

    def _run_part(self, planes: Array, features: Array) -> None:
        run_trunk(self._parameters, self._get_workspace(planes.shape[-1]), planes, features)


def _encode_stem_inputs(
    architecture: Architecture, stem: Convolution
) -> tuple[Array, Array, Convolution]:
    """Return the plane and the multiplier of each input channel, and `stem` for these channels.

    Each multiplier is a multiple of `OPERAND_UNIT`, so the inputs have no rounding error.
    Activations are unsigned, so the komi has a channel for each sign.
    """
    scales = architecture.plane_scales
    indices = np.flatnonzero(scales)
    multipliers = np.rint(KOMI_UNIT * scales[indices]).astype(np.int16) * OPERAND_UNIT
    if architecture.has_komi_plane and scales[KOMI]:
        multipliers = np.append(multipliers, -multipliers[indices == KOMI])
        indices = np.append(indices, KOMI)
    weights = stem.weights[:, indices] * (scales[indices] / multipliers)[:, None, None]
    stem = stem._replace(weights=weights, board_bias_weights=np.zeros(weights.shape[:2]))
    return indices, multipliers, stem
