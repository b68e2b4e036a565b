"""Splits a model's int8 ONNX graph into the trunk and the heads, for the Arm kernels.

The graph is in QDQ format: each quantized tensor passes through a QuantizeLinear node (its
quantizer) and a DequantizeLinear node. ReLUs are folded into the quantizers' uint8 range.
"""

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from go_engine.common.arrays import Array
from go_engine.inference.arm.compiler import SUPPORTED_OPERATORS
from go_engine.inference.arm.heads import HeadsGraph
from go_engine.inference.arm.trunk import TrunkGraph
from go_engine.inference.arm.winograd import MAX_ACTIVATION, Convolution
from go_engine.model_io.model_file import Model

_TRUNK_OPERATORS = {
    "Add",
    "Constant",
    "Conv",
    "DequantizeLinear",
    "GlobalAveragePool",
    "QuantizeLinear",
}
# The kernels implement only these values. Each pair is (ONNX's default, the required value).
_FIXED_ATTRIBUTES: dict[str, dict[str, tuple[object, object]]] = {
    "Cast": {"to": (None, onnx.TensorProto.FLOAT)},
    "Conv": {"dilations": ([1, 1], [1, 1]), "group": (1, 1), "strides": ([1, 1], [1, 1])},
    "Gemm": {"alpha": (1, 1), "beta": (1, 1), "transA": (0, 0), "transB": (0, 1)},
}


class QuantizedGraph:
    """A parsed ONNX graph. The `extract_*` methods require `is_supported`."""

    def __init__(self, model: Model) -> None:
        self._architecture = model.spec.network
        self._proto = onnx.load_from_string(model.graph)
        self._nodes = list(self._proto.graph.node)
        self._producers = {name: node for node in self._nodes for name in node.output}
        self._initializers = {tensor.name: tensor for tensor in self._proto.graph.initializer}
        self._quantizers = [node for node in self._nodes if node.op_type == "QuantizeLinear"]

    @property
    def is_supported(self) -> bool:
        """Whether there is one quantized trunk of residual or plain blocks, and known heads."""
        if not self._quantizers or self._architecture.separate_value:
            return False
        trunk_nodes = [node for node in self._nodes if "/trunk/" in node.name]
        return (
            self._architecture.block_type.is_convolution_pair
            and all(node.op_type in _TRUNK_OPERATORS for node in trunk_nodes)
            and all(map(_has_supported_attributes, self._nodes))
            and all(node.op_type in SUPPORTED_OPERATORS for node in self.extract_heads().nodes)
        )

    def extract_trunk(self) -> TrunkGraph:
        nodes = [node for node in self._nodes if _is_convolution(node, kernel_size=3)]
        output_quantizers = [self._get_quantizer(node.input[0]) for node in nodes[1:]]
        output_quantizers.append(self._quantizers[-1])
        convolutions = []
        input_count = self._architecture.plane_count
        scale = 1.0
        for node, quantizer in zip(nodes, output_quantizers, strict=True):
            convolutions.append(self._build_convolution(node, quantizer, input_count, scale))
            input_count = self._architecture.channels
            scale = self._get_scale(quantizer)
        weights, biases = map(np.concatenate, zip(*self._read_projections().values(), strict=True))
        return TrunkGraph(convolutions, scale, weights, biases)

    def extract_heads(self) -> HeadsGraph:
        graph = self._proto.graph
        output_names = [output.name for output in graph.output]
        projections = self._read_projections()
        mean_names = [node.output[0] for node in self._find_head_nodes("GlobalAveragePool")]
        replaced_names = {*projections, *mean_names}
        required_names, nodes = set(output_names), []
        for node in reversed(self._nodes):
            if required_names.intersection(node.output) - replaced_names:
                nodes.append(node)
                required_names.update(node.input)
        constant_names = required_names.intersection(self._initializers)
        return HeadsGraph(
            nodes=nodes[::-1],
            constants={
                name: numpy_helper.to_array(self._initializers[name]) for name in constant_names
            },
            planes_name=graph.input[0].name,
            projection_sizes={name: len(biases) for name, (_, biases) in projections.items()},
            mean_names=mean_names,
            output_names=output_names,
        )

    def _read_projections(self) -> dict[str, tuple[Array, Array]]:
        """Return the weights and biases of the heads' 1x1 convolutions, by output name."""
        if self._architecture.has_pooled_heads:  # a Linear, exported as MatMul and Add
            product = self._find_head_nodes("MatMul")[0]
            [addition] = (node for node in self._nodes if product.output[0] in node.input)
            [bias_name] = set(addition.input) - set(product.output)
            weights = self._read_initializer(product.input[1]).T
            layers = {addition.output[0]: [weights, self._read_initializer(bias_name)]}
        else:
            layers = {
                node.output[0]: [self._read_initializer(name) for name in node.input[1:]]
                for node in self._find_head_nodes("Conv")
            }
        return {
            name: (weights.reshape(biases.size, self._architecture.channels), biases.ravel())
            for name, (weights, biases) in layers.items()
        }

    def _find_head_nodes(self, operator: str) -> list[NodeProto]:
        return [node for node in self._nodes if node.op_type == operator and "/heads/" in node.name]

    def _build_convolution(
        self,
        convolution: NodeProto,
        output_quantizer: NodeProto,
        input_count: int,
        input_scale: float,
    ) -> Convolution:
        """Fuse `convolution` with any residual or board bias that is added to its output."""
        channel_count = self._architecture.channels
        weights, biases = self._read_parameters(convolution, channel_count, input_count, 3, 3)
        board_bias_weights = np.zeros((channel_count, input_count))
        residual_scale = 0.0
        if (addend := self._find_addend_quantizer(convolution, output_quantizer)) is not None:
            producer = self._producers[addend.input[0]]
            if _is_convolution(producer, kernel_size=1):
                board_bias_weights, extra_biases = self._read_parameters(
                    producer, channel_count, input_count
                )
                biases = biases + extra_biases
            else:
                residual_scale = self._get_scale(addend)
        output_scale = self._get_scale(output_quantizer)
        return Convolution(
            weights=weights * input_scale / output_scale,
            biases=biases / output_scale,
            board_bias_weights=board_bias_weights * input_scale / output_scale,
            residual_scale=residual_scale / output_scale,
        )

    def _find_addend_quantizer(
        self, convolution: NodeProto, output_quantizer: NodeProto
    ) -> NodeProto | None:
        """Return the quantizer of the tensor that is added to `convolution`'s output, if any."""
        last_node = self._producers[output_quantizer.input[0]]
        if last_node.op_type != "Add":
            return None
        quantizers = map(self._get_quantizer, last_node.input)
        [addend] = (node for node in quantizers if node.input[0] != convolution.output[0])
        return addend

    def _read_parameters(self, convolution: NodeProto, *shape: int) -> tuple[Array, Array]:
        """Return the float32 weights, with the given `shape`, and biases of `convolution`.

        Raises:
            ValueError: if their sizes do not match `shape`. The kernels do not check bounds.
        """
        weights, biases = map(self._dequantize_initializer, convolution.input[1:])
        return weights.reshape(shape), biases.reshape(shape[0])

    def _dequantize_initializer(self, dequantized_name: str) -> Array:
        inputs = self._producers[dequantized_name].input
        values, scales, zero_points = map(self._read_initializer, inputs)
        return ((values.T - zero_points) * scales).T

    def _read_initializer(self, name: str) -> Array:
        return numpy_helper.to_array(self._initializers[name]).astype(np.float32)

    def _get_quantizer(self, dequantized_name: str) -> NodeProto:
        dequantizer = self._producers[dequantized_name]
        return self._producers[dequantizer.input[0]]

    def _get_scale(self, quantizer: NodeProto) -> float:
        """Return the scale at which `MAX_ACTIVATION` is the top of `quantizer`'s uint8 range."""
        uint8_scale = float(self._read_initializer(quantizer.input[1]))
        return uint8_scale * np.iinfo(np.uint8).max / MAX_ACTIVATION


def _has_supported_attributes(node: NodeProto) -> bool:
    attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    if node.op_type == "Conv":
        padding = 1 if attributes.get("kernel_shape") == [3, 3] else 0
        if "kernel_shape" not in attributes or attributes.get("pads", [0] * 4) != [padding] * 4:
            return False
    return all(
        attributes.get(name, default) == required
        for name, (default, required) in _FIXED_ATTRIBUTES.get(node.op_type, {}).items()
    )


def _is_convolution(node: NodeProto, kernel_size: int) -> bool:
    return (
        node.op_type == "Conv"
        and helper.get_node_attr_value(node, "kernel_shape")[0] == kernel_size
    )
