"""Tests of the int8 Arm kernels, in addition to the tests that every backend passes."""

import dataclasses
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from go_engine.common.errors import CorruptFileError
from go_engine.inference.arm import kernels
from go_engine.inference.arm.graph import QuantizedGraph
from go_engine.inference.arm.trunk import ArmTrunk, TrunkGraph, has_i8mm_support
from go_engine.inference.arm.winograd import (
    MAX_ACTIVATION,
    OPERAND_UNIT,
    Convolution,
    quantize_layers,
)
from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import to_network
from go_engine.model_io.onnx_export import export_float_graph
from go_engine.network.block_types import BLOCK_TYPES, BlockType
from go_engine.network.calibration import generate_random_planes
from go_engine.network.features import KOMI, KOMI_UNIT
from tests.support.boards import ALPHAGO
from tests.support.games import create_model_with_batch_statistics

requires_i8mm = pytest.mark.skipif(not has_i8mm_support(), reason="needs an Arm CPU with I8MM")


def create_trunk(model, thread_count=1):
    return ArmTrunk(model.spec.network, QuantizedGraph(model).extract_trunk(), thread_count)


def to_padded_activations(values):
    """Convert [samples, channels, size, size] to the kernels' layout."""
    padded = np.pad(values.transpose(0, 2, 3, 1), [(0, 0), (1, 1), (0, 0), (0, 0)])
    return padded.astype(np.uint16, order="C")


def run_convolution(convolution, inputs, residual):
    _, input_count, board_size, _ = inputs.shape
    workspace = kernels.create_workspace(input_count, residual.shape[1], board_size)
    outputs = to_padded_activations(residual)
    layers = quantize_layers([convolution])
    kernels.convolve(layers, 0, workspace, to_padded_activations(inputs), outputs)
    assert not outputs[:, [0, -1]].any()
    return outputs[:, 1:-1].transpose(0, 3, 1, 2)


def compute_reference_convolution(convolution, inputs, residual):
    operands = (inputs, convolution.weights, convolution.biases)
    sums = torch.conv2d(*(torch.tensor(array).double() for array in operands), padding=1).numpy()
    board_biases = inputs.mean((2, 3)) @ convolution.board_bias_weights.T
    totals = sums + board_biases[:, :, None, None] + convolution.residual_scale * residual
    return totals.clip(0, MAX_ACTIVATION)


@pytest.mark.parametrize(
    ("architecture", "is_supported"),
    [
        ({}, True),
        (ALPHAGO, True),
        (ALPHAGO | {"value_for_black": True}, True),
        ({"heads": "score"}, True),
        ({"heads": "score", "planes": "extended"}, True),
        ({"block": "plain", "pooling_every": 2}, True),
        ({"block": "inception", "pooling_every": 2}, False),
        ({"block": "transformer", "pooling_every": 2}, False),
        ({"separate_value": True}, False),
    ],
)
def test_only_quantized_residual_and_plain_trunks_are_supported(architecture, is_supported):
    model = create_model_with_batch_statistics(7, blocks=2, **architecture)
    assert QuantizedGraph(model).is_supported == is_supported
    float_graph = export_float_graph(to_network(model), model.spec).SerializeToString()
    assert not QuantizedGraph(dataclasses.replace(model, graph=float_graph)).is_supported


def test_new_block_type_with_supported_operators_is_not_supported(monkeypatch):
    model = create_model_with_batch_statistics(7, blocks=2)
    monkeypatch.setitem(BLOCK_TYPES, "residual", BlockType(BLOCK_TYPES["residual"].class_path))
    assert not QuantizedGraph(model).is_supported


@requires_i8mm
@pytest.mark.parametrize("residual_scale", [0, 0.75])
@pytest.mark.parametrize("board_size", [5, 6, 7, 19])
@pytest.mark.parametrize("sample_count", [1, 2, 3, 4])
def test_layer_matches_torch_convolution_exactly(sample_count, board_size, residual_scale):
    rng = np.random.default_rng(sample_count)
    inputs = OPERAND_UNIT * rng.integers(128, size=(sample_count, 24, board_size, board_size))
    residual = rng.integers(MAX_ACTIVATION, size=(sample_count, 16, board_size, board_size))
    # The transformed weights are integers with a peak of 127, so they are quantized exactly.
    weights = 2 * rng.integers(-42, 43, (16, 24, 3, 3))
    weights[:, 0, :, 0] = 127, 1, 0
    scales = np.exp2(rng.integers(-10, -7, (16, 1, 1, 1)))
    biases = rng.integers(-5000, 5000, 16)
    convolution = Convolution(weights * scales, biases, np.zeros((16, 24)), residual_scale)
    expected = np.floor(compute_reference_convolution(convolution, inputs, residual) + 0.5)
    assert (expected.min(), expected.max()) == (0, MAX_ACTIVATION)
    np.testing.assert_array_equal(run_convolution(convolution, inputs, residual), expected)


@requires_i8mm
def test_extreme_activations_do_not_overflow_the_input_transform():
    inputs = MAX_ACTIVATION * np.random.default_rng(0).integers(2, size=(2, 8, 9, 9))
    weights = np.zeros((8, 8, 3, 3))
    weights[range(8), range(8), :, 1] = 1 / 3
    arguments = Convolution(weights, np.zeros(8), np.zeros((8, 8)), 0), inputs, 0 * inputs
    expected = compute_reference_convolution(*arguments)
    np.testing.assert_allclose(run_convolution(*arguments), expected, atol=OPERAND_UNIT)


@requires_i8mm
def test_board_bias_is_computed_for_each_sample():
    rng = np.random.default_rng(0)
    inputs = rng.integers(8000, size=(3, 16, 5, 5)) * np.arange(1, 4)[:, None, None, None]
    board_bias_weights = rng.normal(0.05, 0.1, (16, 16))
    convolution = Convolution(np.zeros((16, 16, 3, 3)), np.ones(16), board_bias_weights, 0)
    arguments = convolution, inputs, 0 * inputs
    expected = compute_reference_convolution(*arguments)
    np.testing.assert_allclose(run_convolution(*arguments), expected, atol=0.6)


@requires_i8mm
def test_weight_rounding_errors_cancel_on_a_constant_input():
    weights = np.random.default_rng(0).normal(0, 0.01, (32, 32, 3, 3))
    inputs = np.full((1, 32, 5, 5), 64 * OPERAND_UNIT)
    convolution = Convolution(weights, np.full(32, 16000), np.zeros((32, 32)), 0)
    arguments = convolution, inputs, 0 * inputs
    errors = run_convolution(*arguments) - compute_reference_convolution(*arguments)
    # Only the sum d1 + d2 is non-zero here, and its weights total within half a step.
    weight_step = 1.5 * np.abs(weights).max() / 127
    assert np.abs(errors[:, :, 2:4, 1:4]).max() < inputs.max() * weight_step


@requires_i8mm
@pytest.mark.parametrize("komi", [-63.5, -0.5, 7.5, 63.5])
def test_stem_reads_a_komi_of_either_sign(komi):
    model = create_model_with_batch_statistics(7, blocks=1, channels=8)
    planes = generate_random_planes(model.spec, 2, seed=0)
    planes[:, KOMI] = 2 * komi
    # The stem outputs 16000 plus 100 times the komi in the next row. The block is the identity.
    stem_weights, zeros = np.zeros((8, 16, 3, 3)), np.zeros((8, 8, 3, 3))
    stem_weights[0, KOMI, 2, 1] = 100 * KOMI_UNIT
    stem = Convolution(stem_weights, np.full(8, 16000), np.zeros((8, 16)), 0)
    first, second = (Convolution(zeros, np.zeros(8), np.zeros((8, 8)), scale) for scale in (0, 1))
    graph = TrunkGraph([stem, first, second], 1.0, np.eye(1, 8), np.zeros(1, np.float32))
    features = ArmTrunk(model.spec.network, graph, thread_count=1)(planes)
    expected = np.repeat([2 * komi] * 6 + [0], 7)
    np.testing.assert_allclose(
        (features[0, :49] - 16000) / 100, expected, atol=0.02 * abs(2 * komi)
    )


@requires_i8mm
def test_output_is_independent_of_batch_size_and_thread_count():
    model = create_model_with_batch_statistics(7, blocks=2, channels=12, pooling_every=2)
    planes = generate_random_planes(model.spec, 27, seed=0)
    serial_trunk, parallel_trunk = create_trunk(model), create_trunk(model, thread_count=3)
    expected = np.concatenate([serial_trunk(position[None]) for position in planes])
    for trunk, batch_size in itertools.product((serial_trunk, parallel_trunk), (2, 3, 14, 27)):
        np.testing.assert_array_equal(trunk(planes[:batch_size]), expected[:batch_size])


@requires_i8mm
def test_output_is_independent_of_the_previous_board_size(small_model):
    backend = load_backend(small_model, "int8")
    for board_size in (9, 19, 6, 9):
        planes = generate_random_planes(small_model.with_size(board_size).spec, 5, seed=0)
        np.testing.assert_equal(backend(planes), load_backend(small_model, "int8")(planes))


@requires_i8mm
@pytest.mark.parametrize("shape", [(1, 15, 9, 9), (1, 16, 9, 8), (1, 16, 2, 2)])
def test_planes_of_the_wrong_shape_are_rejected(shape):
    trunk = create_trunk(create_model_with_batch_statistics(7, blocks=2))
    with pytest.raises(ValueError, match="planes has shape"):
        trunk(np.zeros(shape, np.int8))


@requires_i8mm
@pytest.mark.parametrize("architecture", [None, {"blocks": 2, "channels": 12, "pooling_every": 2}])
def test_quantization_error_is_comparable_to_onnx_runtime(small_model, architecture):
    if architecture is None:
        model = small_model.with_size(9)
    else:
        model = create_model_with_batch_statistics(7, **architecture)
    planes = generate_random_planes(model.spec, 100, seed=1)
    float_outputs = load_backend(model, "cpu")(planes)
    arm_outputs = load_backend(model, "int8")(planes)
    session = onnxruntime.InferenceSession(model.graph)
    onnx_outputs = session.run(None, {"planes": np.float32(planes)})
    for expected, actual, baseline in zip(float_outputs, arm_outputs, onnx_outputs, strict=False):
        assert np.linalg.norm(actual - expected) < 1.1 * np.linalg.norm(baseline - expected)


@requires_i8mm
def test_graph_that_does_not_match_spec_is_rejected():
    narrow_model, wide_model = (
        create_model_with_batch_statistics(7, blocks=2, channels=channel_count, pooling_every=2)
        for channel_count in (12, 16)
    )
    with pytest.raises(CorruptFileError, match="graph is corrupt"):
        load_backend(dataclasses.replace(wide_model, graph=narrow_model.graph), "int8")


@pytest.mark.parametrize(
    ("operator", "name", "value"),
    [("Conv", "pads", [2, 2, 0, 0]), ("Conv", "strides", [2, 2]), ("Gemm", "alpha", 2.0)],
)
def test_graph_with_altered_attribute_is_unsupported(small_model, operator, name, value):
    assert QuantizedGraph(small_model).is_supported
    proto = onnx.load_from_string(small_model.graph)
    node = next(node for node in proto.graph.node if node.op_type == operator)
    [attribute] = (item for item in node.attribute if item.name == name)
    attribute.CopyFrom(onnx.helper.make_attribute(name, value))
    model = dataclasses.replace(small_model, graph=proto.SerializeToString())
    assert not QuantizedGraph(model).is_supported


@requires_i8mm
@pytest.mark.parametrize("channel_count", [4, 20])
def test_every_board_size_matches_torch(channel_count):
    settings = {"channels": channel_count, "heads": "score", "planes": "extended"}
    model = create_model_with_batch_statistics(7, blocks=2, pooling_every=2, **settings)
    trunk, graph = create_trunk(model), QuantizedGraph(model).extract_trunk()
    network = to_network(model)
    for board_size in range(5, 20):
        planes = generate_random_planes(model.with_size(board_size).spec, 1 + board_size % 9, 0)
        with torch.no_grad():
            points = network.trunk(torch.tensor(planes) * network.plane_scale).flatten(2).numpy()
        expected = graph.projection_weights @ points + graph.projection_biases[:, None]
        actual = trunk(planes)[:, : expected[0].size].reshape(expected.shape)
        assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


def test_graph_with_swapped_outputs_is_rejected(small_model):
    proto = onnx.load_from_string(small_model.graph)
    proto.graph.output.reverse()
    backend = load_backend(
        dataclasses.replace(small_model, graph=proto.SerializeToString()), "int8"
    )
    with pytest.raises(CorruptFileError, match="outputs have shapes"):
        backend(generate_random_planes(small_model.spec, 2, seed=0))
