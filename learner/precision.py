"""Mixed precision and activation checkpointing for the trunk."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from go_engine.network.dual_network import STEM_LAYER_COUNT, DualNetwork
from learner.arm.conv_norm import has_bf16_support, replace_layers
from learner.settings import Precision


def resolve_precision(precision: Precision, device: torch.device) -> torch.dtype:
    """Return the trunk's dtype. `auto` selects the fastest that `device` supports natively."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bf16 else torch.float16
    return torch.bfloat16 if has_bf16_support(device) else torch.float32


def prepare_trunks(
    network: DualNetwork, device: torch.device, dtype: torch.dtype, recompute: bool
) -> None:
    """Modify the trunks in place to compute in `dtype`, and to checkpoint blocks if `recompute`.

    The state dict is unchanged. The weights, the heads and the loss stay in float32.
    """
    for subnetwork in network.get_subnetworks():
        uses_autocast = dtype != torch.float32
        if dtype == torch.bfloat16 and has_bf16_support(device):
            replace_layers(subnetwork.trunk)
            uses_autocast = False  # the Arm layers convert their own inputs
        subnetwork.trunk = _TrainingTrunk(
            subnetwork.trunk, dtype if uses_autocast else None, recompute
        )


class _TrainingTrunk(nn.Sequential):
    def __init__(
        self, layers: nn.Sequential, autocast_dtype: torch.dtype | None, recompute: bool
    ) -> None:
        super().__init__(*layers)
        self._autocast_dtype = autocast_dtype
        self._recompute = recompute

    def forward(self, input: Tensor) -> Tensor:
        x = input
        dtype = self._autocast_dtype
        with torch.autocast(x.device.type, dtype, enabled=dtype is not None):
            for index, layer in enumerate(self):
                if self._recompute and index >= STEM_LAYER_COUNT:
                    x = _run_checkpointed(layer, x)
                else:
                    x = layer(x)
        return x.float()


def _run_checkpointed(block: nn.Module, x: Tensor) -> Tensor:
    return checkpoint(
        block,
        x,
        use_reentrant=False,
        preserve_rng_state=False,
        context_fn=lambda: (contextlib.nullcontext(), use_temporary_buffers(block)),
    )


@contextlib.contextmanager
def use_temporary_buffers(module: nn.Module) -> Iterator[None]:
    """Swap in copies of the buffers, so that a forward pass does not update batch norm."""
    originals = [
        (layer, name, buffer)
        for layer in module.modules()
        for name, buffer in layer.named_buffers(recurse=False)
    ]
    for layer, name, buffer in originals:
        setattr(layer, name, buffer.clone())
    try:
        yield
    finally:
        for layer, name, buffer in originals:
            setattr(layer, name, buffer)
