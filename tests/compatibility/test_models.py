"""Models of every architecture that release 0.18 wrote, and the outputs that it computed.

Their weights are random, and their batch-norm statistics come from random positions.
"""

import io
import json

import numpy as np
import onnx
import pytest

from kosumi.api import Game, load
from tests.compatibility.reference import (
    REFERENCE_MODELS,
    assert_has_values,
    flatten_keys,
    read_archive,
    read_reference,
)
from tests.support.programs import invoke_cli

EXPECTED_OUTPUTS = read_reference("model-outputs")
# Absolute tolerances. INT8 kernels round differently on each CPU architecture.
FLOAT_TOLERANCES = {"policy": 1e-4, "value": 1e-4, "ownership": 1e-4, "score": 1e-3}
INT8_TOLERANCES = {"policy": 0.004, "value": 0.015, "ownership": 0.06, "score": 0.3}


def assert_outputs_match(path, backend, expected_outputs):
    engine = load(path, backend=backend)
    is_quantized = backend == "int8" and path.suffix == ".kosumi"
    tolerances = INT8_TOLERANCES if is_quantized else FLOAT_TOLERANCES
    for vertices, expected in expected_outputs.items():
        game = Game(size=5, komi=0.5)
        for vertex in vertices.split():
            game.play(vertex)
        evaluation = engine.evaluate(game)
        for field, tolerance in tolerances.items():
            actual = getattr(evaluation, field)
            if expected[field] is None:
                assert actual is None
            else:
                np.testing.assert_allclose(
                    np.ravel(actual), expected[field], rtol=0, atol=tolerance, err_msg=field
                )


def read_weight_shapes(members):
    with np.load(io.BytesIO(members["weights.npz"])) as weights:
        return [(name, weights[name].shape) for name in weights]


def count_quantized_layers(members):
    nodes = onnx.load_from_string(members["int8.onnx"]).graph.node
    quantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    layers = (node for node in nodes if node.op_type in ("Conv", "Gemm", "MatMul"))
    return sum(layer.input[1] in quantized for layer in layers)


def read_onnx_interface(path):
    model = onnx.load(path)
    return {
        "inputs": [tensor.name for tensor in model.graph.input],
        "outputs": [tensor.name for tensor in model.graph.output],
        "metadata": {entry.key: json.loads(entry.value) for entry in model.metadata_props},
    }


@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, backend) for name, outputs in EXPECTED_OUTPUTS.items() for backend in outputs],
)
def test_stored_model_computes_the_same_outputs(name, backend):
    assert_outputs_match(REFERENCE_MODELS / name, backend, EXPECTED_OUTPUTS[name][backend])


@pytest.mark.parametrize("name", ["residual.kosumi", "transformer.kosumi"])
def test_new_model_has_the_same_header_weight_names_and_quantized_layers(name, tmp_path):
    """Layers are selected for quantization by attribute name, so a rename can skip them."""
    expected = read_archive(REFERENCE_MODELS / name)
    header = json.loads(expected["header.json"])
    network = flatten_keys(header["network"], "model.network.")
    options = [f"--set={key}={json.dumps(value)}" for key, value in network.items()]
    invoke_cli("init", "--preset", "tiny5", "--seed", 0, "--out", tmp_path / name, *options)
    actual = read_archive(tmp_path / name)
    assert actual.keys() >= expected.keys()
    assert_has_values(json.loads(actual["header.json"]), header | {"version": 2})
    assert read_weight_shapes(actual) == read_weight_shapes(expected)
    assert count_quantized_layers(actual) == count_quantized_layers(expected)


def test_new_onnx_export_has_the_same_interface_and_outputs(tmp_path):
    path = tmp_path / "residual.onnx"
    invoke_cli("export", REFERENCE_MODELS / "residual.kosumi", "--out", path)
    expected = read_onnx_interface(REFERENCE_MODELS / path.name)
    expected["metadata"]["kosumi"]["version"] = 2
    assert_has_values(read_onnx_interface(path), expected)
    assert_outputs_match(path, "int8", EXPECTED_OUTPUTS[path.name]["int8"])
