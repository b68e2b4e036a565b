"""Exports a torch network as a float32 or int8 ONNX graph."""

import contextlib
import io
import logging
import platform
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_static

from go_engine.common.arrays import Array
from go_engine.common.rounding import round_with_error_diffusion
from go_engine.network.dual_network import DualNetwork, InferenceNetwork
from go_engine.network.spec import ModelSpec

_INPUT_NAME = "planes"


def export_float_graph(network: DualNetwork, spec: ModelSpec) -> onnx.ModelProto:
    """Return a graph from float32 `planes`, [batch, planes, size, size], to the network's outputs.

    The outputs are `policy` (logits), `value` and, if predicted, `ownership` and `score`. The
    batch size is dynamic, and with pooled heads so is the board size.
    """
    output_names = ["policy", "value"]
    if spec.network.predicts_ownership:
        output_names.append("ownership")
    if spec.network.predicts_score:
        output_names.append("score")
    dynamic_axes = {name: {0: "batch"} for name in [_INPUT_NAME, *output_names]}
    if spec.network.has_pooled_heads:
        dynamic_axes[_INPUT_NAME] |= {2: "size", 3: "size"}
        dynamic_axes["policy"][1] = "moves"
        dynamic_axes["ownership"][1] = "points"
    example_planes = torch.zeros(2, spec.network.plane_count, spec.size, spec.size)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the dynamo exporter takes seconds per model.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            InferenceNetwork(network).cpu(),
            (example_planes,),
            buffer,  # type: ignore[arg-type]
            input_names=[_INPUT_NAME],
            output_names=output_names,
            dynamic_axes=dynamic_axes,
            opset_version=19,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def export_int8_graph(network: DualNetwork, spec: ModelSpec, calibration_planes: Array) -> bytes:
    """Return the serialized graph of `export_float_graph` with its trunk quantized to 8 bits.

    `calibration_planes`, [batch, planes, size, size], determine the activation ranges. The heads
    are small, and stay in float32.
    """
    graph = export_float_graph(network, spec)
    # The quantizer modifies `graph`.
    kernels = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in graph.graph.initializer
        if len(tensor.dims) == 4
    }
    is_arm = platform.machine() in ("aarch64", "arm64")
    # The quantizer warns, through the root logger, to run a preprocessing step that has no effect.
    with _suppress_log_warnings(), tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory) / "int8.onnx"
        quantize_static(
            graph,
            output_path,
            _CalibrationDataReader(calibration_planes),
            nodes_to_quantize=_select_nodes_to_quantize(graph, spec),
            per_channel=True,
            activation_type=QuantType.QUInt8,
            # Both weight types are correct on any CPU. Use the faster one for this machine.
            weight_type=QuantType.QUInt8 if is_arm else QuantType.QInt8,
            # Signed weights are limited to 7 bits, or they would saturate on x86 without VNNI.
            reduce_range=not is_arm,
        )
        quantized_graph = onnx.load(output_path)
    _requantize_kernels(quantized_graph, kernels)
    return quantized_graph.SerializeToString()


def _requantize_kernels(graph: onnx.ModelProto, kernels: Mapping[str, Array]) -> None:
    """Round the float `kernels` again, with the scales of `graph` and with error diffusion."""
    tensors = {tensor.name: tensor for tensor in graph.graph.initializer}
    for name, kernel in kernels.items():
        if (tensor := tensors.get(f"{name}_quantized")) is None:
            continue
        scales, zero_points = (
            numpy_helper.to_array(tensors[f"{name}_{suffix}"])[:, None]
            for suffix in ("scale", "zero_point")
        )
        values = round_with_error_diffusion(kernel.reshape(len(kernel), -1) / scales) + zero_points
        nearest = numpy_helper.to_array(tensor)
        values = values.clip(nearest.min(), nearest.max()).astype(nearest.dtype)
        tensor.CopyFrom(numpy_helper.from_array(values.reshape(kernel.shape), tensor.name))


class _CalibrationDataReader:
    """Gives ONNX Runtime's calibrator all positions as one batch."""

    def __init__(self, planes: Array) -> None:
        self._batches = iter([{_INPUT_NAME: planes.astype(np.float32)}])

    def get_next(self) -> dict[str, Array] | None:
        return next(self._batches, None)


def _select_nodes_to_quantize(graph: onnx.ModelProto, spec: ModelSpec) -> list[str]:
    nodes = [node for node in graph.graph.node if "/trunk/" in node.name]
    if spec.network.block == "transformer":
        # The residual sums and the softmax have too wide a range for 8 bits.
        nodes = [node for node in nodes if node.op_type == "Conv" or "/mlp/" in node.name]
    return [node.name for node in nodes]


@contextlib.contextmanager
def _suppress_log_warnings() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
