"""Activation checkpointing, gradient accumulation and mixed precision."""

import numpy as np
import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from go_engine.model_io.conversion import create_random_network, get_weights
from go_engine.model_io.model_file import Model
from go_engine.network.block_types import BLOCK_TYPES
from learner import memory
from learner.settings import LearnerSettings
from learner.trainer import Trainer
from replay.samples import Samples
from tests.support.boards import create_small_spec
from tests.support.games import create_samples, flatten_weights
from tests.support.programs import parametrize_with_cuda


def create_trainer(network=(), device="cpu", **settings):
    """Return a trainer with SGD at learning rate 1, whose first step subtracts the gradient."""
    spec = create_small_spec(**dict(network))
    defaults = {"batch": 32, "precision": "float32", "optimiser": {"method": "sgd", "rate": 1}}
    model = Model(spec, get_weights(create_random_network(spec, 0)), b"")
    return Trainer(model, LearnerSettings(**defaults | settings), device)


def measure_gradient(trainer, batch, **options):
    initial_weights = flatten_weights(trainer)
    trainer.train(batch, **options)
    return initial_weights - flatten_weights(trainer)


@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.parametrize("block", BLOCK_TYPES)
def test_activation_checkpointing_preserves_gradients_and_batch_norm(block, precision):
    baseline, checkpointed = (
        create_trainer({"blocks": 3, "block": block}, recompute=recompute, precision=precision)
        for recompute in (False, True)
    )
    torch.testing.assert_close(
        measure_gradient(checkpointed, create_samples(32)),
        measure_gradient(baseline, create_samples(32)),
    )
    buffers = dict(checkpointed.network.named_buffers())
    torch.testing.assert_close(buffers, dict(baseline.network.named_buffers()), rtol=0, atol=0)
    assert {int(buffer) for name, buffer in buffers.items() if "num_batches" in name} == {1}


def test_activation_checkpointing_halves_peak_memory_of_40_blocks():
    def measure_peak_bytes(trainer):
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
            trainer.train(create_samples(256))
        events = profiler.profiler.kineto_results.events()
        changes = sorted(
            (event.start_ns(), event.nbytes()) for event in events if event.name() == "[memory]"
        )
        return np.cumsum([change for _, change in changes]).max()

    baseline, checkpointed = (
        create_trainer({"blocks": 40}, batch=256, recompute=recompute)
        for recompute in (False, True)
    )
    baseline_peak = measure_peak_bytes(baseline)
    assert baseline.bytes_per_sample * 256 == pytest.approx(baseline_peak, rel=0.2)
    assert measure_peak_bytes(checkpointed) < baseline_peak / 2
    assert checkpointed.bytes_per_sample < baseline.bytes_per_sample / 2


def test_accumulated_gradient_equals_full_batch_gradient():
    # Each micro-batch has its own batch-norm statistics, so they must be identical to compare.
    batch = Samples(*(np.concatenate([array] * 4) for array in create_samples(8)))
    full_batch = create_trainer()
    accumulated = create_trainer(micro_batch=8)
    torch.testing.assert_close(
        measure_gradient(accumulated, batch), measure_gradient(full_batch, batch)
    )
    assert accumulated.train_state.steps == 1


def test_uneven_micro_batches_are_weighted_by_size():
    full_batch = create_trainer()
    accumulated = create_trainer(micro_batch=7)
    assert accumulated.evaluate_loss(create_samples(32)) == pytest.approx(
        full_batch.evaluate_loss(create_samples(32))
    )
    # With batch norm frozen, the micro-batches' statistics have no effect.
    gradients = (
        measure_gradient(trainer, create_samples(32), freeze_batch_norm=True)
        for trainer in (accumulated, full_batch)
    )
    torch.testing.assert_close(*gradients)


def test_micro_batch_is_limited_by_memory(monkeypatch):
    monkeypatch.setattr(memory, "_MAX_CPU_BYTES", 10 * create_trainer().bytes_per_sample)
    assert create_trainer().micro_batch_size == 10


@pytest.mark.parametrize("device", parametrize_with_cuda("cpu"))
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_gradient_is_close_to_float32(precision, device):
    expected = measure_gradient(create_trainer(), create_samples(32))
    trainer = create_trainer(device=device, precision=precision, recompute=True)
    # Loss scaling skips the steps that overflow, and lowers the scale until one does not.
    updates = (measure_gradient(trainer, create_samples(32)) for _ in range(20))
    actual = next(update for update in updates if update.any())
    assert 0 < (actual - expected).norm() < 0.1 * expected.norm()


def test_loss_scale_halves_on_overflow_and_is_checkpointed():
    settings = {"precision": "float16", "loss": {"value_weight": 1e5}}
    original = create_trainer(**settings)
    assert not measure_gradient(original, create_samples(32)).any()
    resumed = create_trainer(**settings)
    resumed._load_tensors(original.create_checkpoint().tensors)
    assert resumed._optimizer.scaler.get_scale() == 2**15
