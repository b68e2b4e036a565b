"""Growth of models and checkpoints, checked against the network before growth."""

import io

import numpy as np
import onnx
import pytest
import torch

from go_engine.common.errors import KosumiError
from go_engine.inference.factory import load_backend
from go_engine.model_io.conversion import to_model, to_network
from go_engine.network.calibration import generate_random_planes
from go_engine.network.shape import NetworkShape
from learner.checkpoint import Checkpoint
from learner.growth import grow_checkpoint, grow_model
from learner.optimizer_methods import OPTIMIZER_METHODS
from learner.optimizers import group_parameters
from learner.settings import LearnerSettings
from learner.trainer import Trainer
from tests.support.games import create_model_with_batch_statistics, create_samples

DEEPER = {"blocks": 3}
WIDER = {"channels": 13, "head_units": 17}  # both grow by the same odd number
SMALL = {"head_units": 12, "pooling_every": 1}


def grow(model, **sizes):
    return grow_model(model, model.spec.network.model_copy(update=sizes))


def create_settings(method="muon"):
    return LearnerSettings(batch=16, precision="float32", optimiser={"method": method})


def read_state(checkpoint):
    return torch.load(io.BytesIO(checkpoint.tensors), weights_only=True)


def train_and_grow(method="muon", **network):
    """Return a trainer that has taken some steps, and one that continues it after growth."""
    model = create_model_with_batch_statistics(**SMALL, **network)
    trainer = Trainer(model, create_settings(method))
    trainer.train(create_samples(64))
    grown = grow(model, **DEEPER, **WIDER)
    checkpoint = grow_checkpoint(trainer.create_checkpoint(), grown.spec)
    return trainer, Trainer(grown, create_settings(method), checkpoint=checkpoint)


@pytest.mark.parametrize(
    ("network", "sizes"),
    [
        ({}, DEEPER),
        ({}, {"channels": 9}),
        ({"head_units": 4}, {"head_units": 20}),
        ({"separate_value": True}, DEEPER | WIDER),
        ({"heads": "score", "planes": "extended"}, DEEPER | WIDER),
        ({"heads": "dense", "planes": "history"}, DEEPER | WIDER),
        ({"block": "inception"}, DEEPER | WIDER),
        ({"block": "plain"}, WIDER),
        ({"block": "transformer"}, DEEPER | {"head_units": 17}),
    ],
    ids=str,
)
def test_growth_preserves_outputs_with_running_and_with_batch_statistics(network, sizes):
    model = create_model_with_batch_statistics(**SMALL | network)
    planes = torch.tensor(generate_random_planes(model.spec, 16, seed=1)).float()
    before, after = to_network(model), to_network(grow(model, **sizes))
    for is_training in (False, True):
        expected = before.train(is_training)(planes).apply_activations()
        actual = after.train(is_training)(planes).apply_activations()
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("network", "changes", "message"),
    [
        ({}, {"channels": 4}, "channels cannot change from 8 to 4 .*shrink"),
        ({}, {"pooling_every": 2}, "pooling_every cannot change"),
        ({"block": "plain"}, DEEPER, "block = 'plain'"),
        ({"block": "transformer"}, {"channels": 16}, "block = 'transformer'"),
    ],
)
def test_inexact_growth_is_rejected(network, changes, message):
    with pytest.raises(KosumiError, match=f"{message}.*kosumi distill"):
        grow(create_model_with_batch_statistics(**SMALL | network), **changes)


def test_new_channels_and_units_are_active_and_distinct():
    model = grow(create_model_with_batch_statistics(**SMALL), channels=16, head_units=32)
    network = to_network(model)
    outputs = []
    for layer in (network.trunk, network.heads.value_and_pass[1]):
        layer.register_forward_hook(lambda _, __, output: outputs.append(output.detach()))
    network(torch.tensor(generate_random_planes(model.spec, 64, seed=1)).float())
    trunk_output, hidden_units = outputs
    for new_outputs in (trunk_output[:, 8:].transpose(0, 1).flatten(1), hidden_units[:, 8:28].T):
        assert (new_outputs > 0).any(1).all()
        assert len(new_outputs.unique(dim=0)) == len(new_outputs)


def test_running_statistics_of_new_channels_match_their_batch_statistics():
    model = grow(create_model_with_batch_statistics(**SMALL), channels=16)
    network = to_network(model)
    planes = torch.tensor(generate_random_planes(model.spec, 128, seed=1)) * network.plane_scale
    frozen, training = (network.trunk[0].train(mode)(planes)[:, 8:] for mode in (False, True))
    assert (frozen - training).std() < 0.3 * training.std()


def test_int8_graph_quantizes_every_convolution_and_stays_accurate():
    model = create_model_with_batch_statistics(**SMALL)
    planes = generate_random_planes(model.spec, 32, seed=0)
    grown = grow(model, **DEEPER, **WIDER)
    grown = to_model(to_network(grown), grown.spec, planes)
    nodes = onnx.load_from_string(grown.graph).graph.node
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    assert all(set(node.input) <= dequantized for node in nodes if node.op_type == "Conv")
    expected = load_backend(model, "cpu")(planes).policy
    error, grown_error = (
        np.std(load_backend(x, "int8")(planes).policy - expected) for x in (model, grown)
    )
    assert grown_error < 2 * error


@pytest.mark.parametrize("method", OPTIMIZER_METHODS)
def test_checkpoint_keeps_counters_average_and_optimizer_state(method):
    trainer, grown_trainer = train_and_grow(method, separate_value=True)
    checkpoint = Checkpoint.from_bytes(grown_trainer.create_checkpoint().to_bytes())
    assert checkpoint.train_state == trainer.train_state
    assert checkpoint.shape == NetworkShape(3, 13, 17)
    losses, grown_losses = (x.evaluate_loss(create_samples(32)) for x in (trainer, grown_trainer))
    for term in ("policy", "value", "ownership"):
        assert grown_losses[term] == pytest.approx(losses[term], rel=1e-4)

    def sum_momentum_by_name(trainer):
        states = read_state(trainer.create_checkpoint())["optimiser"]
        keys = {"muon": "velocity", "sgd": "momentum_buffer"}
        return {
            list(group)[index]: state[keys.get(optimizer, "exp_avg")].abs().sum().item()
            for optimizer, group in group_parameters(trainer.network, method).items()
            for index, state in states[optimizer]["state"].items()
        }

    actual = {name: total for name, total in sum_momentum_by_name(grown_trainer).items() if total}
    assert actual == pytest.approx(sum_momentum_by_name(trainer), rel=1e-4)


@pytest.mark.parametrize("freeze_batch_norm", [False, True])
def test_zero_weights_and_new_blocks_learn(freeze_batch_norm):
    _, trainer = train_and_grow()
    trainer.train(create_samples(64, seed=1), freeze_batch_norm)
    weights = trainer.network.state_dict()
    for name in ("trunk.2.first.conv", "trunk.2.second.conv", "heads.policy_and_ownership"):
        assert weights[f"{name}.weight"][:8, 8:].abs().sum(0).min() > 1e-5
    assert weights["trunk.4.second.norm.weight"].abs().median() > 1e-4


def test_checkpoint_without_a_recorded_shape_is_unchanged_by_growth_to_its_own_shape():
    model = create_model_with_batch_statistics(**SMALL)
    trainer = Trainer(model, create_settings())
    trainer.train(create_samples(64))
    checkpoint = trainer.create_checkpoint()._replace(shape=None)
    expected, actual = read_state(checkpoint), read_state(grow_checkpoint(checkpoint, model.spec))
    for key in ("network", "average"):
        torch.testing.assert_close(actual[key], expected[key], rtol=0, atol=0)
