"""GPU detection, with torch's view of the devices mocked."""

import sys

import pytest
import torch

from go_engine.common.errors import KosumiError
from go_engine.inference import devices
from go_engine.inference.devices import count_usable_gpus, get_default_device
from go_engine.inference.factory import load_backend, resolve_backend


@pytest.fixture
def mock_gpus(monkeypatch):
    """Return a function that installs one mock GPU per argument, which says whether it works."""

    def install(*is_working):
        def create_ones(size, device):
            if not is_working[device.index]:
                raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")
            return torch.zeros(size)

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(devices.ctypes.util, "find_library", lambda name: "libcuda.so.1")
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(is_working))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(is_working))
        monkeypatch.setattr(torch, "ones", create_ones)

    clear_detection_caches()
    yield install
    clear_detection_caches()


def clear_detection_caches():
    devices._diagnose_cuda.cache_clear()
    devices._diagnose_gpu.cache_clear()


@pytest.mark.parametrize(
    ("is_working", "expected_count", "expected_device"),
    [
        ((), 0, "cpu"),
        ((True, True), 2, "cuda"),
        ((True, False), 1, "cuda"),
        ((False, True), 1, "cpu"),
    ],
)
def test_only_gpus_that_run_a_kernel_are_usable(
    mock_gpus, is_working, expected_count, expected_device
):
    mock_gpus(*is_working)
    assert count_usable_gpus() == expected_count
    assert get_default_device() == expected_device


def test_rocm_build_has_no_usable_gpus(mock_gpus, monkeypatch, caplog):
    mock_gpus(True)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert count_usable_gpus() == 0
    assert "without NVIDIA CUDA support" in caplog.text


def test_missing_driver_logs_no_warning(mock_gpus, monkeypatch, caplog):
    mock_gpus(True)
    monkeypatch.setattr(devices.ctypes.util, "find_library", lambda name: None)
    assert count_usable_gpus() == 0
    assert not caplog.records


def test_gpu_without_torch_is_skipped_by_auto_and_rejected_by_cuda(
    mock_gpus, monkeypatch, small_model
):
    mock_gpus(True)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert resolve_backend("auto") == "int8"
    with pytest.raises(KosumiError, match=r"torch is not installed; run `pip install \.`"):
        load_backend(small_model, "cuda")


def test_unusable_gpu_is_skipped_by_auto_and_rejected_by_cuda(mock_gpus, small_model, caplog):
    mock_gpus(False)
    assert resolve_backend("auto") == "int8"
    assert "cuda:0: CUDA error: no kernel image" in caplog.text
    with pytest.raises(KosumiError, match=r"backend 'cuda' needs .* no kernel image is available$"):
        load_backend(small_model, "cuda")
