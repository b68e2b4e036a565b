"""Detection of usable GPUs.

A GPU is usable if it is an NVIDIA device on which the installed torch can run a kernel.
`torch.cuda.is_available()` is not enough: it is also true for ROCm builds, for a card that the
build has no kernels for, and for a card with no free memory.
"""

import ctypes.util
import functools
import importlib.util
import logging
import os

from go_engine.common.errors import KosumiError

logger = logging.getLogger(__name__)


def count_usable_gpus() -> int:
    """Return the number of visible CUDA devices on which torch can run a kernel.

    This creates a CUDA context on every visible device, which lasts until the process exits.
    """
    return sum(_diagnose_gpu(index) is None for index in range(_count_visible_gpus()))


def get_default_device() -> str:
    """Return "cuda" if torch's current CUDA device is usable, and "cpu" otherwise."""
    return "cuda" if _diagnose_current_gpu() is None else "cpu"


def require_usable_gpu() -> None:
    """Raise KosumiError, with the reason, unless torch's current CUDA device is usable."""
    if (problem := _diagnose_current_gpu()) is not None:
        raise KosumiError(f"backend 'cuda' needs a usable NVIDIA GPU: {problem}")


def _diagnose_current_gpu() -> str | None:
    """Return why torch's current CUDA device is unusable, or None if it is usable."""
    if (problem := _diagnose_cuda()) is not None:
        return problem
    import torch

    return _diagnose_gpu(torch.cuda.current_device() if torch.cuda.is_initialized() else 0)


def _count_visible_gpus() -> int:
    if _diagnose_cuda() is not None:
        return 0
    import torch

    return torch.cuda.device_count()


@functools.cache
def _diagnose_cuda() -> str | None:
    """Return why no CUDA device can be used, or None if torch sees at least one."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return "CUDA_VISIBLE_DEVICES is empty"
    # Importing torch takes seconds, so look for the driver first.
    if ctypes.util.find_library("cuda") is None:
        return "the NVIDIA driver (libcuda) is not installed"
    if importlib.util.find_spec("torch") is None:
        return "torch is not installed; run `pip install .` in the Kosumi checkout"
    import torch

    if torch.version.cuda is None or torch.version.hip is not None:
        problem = f"torch {torch.__version__} was built without NVIDIA CUDA support"
    elif not torch.cuda.is_available():
        problem = f"torch {torch.__version__} finds no CUDA device"
    else:
        return None
    logger.warning("an NVIDIA driver is installed, but no GPU is usable: %s", problem)
    return problem


@functools.cache
def _diagnose_gpu(index: int) -> str | None:
    """Return why a kernel fails on CUDA device `index`, or None if it runs."""
    import torch

    try:
        # Launches are asynchronous: reading the result is what raises their errors.
        torch.ones(2, device=torch.device("cuda", index)).sum().item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        reason = str(error).strip().partition("\n")[0]
        problem = f"torch {torch.__version__} cannot run a kernel on cuda:{index}: {reason}"
        logger.warning("%s", problem)
        return problem
    return None
