"""Tests of the int8 Arm kernels on networks with extreme activation ranges and inputs."""

import numpy as np
import onnxruntime
import pytest
import torch

from go_engine.inference.arm.graph import QuantizedGraph
from go_engine.inference.arm.trunk import has_i8mm_support
from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import create_random_network, to_model, to_network
from go_engine.network.calibration import generate_random_planes
from go_engine.network.growth import embed_weights
from tests.support.boards import create_small_spec
from tests.support.games import create_model_with_batch_statistics

pytestmark = pytest.mark.skipif(not has_i8mm_support(), reason="needs an Arm CPU with I8MM")


def assert_as_accurate_as_onnx_runtime(model, spec=None):
    assert QuantizedGraph(model).is_supported
    planes = generate_random_planes(spec or model.spec, 32, seed=1)
    float_outputs = load_backend(model, "cpu")(planes)
    arm_outputs = load_backend(model, "int8")(planes)
    session = onnxruntime.InferenceSession(model.graph)
    onnx_outputs = session.run(None, {"planes": np.float32(planes)})
    for expected, actual, baseline in zip(float_outputs, arm_outputs, onnx_outputs, strict=False):
        tolerance = 2 * np.linalg.norm(baseline - expected) + 1e-3 * np.linalg.norm(expected)
        assert np.linalg.norm(actual - expected) <= tolerance


@pytest.mark.parametrize("equivariant", [False, True])
def test_grown_network_is_accurate(equivariant):
    settings = {"heads": "score", "planes": "extended", "equivariant": equivariant}
    model = create_model_with_batch_statistics(7, blocks=2, channels=8, **settings)
    spec = create_small_spec(7, blocks=4, channels=24, **settings)
    network, planes = create_random_network(spec, seed=1), generate_random_planes(spec, 32, 0)
    embed_weights(
        to_network(model).state_dict(),
        network,
        model.spec.network.block_type,
        torch.tensor(planes).float(),
    )
    assert_as_accurate_as_onnx_runtime(to_model(network, spec, planes))


def test_deep_network_is_accurate():
    assert_as_accurate_as_onnx_runtime(create_model_with_batch_statistics(7, blocks=20, channels=8))


@pytest.mark.parametrize("scale", [0, 1e-7])
@pytest.mark.parametrize("layer_index", [0, 1, 2])
def test_layer_with_negligible_range_is_accurate(layer_index, scale):
    model = create_model_with_batch_statistics(7, blocks=2, channels=8)
    network = to_network(model)
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    with torch.no_grad():
        for parameter in norms[layer_index].parameters():
            parameter.fill_(scale)
    planes = generate_random_planes(model.spec, 32, seed=0)
    assert_as_accurate_as_onnx_runtime(to_model(network, model.spec, planes))


@pytest.mark.parametrize("komi", [-1000.0, 1000.0])
@pytest.mark.parametrize("settings", [{}, {"heads": "score", "planes": "extended"}])
def test_extreme_komi_is_accurate(settings, komi):
    model = create_model_with_batch_statistics(7, blocks=1, channels=8, **settings)
    assert_as_accurate_as_onnx_runtime(model, model.spec.model_copy(update={"komi": komi}))
