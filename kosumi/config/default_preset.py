"""The choice of a preset by hardware, for a new run without `--preset` or `--config`."""

import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

from kosumi.config.loading import DEFAULT_PRESET, read_preset
from kosumi.config.schema import Config, FlatSettings

GPU_PRESET = "fast9-gpu"
_GPU_PROBE = (
    "from go_engine.inference.devices import get_default_device; print(get_default_device())"
)


class PresetChoice(NamedTuple):
    name: str
    reason: str

    def __str__(self) -> str:
        return f"Using preset {self.name}, because {self.reason}. --preset selects another."


def has_local_gpu() -> bool:
    """Probe in a child process, because a CUDA context holds GPU memory until its process exits."""
    probe = subprocess.run([sys.executable, "-P", "-c", _GPU_PROBE], capture_output=True)
    return probe.stdout.split()[-1:] == [b"cuda"]


def choose_preset(
    overrides: FlatSettings,
    has_gpu: Callable[[], bool] = has_local_gpu,
    location: str = "this machine",
) -> PresetChoice:
    """Choose the GPU preset if both training and self-play will run on a GPU.

    `has_gpu` probes `location`, and is called only if `overrides` do not decide.
    """
    config = Config().with_overrides(read_preset(DEFAULT_PRESET) | overrides)
    farm, backend = config.farm, config.selfplay.backend
    if farm.learner_device == "cpu":
        return PresetChoice(DEFAULT_PRESET, "farm.learner_device is cpu")
    if backend not in ("auto", "cuda"):
        return PresetChoice(DEFAULT_PRESET, f"selfplay.backend is {backend}")
    # With either setting, the GPU nodes may join after the run has started.
    if farm.learner_device == "cuda":
        return PresetChoice(GPU_PRESET, "farm.learner_device is cuda")
    if farm.request_gpus:
        return PresetChoice(GPU_PRESET, f"farm.request_gpus is {farm.request_gpus}")
    if has_gpu():
        return PresetChoice(GPU_PRESET, f"{location} has a usable GPU")
    return PresetChoice(DEFAULT_PRESET, f"{location} has no usable GPU")
