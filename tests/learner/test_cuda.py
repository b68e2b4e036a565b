"""The trainer on a GPU, compared with the trainer on the CPU."""

import io

import pytest
import torch

from learner.loss import compute_loss_terms
from learner.muon import orthogonalize
from learner.optimizer_methods import OPTIMIZER_METHODS
from learner.settings import LearnerSettings
from learner.trainer import Trainer
from tests.support.games import create_samples, create_small_model, flatten_weights
from tests.support.programs import NEEDS_GPU

pytestmark = NEEDS_GPU


@pytest.mark.parametrize("method", OPTIMIZER_METHODS)
def test_graphed_steps_match_cpu_across_batch_sizes_and_modes(method):
    settings = LearnerSettings(batch=32, precision="float32", optimiser={"method": method})
    cpu, gpu = (Trainer(create_small_model(), settings, device) for device in ("cpu", "cuda"))
    initial_weights = flatten_weights(cpu)
    for seed, (count, freeze_batch_norm) in enumerate([(80, False), (64, True), (80, False)]):
        samples = create_samples(count, seed)
        expected = cpu.train(samples, freeze_batch_norm)
        assert gpu.train(samples, freeze_batch_norm) == pytest.approx(expected, rel=0.01)
    assert not gpu._graphed_pass.uses_fallback
    assert gpu._graphed_update._verified
    update_norm = (flatten_weights(cpu) - initial_weights).norm()
    assert (flatten_weights(gpu) - flatten_weights(cpu)).norm() < 0.1 * update_norm
    expected, actual = (dict(trainer.network.cpu().named_buffers()) for trainer in (cpu, gpu))
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=0.01)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_graphed_steps_reduce_loss_in_mixed_precision(precision):
    trainer = Trainer(create_small_model(), LearnerSettings(batch=32, precision=precision), "cuda")
    first, *_, last = (trainer.train(create_samples(32)) for _ in range(60))
    assert all(last[term] < 0.9 * first[term] for term in ("policy", "value", "ownership"))
    assert trainer._graphed_pass._verified


@pytest.mark.parametrize("method", OPTIMIZER_METHODS)
@pytest.mark.parametrize("averaging", [0, 0.1])
def test_graphed_update_matches_eager_update_as_rates_change(method, averaging):
    settings = LearnerSettings(
        batch=32,
        optimiser={"method": method},
        schedule={"easing_steps": 1},
        averaging=averaging,
        averaging_growth=1,
    )
    eager, graphed = (Trainer(create_small_model(), settings, "cuda") for _ in range(2))
    eager._graphed_update = None
    states = []
    for trainer in (eager, graphed):
        torch.manual_seed(0)
        for weight in trainer.network.parameters():
            weight.grad = torch.zeros_like(weight)
        for step in range(10):
            for weight in trainer.network.parameters():
                weight.grad.add_(torch.randn_like(weight))  # the last step must have zeroed it
            trainer._apply_gradients(lr_factor=1 + step % 2)
        states.append(torch.load(io.BytesIO(trainer.create_checkpoint().tensors)))
    assert graphed._graphed_update._verified
    groups = [[part.pop("param_groups") for part in x["optimiser"].values()] for x in states]
    assert groups[0] == groups[1]
    torch.testing.assert_close(*states, atol=1e-4, rtol=1e-3)


def test_failed_update_capture_falls_back_to_eager_training(monkeypatch, caplog):
    def orthogonalize_with_synchronization(matrices):
        matrices.sum().item()  # invalidates a capture
        return orthogonalize(matrices)

    monkeypatch.setattr("learner.optimizers.orthogonalize", orthogonalize_with_synchronization)
    settings = LearnerSettings(batch=32, precision="float32")
    cpu, gpu = (Trainer(create_small_model(), settings, device) for device in ("cpu", "cuda"))
    samples = create_samples(128)
    assert gpu.train(samples) == pytest.approx(cpu.train(samples), rel=0.01)
    assert "weight update failed" in caplog.text


def test_failed_capture_falls_back_to_eager_training(monkeypatch, caplog):
    def compute_loss_with_synchronization(outputs, *arguments):
        outputs.value.sum().item()  # invalidates a capture
        return compute_loss_terms(outputs, *arguments)

    monkeypatch.setattr("learner.trainer.compute_loss_terms", compute_loss_with_synchronization)
    settings = LearnerSettings(batch=32, precision="float32")
    cpu, gpu = (Trainer(create_small_model(), settings, device) for device in ("cpu", "cuda"))
    samples = create_samples(96)
    assert gpu.train(samples) == pytest.approx(cpu.train(samples), rel=0.01)
    assert "falling back to eager torch" in caplog.text


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_checkpoint_resumes_on_another_device(devices):
    settings = LearnerSettings(batch=32, precision="float32")
    original = Trainer(create_small_model(), settings, devices[0])
    original.train(create_samples(96))
    resumed = Trainer(create_small_model(), settings, devices[1], original.create_checkpoint())
    assert torch.equal(flatten_weights(original), flatten_weights(resumed))
    assert resumed.train(create_samples(96, 1)) == pytest.approx(
        original.train(create_samples(96, 1)), rel=0.01
    )
    assert resumed.export_model(create_samples(32).planes).graph


def test_single_nccl_rank_matches_standalone_trainer():
    settings = LearnerSettings(batch=32, precision="float32", micro_batch=16)
    standalone, data_parallel = (Trainer(create_small_model(), settings, "cuda") for _ in range(2))
    data_parallel.init_process_group(0, "127.0.0.1", data_parallel.start_rendezvous("127.0.0.1"))
    try:
        assert data_parallel.train(create_samples(96)) == pytest.approx(
            standalone.train(create_samples(96)), rel=0.01
        )
    finally:
        torch.distributed.destroy_process_group()
