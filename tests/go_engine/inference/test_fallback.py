"""The torch backend's fallback from optimized inference to the float32 reference."""

import dataclasses

import numpy as np
import pytest
import torch

from go_engine.inference.backend import Prediction
from go_engine.inference.factory import load_backend
from go_engine.inference.fallback import FallbackRunner
from go_engine.model_io.conversion import to_network
from go_engine.network.blocks import ConvNorm
from go_engine.network.calibration import generate_random_planes
from go_engine.network.dual_network import InferenceNetwork
from tests.support.programs import NEEDS_GPU, parametrize_with_cuda

DEVICES = parametrize_with_cuda("cpu")
CUDA_ONLY = [pytest.param("cuda", marks=NEEDS_GPU)]


def create_runner(model, device):
    [runner] = load_backend(model, device).create_runners(1, 8)
    return runner


def scale_stem(model, factor):
    name = "trunk.0.norm.weight"
    return dataclasses.replace(model, weights={**model.weights, name: model.weights[name] * factor})


def assert_matches_float32(runner, model):
    planes = generate_random_planes(model.spec, 6, seed=1)
    with torch.no_grad():
        expected = to_network(model)(torch.tensor(planes).float()).policy.numpy()
    policy = runner(planes).policy
    assert policy.flags.c_contiguous
    assert np.linalg.norm(policy - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("device", DEVICES)
def test_wrong_output_falls_back(small_model, device, monkeypatch, caplog):
    monkeypatch.setattr(
        ConvNorm, "fold_batch_norm", lambda self: setattr(self, "norm", torch.nn.Identity())
    )
    runner = create_runner(small_model, device)
    assert runner.uses_fallback
    assert "falling back to float32 torch" in caplog.text
    assert_matches_float32(runner, small_model)


@pytest.mark.parametrize("device", DEVICES)
def test_kernel_error_falls_back(small_model, device, monkeypatch, caplog):
    def raise_kernel_error(self, planes):
        raise RuntimeError("CUDNN_STATUS_NOT_SUPPORTED")

    monkeypatch.setattr(InferenceNetwork, "forward", raise_kernel_error)
    assert_matches_float32(create_runner(small_model, device), small_model)
    assert "CUDNN_STATUS_NOT_SUPPORTED" in caplog.text


@pytest.mark.parametrize("device", CUDA_ONLY)
def test_failed_capture_falls_back_and_leaves_cuda_usable(small_model, device, monkeypatch):
    forward = InferenceNetwork.forward

    def forward_with_synchronization(self, planes):
        planes.sum().item()  # invalidates a capture
        return forward(self, planes)

    with monkeypatch.context() as patch:
        patch.setattr(InferenceNetwork, "forward", forward_with_synchronization)
        failed_runner = create_runner(small_model, device)
    assert failed_runner.uses_fallback
    assert_matches_float32(failed_runner, small_model)

    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    torch.empty(2**30, dtype=torch.uint8, device=device)
    reserved_bytes = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved_bytes - 2**30

    next_runner = create_runner(small_model, device)
    assert_matches_float32(next_runner, small_model)
    assert not next_runner.uses_fallback


@pytest.mark.parametrize("device", CUDA_ONLY)
def test_weights_that_overflow_float16_fall_back(small_model, device):
    backend = load_backend(small_model, device)
    [runner] = backend.create_runners(1, 8)
    overflowing_model = scale_stem(small_model, 1e6)
    backend.load_weights(overflowing_model)
    assert runner.uses_fallback
    assert_matches_float32(runner, overflowing_model)


@pytest.mark.parametrize("device", DEVICES)
def test_nan_weights_reach_the_caller_until_the_next_swap(small_model, device, caplog):
    backend = load_backend(small_model, device)
    [runner] = backend.create_runners(1, 8)
    planes = generate_random_planes(small_model.spec, 8, seed=1)

    backend.load_weights(scale_stem(small_model, np.nan))
    assert runner.uses_fallback
    assert "the policy output is not finite" in caplog.text
    assert np.isnan(runner(planes).value).all()
    assert np.isnan(backend(planes).value).all()

    backend.load_weights(small_model)
    assert_matches_float32(runner, small_model)
    assert not runner.uses_fallback


def test_overflow_after_verification_falls_back_with_one_warning(caplog):
    def run_reference(planes):
        return Prediction.from_outputs(planes, planes[:, 0])

    def run_optimized(planes):
        return run_reference(np.where(planes > 65504, np.inf, planes))

    runner = FallbackRunner(lambda: run_optimized, run_reference, np.ones((4, 2)))
    assert not runner.uses_fallback
    for _ in range(2):
        assert runner(np.full((1, 2), 1e6)).value == [1e6]
    assert len(caplog.records) == 1
