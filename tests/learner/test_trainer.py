import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch

from go_engine.common.errors import KosumiError
from learner.checkpoint import Checkpoint
from learner.muon import Muon, orthogonalize
from learner.optimizer_methods import OPTIMIZER_METHODS
from learner.settings import LearnerSettings, ScheduleSettings
from learner.trainer import Trainer
from tests.support.games import create_samples, create_small_model, flatten_weights


def create_trainer(**settings):
    return Trainer(create_small_model(), LearnerSettings(batch=32, **settings))


def test_l2_term_adds_2c_theta_to_gradient():
    trainers = [
        create_trainer(optimiser={"method": "sgd", "rate": 0.1}, loss={"l2": c}) for c in (0, 0.05)
    ]
    initial_weights = flatten_weights(trainers[0])
    losses = [trainer.train(create_samples(32)) for trainer in trainers]
    difference = flatten_weights(trainers[1]) - flatten_weights(trainers[0])
    torch.testing.assert_close(difference, -0.1 * 2 * 0.05 * initial_weights, atol=1e-6, rtol=1e-3)
    assert losses[1]["l2"] == pytest.approx(0.05 * initial_weights.square().sum().item())


@pytest.mark.parametrize("method", OPTIMIZER_METHODS)
def test_training_on_fixed_batch_reduces_exported_model_loss(method):
    trainer = create_trainer(optimiser={"method": method}, averaging=0.5)
    before = trainer.evaluate_loss(create_samples(32))
    for _ in range(80):
        trainer.train(create_samples(32))
    candidate = Trainer(trainer.export_model(create_samples(32).planes), LearnerSettings())
    after = candidate.evaluate_loss(create_samples(32))
    assert all(after[term] < 0.95 * before[term] for term in ("policy", "value", "ownership"))
    assert trainer.train_state == (80, 80 * 32, 80 * 16)


@pytest.mark.parametrize("method", OPTIMIZER_METHODS)
def test_checkpoint_resumes_exactly(method):
    settings = LearnerSettings(batch=32, optimiser={"method": method}, schedule={"easing_steps": 2})
    original = Trainer(create_small_model(), settings)
    original.train(create_samples(128))
    checkpoint = Checkpoint.from_bytes(original.create_checkpoint().to_bytes())
    resumed = Trainer(create_small_model(), settings, checkpoint=checkpoint)
    assert original.train(create_samples(128, 1)) == resumed.train(create_samples(128, 1))
    assert torch.equal(flatten_weights(original), flatten_weights(resumed))
    assert original.evaluate_loss(create_samples(32)) == resumed.evaluate_loss(create_samples(32))


def test_methods_do_not_share_a_checkpoint_key():
    keys = [key for optimizers in OPTIMIZER_METHODS.values() for key in optimizers]
    assert len(keys) == len(set(keys))


def test_adamw_method_matches_torch_on_every_parameter():
    trainer = create_trainer(optimiser={"method": "adamw", "adam_rate": 0.01, "adam_decay": 0.2})
    weights = list(trainer.network.parameters())
    copies = [weight.detach().clone() for weight in weights]
    reference = torch.optim.AdamW(copies, lr=0.005, weight_decay=0.2)
    for step in range(3):
        for weight, weight_copy in zip(weights, copies, strict=True):
            weight.grad = (weight.detach() + step).sin()
            weight_copy.grad = weight.grad.clone()
        trainer._optimizer.step(lr_factor=0.5)
        reference.step()
    torch.testing.assert_close(weights, copies)


def test_ema_weight_decreases_with_step_unless_averaging_is_disabled():
    ema_weights = [LearnerSettings().get_ema_weight(step) for step in (0, 600, 10_000, 10**6)]
    assert ema_weights == pytest.approx([0.05, 0.05, 1 / 300, 1 / 500])
    assert LearnerSettings(averaging=0).get_ema_weight(10**6) == 1


def test_ema_includes_batch_norm_statistics():
    trainer = create_trainer(averaging=0.75)
    before = create_small_model().weights
    trainer.train(create_samples(32))
    current = trainer.network.state_dict()
    candidate = trainer.export_model(create_samples(32).planes).weights
    for name in ("trunk.0.conv.weight", "trunk.0.norm.running_var"):
        expected = 0.75 * before[name] + 0.25 * current[name].numpy()
        np.testing.assert_allclose(candidate[name], expected, atol=1e-6)


def test_frozen_batch_norm_makes_training_loss_equal_evaluation_loss():
    trainer = create_trainer(averaging=0, precision="float32")
    trainer.train(create_samples(96))
    for _ in range(2):
        evaluation_loss = trainer.evaluate_loss(create_samples(32, 1))
        assert trainer.train(create_samples(32, 1), freeze_batch_norm=True) == pytest.approx(
            evaluation_loss, rel=1e-4
        )
    assert trainer.evaluate_loss(create_samples(32, 1))["policy"] < evaluation_loss["policy"]


def test_changed_learning_rate_applies_after_resuming():
    original = create_trainer()
    original.train(create_samples(32))
    low_rate_settings = LearnerSettings(batch=32, optimiser={"rate": 1e-9, "adam_rate": 1e-9})
    resumed = Trainer(
        create_small_model(), low_rate_settings, checkpoint=original.create_checkpoint()
    )
    resumed.train(create_samples(32))
    torch.testing.assert_close(flatten_weights(resumed), flatten_weights(original))


def test_non_finite_loss_prevents_export_and_checkpoint():
    trainer = create_trainer()
    nan_samples = create_samples(32)._replace(value=np.full(32, np.nan, np.float32))
    for operation in (
        lambda: trainer.train(nan_samples),
        lambda: trainer.export_model(nan_samples.planes),
        trainer.create_checkpoint,
    ):
        with pytest.raises(KosumiError, match="finite"):
            operation()


@pytest.mark.parametrize("shape", [(16, 144), (64, 27)])
def test_orthogonalize_approximates_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    singular_values = left.T @ orthogonalize(torch.stack([matrix, 9 * matrix.flip(0)]))[0] @ right.T
    torch.testing.assert_close(singular_values, singular_values.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < singular_values.diag().min() <= singular_values.diag().max() < 1.25


def orthogonalize_directly(matrix):
    """Return the Newton-Schulz iteration on `matrix` itself, in float64."""
    x = matrix.double() / matrix.norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x.float()


@pytest.mark.parametrize("rank", [1, 4, 32])
def test_orthogonalize_is_stable_for_any_rank(rank):
    torch.manual_seed(0)
    matrix = torch.randn(32, rank) @ torch.randn(rank, 288)
    expected = orthogonalize_directly(matrix)
    assert (orthogonalize(matrix[None])[0] - expected).norm() < 1e-3 * expected.norm()


def test_muon_updates_each_weight_independently_of_its_layout():
    torch.manual_seed(0)
    shapes = [(8, 4, 3, 3), (8, 4, 3, 3), (6, 5, 3, 3), (6, 5, 3, 3), (12, 5), (12, 5)]
    weights = [torch.randn(shape) for shape in shapes]
    weights[:2] = [weight.to(memory_format=torch.channels_last) for weight in weights[:2]]
    expected = [weight.clone() for weight in weights]
    velocities = [torch.zeros(shape) for shape in shapes]
    optimizer = Muon(weights)
    optimizer.param_groups[0].update(lr=0.1, momentum=0.9, weight_decay=0.5)
    for _ in range(2):
        for weight, expected_weight, velocity in zip(weights, expected, velocities, strict=True):
            weight.grad = torch.randn_like(weight)
            velocity.mul_(0.9).add_(weight.grad)
            update = orthogonalize_directly((weight.grad + 0.9 * velocity).flatten(1))
            expected_weight.mul_(0.95).sub_(0.1 * update.view(weight.shape))
        optimizer.step()
    torch.testing.assert_close(weights, expected)


def test_learning_rate_schedule_factors():
    assert [ScheduleSettings().get_lr_factor(step) for step in (0, 4500, 10**6)] == [1, 0.5, 0.2]
    alphago_zero = ScheduleSettings(easing_floor=1, drop_at=(400_000, 600_000))
    assert [
        alphago_zero.get_lr_factor(step) for step in (399_999, 400_000, 600_000)
    ] == pytest.approx([1, 0.1, 0.01])
    halving = ScheduleSettings(easing_floor=1, drop_every=200_000, drop_factor=0.5)
    assert [halving.get_lr_factor(step) for step in (199_999, 200_000, 650_000)] == [1, 0.5, 0.125]
    linear = ScheduleSettings(easing_floor=1, end_at=8)
    assert [linear.get_lr_factor(step) for step in (0, 6, 9)] == [1, 0.25, 0]


def train_as_rank(rank, model, samples, port_queue):
    trainer = Trainer(model, LearnerSettings(batch=32, ranks=2, micro_batch=(16, 11)[rank]))
    if rank == 0:
        port_queue.put(port := trainer.start_rendezvous("127.0.0.1"))
    else:
        port = port_queue.get(timeout=120)
    trainer.init_process_group(rank, "127.0.0.1", port)
    trainer.train(samples)
    return flatten_weights(trainer).numpy(), trainer.train_state


def test_two_gloo_ranks_end_with_equal_weights():
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        port_queue = manager.Queue()
        futures = [
            pool.submit(
                train_as_rank, rank, create_small_model(), create_samples(160, rank), port_queue
            )
            for rank in (0, 1)
        ]
        (weights_0, train_state), (weights_1, _) = (future.result(180) for future in futures)
    standalone = create_trainer()
    standalone.train(create_samples(160, 0))
    assert (weights_0 == weights_1).all()
    assert not np.allclose(weights_0, flatten_weights(standalone).numpy(), atol=1e-3)
    assert train_state == (5, 320, 160)
