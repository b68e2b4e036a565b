"""The policy and value network, and its preparation for inference."""

import copy
import pkgutil

import torch
from torch import Tensor, nn

from go_engine.network.architecture import Architecture
from go_engine.network.blocks import ConvNorm
from go_engine.network.equivariance import tie_initial_weights
from go_engine.network.features import BLACK_TO_MOVE
from go_engine.network.heads import DenseHeads, NetworkOutputs, PooledHeads, ScoreHeads

STEM_LAYER_COUNT = 2
"""A trunk starts with a convolution and its ReLU. The remaining layers are blocks."""


class DualNetwork(nn.Module):
    """A trunk followed by heads for the policy, the value and optionally the ownership.

    The names of the submodules are the keys of stored weights, and `/trunk/` selects the ONNX
    nodes to quantize, so they must not change.
    """

    plane_scale: Tensor  # [planes, 1, 1]

    def __init__(self, architecture: Architecture, board_size: int) -> None:
        super().__init__()
        plane_scale = torch.tensor(architecture.plane_scales)[:, None, None]
        self.register_buffer("plane_scale", plane_scale, persistent=False)
        self._value_for_black = architecture.value_for_black
        self.trunk = _build_trunk(architecture)
        self.heads = _build_heads(architecture, board_size)
        if architecture.has_tied_weights:
            tie_initial_weights(dict(self.named_parameters()))
        self.value_network: DualNetwork | None = None
        if architecture.separate_value:
            value_architecture = architecture.model_copy(update={"separate_value": False})
            self.value_network = DualNetwork(value_architecture, board_size)

    def forward(self, planes: Tensor) -> NetworkOutputs:
        """Evaluate `planes`, [batch, planes, size, size], which must have the weights' dtype."""
        outputs: NetworkOutputs = self.heads(self.trunk(planes * self.plane_scale), planes)
        if self.value_network is not None:
            return self.value_network(planes)._replace(policy=outputs.policy)
        if self._value_for_black:
            sign = 2 * planes[:, BLACK_TO_MOVE, 0, 0] - 1
            return outputs._replace(value=outputs.value * sign)
        return outputs

    def get_subnetworks(self) -> list["DualNetwork"]:
        """Return each network that has a trunk: this one, and any separate value network."""
        return [self] if self.value_network is None else [self, self.value_network]


def _build_trunk(architecture: Architecture) -> nn.Sequential:
    block_class = pkgutil.resolve_name(architecture.block_type.class_path)
    interval = architecture.pooling_every
    return nn.Sequential(
        ConvNorm(architecture.plane_count, architecture.channels, 3),
        nn.ReLU(inplace=True),
        *(
            block_class(architecture.channels, pooling=interval > 0 and number % interval == 0)
            for number in range(1, architecture.blocks + 1)
        ),
    )


def _build_heads(
    architecture: Architecture, board_size: int
) -> PooledHeads | ScoreHeads | DenseHeads:
    if architecture.heads == "score":
        return ScoreHeads(architecture.channels, architecture.head_units)
    if architecture.heads == "pooled":
        return PooledHeads(architecture.channels, architecture.head_units)
    return DenseHeads(architecture.channels, architecture.head_units, board_size**2)


class InferenceNetwork(nn.Module):
    """A frozen copy of a network, with batch norm folded into the convolutions."""

    def __init__(self, network: DualNetwork) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        self.eval()
        for module in list(self.modules()):
            if isinstance(module, ConvNorm):
                module.fold_batch_norm()
        self.requires_grad_(False)

    def forward(self, planes: Tensor) -> tuple[Tensor, ...]:
        """Return the fields of a `Prediction` that the network has."""
        return self.network(planes).apply_activations()


def to_network_input(
    planes: Tensor, device: torch.device, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Return int8 `planes` as a channels-last tensor of `dtype` on `device`."""
    # Convert after the transfer, so that only one byte per element is copied.
    return planes.to(device).to(dtype, memory_format=torch.channels_last)


def move_to_device(
    module: nn.Module, device: torch.device, dtype: torch.dtype = torch.float32
) -> None:
    """Move `module` to `device` and `dtype`, in place.

    Convolution weights become channels-last, which is faster on both CPUs and GPUs.
    """
    module.to(device, dtype)
    for parameter in module.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
