import numpy as np
import pytest
import torch

from go_engine.model_io.conversion import create_random_network
from go_engine.network.equivariance import WeightTying
from learner.batch import Batch
from learner.loss import compute_loss_terms
from learner.settings import LearnerSettings, LossSettings
from learner.trainer import Trainer
from tests.support.boards import create_small_spec
from tests.support.games import create_samples, create_small_model

NETWORKS = {
    "score": {"heads": "score", "channels": 32, "blocks": 2, "pooling_every": 2},
    "incomplete-group": {"channels": 14},
    "plain": {"block": "plain"},
    "separate": {"separate_value": True},
}


def transform(boards, symmetry):
    """Apply one of the eight symmetries to the last two axes."""
    return (boards.mT if symmetry >= 4 else boards).rot90(symmetry, (-2, -1))


@torch.no_grad()
def measure_asymmetry(network):
    """Return the largest difference between transforming the input and the outputs."""
    planes = torch.tensor(create_samples(16).planes).float()
    outputs = network.eval()(planes)
    errors = []
    for symmetry in range(8):
        actual = network(transform(planes, symmetry))
        for points, expected in (
            (actual.policy[:, :-1], outputs.policy[:, :-1]),
            (actual.ownership, outputs.ownership),
        ):
            errors.append(points.view(-1, 5, 5) - transform(expected.view(-1, 5, 5), symmetry))
        errors += [actual.value - outputs.value, actual.policy[:, -1] - outputs.policy[:, -1]]
    return max(error.abs().max().item() for error in errors)


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
def test_initial_network_is_equivariant(network):
    for equivariant in (True, False):
        spec = create_small_spec(**network, equivariant=equivariant)
        assert (measure_asymmetry(create_random_network(spec, 0)) < 1e-5) == equivariant


def test_training_keeps_the_network_equivariant():
    model = create_small_model(**NETWORKS["score"], equivariant=True)
    trainer = Trainer(model, LearnerSettings(batch=32, precision="float32"))
    before = trainer.evaluate_loss(create_samples(320))
    for _ in range(3):
        trainer.train(create_samples(320), freeze_batch_norm=True)
    assert trainer.evaluate_loss(create_samples(320))["ownership"] < before["ownership"]
    assert measure_asymmetry(trainer.network) < 0.01


def test_projected_gradient_equals_the_mean_gradient_over_all_symmetries():
    network = create_random_network(create_small_spec(**NETWORKS["score"], equivariant=True), 0)
    batch = Batch.from_samples(create_samples(8), torch.device("cpu"))
    parameters = dict(network.eval().named_parameters())

    def compute_gradients(symmetry):
        def transform_points(values):
            points = transform(values[:, :25].reshape(-1, 5, 5), symmetry).flatten(1)
            return torch.cat([points, values[:, 25:]], 1)

        fields = ("policy", "move_mask", "ownership")
        targets = batch._replace(**{key: transform_points(getattr(batch, key)) for key in fields})
        outputs = network(transform(batch.planes.float(), symmetry))
        terms = compute_loss_terms(outputs, targets, parameters.values(), LossSettings())
        return torch.autograd.grad(sum(terms.values()), list(parameters.values()))

    all_gradients = [compute_gradients(symmetry) for symmetry in range(8)]
    expected = [np.mean(gradients, axis=0) for gradients in zip(*all_gradients, strict=True)]
    WeightTying(parameters).project(all_gradients[0])
    for actual, mean in zip(all_gradients[0], expected, strict=True):
        np.testing.assert_allclose(actual, mean, atol=1e-5)
