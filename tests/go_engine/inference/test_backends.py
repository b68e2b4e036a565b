from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import create_random_model, to_network
from go_engine.network.calibration import generate_random_planes
from go_engine.network.spec import ModelSpec
from tests.support.boards import ALPHAGO, create_small_spec, encode_game, play_random_game
from tests.support.games import create_model_with_batch_statistics
from tests.support.programs import parametrize_with_cuda

# RMS error relative to each output's standard deviation. A wrong weight or layout gives about 1.
TOLERANCES = {"cpu": 1e-4, "cuda": 0.02, "int8": 0.15}
BACKEND_NAMES = parametrize_with_cuda("cpu", "int8")


@pytest.fixture(autouse=True)
def require_no_fallback(caplog):
    """Fail a test that passed only because the optimized path fell back to the reference."""
    yield
    messages = [record.getMessage() for record in caplog.get_records("call")]
    assert not [message for message in messages if "falling back" in message]


def compute_reference_outputs(model, planes):
    with torch.no_grad():
        return to_network(model)(torch.tensor(planes).float()).apply_activations()


def assert_backend_matches_reference(model, backend_name, planes):
    assert_close_to_reference(
        model, backend_name, planes, load_backend(model, backend_name)(planes)
    )


def assert_close_to_reference(model, backend_name, planes, prediction):
    for actual, expected in zip(prediction, compute_reference_outputs(model, planes), strict=False):
        assert actual.shape == expected.shape
        error = np.sqrt(np.mean((actual - expected.numpy()) ** 2))
        assert error < TOLERANCES[backend_name] * max(expected.std(correction=0).item(), 0.1)


@pytest.mark.parametrize("backend_name", BACKEND_NAMES)
@pytest.mark.parametrize("board_size", [5, 9, 19])
def test_trained_model_matches_reference(small_model, backend_name, board_size):
    planes = np.stack(
        [encode_game(play_random_game(board_size, board_size * step, step)) for step in range(8)]
    )
    assert_backend_matches_reference(small_model, backend_name, planes)


@pytest.mark.parametrize("backend_name", BACKEND_NAMES)
@pytest.mark.parametrize(
    "network",
    [
        ALPHAGO,
        {"separate_value": True},
        {"heads": "score"},
        {"heads": "score", "planes": "extended"},
        *({"block": block, "pooling_every": 2} for block in ("plain", "inception", "transformer")),
    ],
    ids=["alphago", "separate", "score", "extended", "plain", "inception", "transformer"],
)
def test_every_architecture_matches_reference_with_batch_statistics(backend_name, network):
    model = create_model_with_batch_statistics(7, blocks=2, **network)
    for board_size in filter(model.spec.supports_size, (7, 6)):
        assert_backend_matches_reference(
            model, backend_name, generate_random_planes(model.with_size(board_size).spec, 16, 1)
        )


def test_separate_value_network_shares_no_weights_with_policy():
    network = to_network(create_model_with_batch_statistics(7, blocks=2, separate_value=True))
    policy, value, ownership, *_ = network(
        torch.tensor(generate_random_planes(create_small_spec(7), 4, 0)).float()
    )

    def get_contributing_weights(*outputs):
        total = sum(output.sum() for output in outputs)
        weights = dict(network.named_parameters())
        gradients = torch.autograd.grad(
            total, weights.values(), allow_unused=True, retain_graph=True
        )
        return {
            name for name, gradient in zip(weights, gradients, strict=True) if gradient is not None
        }

    assert "trunk.0.conv.weight" in get_contributing_weights(policy)
    assert get_contributing_weights(policy).isdisjoint(get_contributing_weights(value, ownership))


@pytest.mark.parametrize("backend_name", BACKEND_NAMES)
def test_concurrent_runners_match_reference_across_weight_swap(small_model, backend_name):
    random_model = create_random_model(small_model.spec, 0)
    backend = load_backend(random_model, backend_name)
    runners = backend.create_runners(3, 8)

    def check_runner(index):
        # The batches are checked together, because the tolerance needs a standard deviation.
        planes = generate_random_planes(small_model.spec, 19, index)
        batches = np.split(planes, np.cumsum([8, 3, 1]))
        predictions = [[output.copy() for output in runners[index](batch)] for batch in batches]
        outputs = map(np.concatenate, zip(*predictions, strict=True))
        assert_close_to_reference(model, backend_name, planes, outputs)

    with ThreadPoolExecutor(3) as pool:
        for model in (random_model, small_model):
            backend.load_weights(model)
            list(pool.map(check_runner, range(3)))


@pytest.mark.parametrize("backend_name", BACKEND_NAMES)
def test_backend_accepts_any_shape_and_never_overwrites_predictions(small_model, backend_name):
    backend = load_backend(small_model, backend_name)
    shapes = [(9, 8), (9, 64), (13, 9), (9, 65), (9, 8), (9, 200)]
    batches = [
        generate_random_planes(small_model.with_size(board_size).spec, batch_size, seed)
        for seed, (board_size, batch_size) in enumerate(shapes)
    ]
    predictions = [backend(planes) for planes in batches]
    for planes, prediction in zip(batches, predictions, strict=True):
        assert_close_to_reference(small_model, backend_name, planes, prediction)


def test_every_trunk_convolution_of_random_model_is_quantized(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(create_random_model(ModelSpec(), 0).graph, options)
    operator_counts = Counter(
        node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node
    )
    assert (operator_counts["QLinearConv"], operator_counts["QLinearAdd"]) == (1 + 2 * 4 + 1, 4 + 1)
    assert not operator_counts.keys() & {"Conv", "FusedConv"}
