"""Tests of the heads' compiler and interpreter, against torch and NumPy in float64."""

import numpy as np
import pytest
import torch
from onnx import helper

from go_engine.inference.arm.compiler import Compiler
from go_engine.inference.arm.graph import QuantizedGraph
from go_engine.inference.arm.heads import ArmHeads
from go_engine.inference.arm.interpreter import run_program
from go_engine.inference.arm.trunk import has_i8mm_support
from go_engine.model_io.conversion import to_network
from go_engine.network.calibration import generate_random_planes
from tests.support.boards import ALPHAGO
from tests.support.games import create_model_with_batch_statistics

pytestmark = pytest.mark.skipif(not has_i8mm_support(), reason="needs an Arm CPU with I8MM")


def run_operator(operator, values, **attributes):
    compiler = Compiler()
    node = helper.make_node(operator, ["x"], ["y"], **attributes)
    program, _ = compiler.compile([node], {"x": compiler.allocate(*np.shape(values))}, ["y"])
    outputs = np.empty(np.size(values), np.float32)
    run_program(program, np.empty((1, 0), np.int8), np.float32(values).reshape(1, -1), outputs)
    return outputs


@pytest.mark.parametrize(
    ("architecture", "board_size"),
    [
        ({}, 7),
        ({}, 19),
        ({"heads": "score"}, 6),
        ({"heads": "score", "planes": "extended"}, 13),
        (ALPHAGO, 7),
        (ALPHAGO | {"value_for_black": True}, 7),
    ],
)
def test_heads_match_torch_on_a_float_trunk(architecture, board_size):
    settings = architecture | {"blocks": 1, "channels": 12, "head_units": 10}
    model = create_model_with_batch_statistics(7, **settings).with_size(board_size)
    planes = generate_random_planes(model.spec, 5, seed=0)
    network, inputs = to_network(model).double(), torch.tensor(planes).double()
    with torch.no_grad():
        expected_outputs = network(inputs).apply_activations()
        points = network.trunk(inputs * network.plane_scale).flatten(2).numpy()

    graph = QuantizedGraph(model)
    trunk = graph.extract_trunk()
    projections = trunk.projection_weights @ points + trunk.projection_biases[:, None]
    padded_means = np.pad(points.mean(2), [(0, 0), (0, 4)])
    features = np.hstack([projections.reshape(5, -1), padded_means], dtype=np.float32)
    outputs = ArmHeads(model.spec, graph.extract_heads())(planes, features)
    for actual, expected in zip(outputs, expected_outputs, strict=True):
        assert actual.flags.c_contiguous
        np.testing.assert_allclose(actual, expected.float(), rtol=1e-4, atol=2e-4, strict=True)


@pytest.mark.parametrize(
    ("operator", "reference"), [("Tanh", torch.tanh), ("Sigmoid", torch.sigmoid)]
)
def test_activation_function_is_accurate_and_bounded(operator, reference):
    values = np.concatenate([np.linspace(-30, 30, 6001), [-np.inf, -1e30, 1e30, np.inf]])
    outputs = run_operator(operator, values)
    np.testing.assert_allclose(outputs, reference(torch.tensor(values)), rtol=0, atol=2e-6)
    assert np.abs(outputs).max() <= 1


@pytest.mark.parametrize("operator", ["Tanh", "Sigmoid", "Relu"])
def test_activation_function_propagates_nan(operator):
    assert np.isnan(run_operator(operator, [np.nan] * 37)).all()


def test_softmax_does_not_overflow():
    outputs = run_operator("Softmax", [[1000, 1000, -1000]], axis=1)
    assert outputs.tolist() == [0.5, 0.5, 0]


def test_softmax_over_several_rows_is_rejected():
    with pytest.raises(ValueError, match="Softmax needs a vector"):
        run_operator("Softmax", np.zeros((2, 3)), axis=1)


def test_constant_cannot_address_memory_out_of_bounds():
    node = helper.make_node("Neg", ["x"], ["y"])
    with pytest.raises(ValueError, match="uint32 constant"):
        Compiler().compile([node], {"x": np.uint32([10**9])}, ["y"])
