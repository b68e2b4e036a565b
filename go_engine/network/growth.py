"""Function-preserving growth: embeds a network's weights in a deeper or wider network.

An old output gives weight 0 to every new input, and a new block starts as the identity. The
outputs are therefore unchanged, whichever statistics batch norm uses. New outputs keep their random
weights, so that they differ from each other and the zero weights have a gradient at once.
"""

import contextlib
import functools
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from go_engine.network.block_types import BlockType
from go_engine.network.dual_network import DualNetwork

type StateDict = Mapping[str, Tensor]

# Not 0, because ONNX export merges equal tensors, whose convolutions are then not quantized.
_RESIDUAL_SCALE = 1e-7


@torch.no_grad()
def embed_weights(
    weights: StateDict, network: DualNetwork, block_type: BlockType, planes: Tensor
) -> None:
    """Make the newly initialized `network` compute the same function as the smaller `weights`.

    `check_growth` must accept the two architectures. The new channels and units are normalized on
    `planes`, [batch, planes, size, size]. This leaves `network` in evaluation mode.
    """
    is_new_output = {}
    for name, tensor in network.state_dict().items():
        if name in weights:
            is_old = locate_old_entries(weights, name, tensor)
            _embed_tensor(weights[name], tensor, is_old, match_scale=name.endswith(".weight"))
        else:
            is_old = torch.zeros_like(tensor, dtype=torch.bool)
        if name.endswith(".bias"):
            is_new_output[network.get_submodule(name.removesuffix(".bias"))] = ~is_old
    _initialize_new_blocks(network, block_type, weights)
    _normalize_new_outputs(network, is_new_output, planes)


def locate_old_entries(weights: StateDict, name: str, grown: Tensor) -> Tensor:
    """Return a mask of the entries of `grown` that hold `weights[name]`, in the same order."""
    old_shape = weights[name].shape
    channel_count = len(weights["trunk.0.conv.weight"])
    is_old = torch.ones((), dtype=torch.bool)
    for axis, (old_size, size) in enumerate(zip(old_shape, grown.shape, strict=True)):
        if axis == 1 and name.endswith(".mix.conv.weight"):  # reads concatenated branches
            branch_sizes = ((channel_count // n, len(grown) // n) for n in (2, 1, 2))
            on_axis = torch.cat([torch.arange(new) < old for old, new in branch_sizes])
        else:
            # New entries go after the old channels, because the heads append global features to
            # the channels. Hidden units have no order, so that index suits them too.
            start = min(old_size, channel_count)
            on_axis = torch.ones(size, dtype=torch.bool)
            on_axis[start : start + size - old_size] = False
        is_old = is_old[..., None] & on_axis
    return is_old


def _embed_tensor(old: Tensor, grown: Tensor, is_old: Tensor, *, match_scale: bool) -> None:
    if match_scale:  # gives new outputs the activation range and relative step size of old ones
        grown *= (old.square().mean() / grown.square().mean()).sqrt()
    if grown.ndim > 1:
        grown[is_old.flatten(1).any(1)] = 0
    grown[is_old] = old.flatten()


def _initialize_new_blocks(network: DualNetwork, block_type: BlockType, weights: StateDict) -> None:
    """Make each block that is not in `weights` the identity."""
    for name, parameter in network.named_parameters():
        if name not in weights:
            name_in_block = name.partition("trunk.")[2].partition(".")[2]
            if name_in_block.startswith(block_type.residual_parameters):
                parameter.mul_(_RESIDUAL_SCALE)


def _normalize_new_outputs(
    network: DualNetwork, is_new_output: Mapping[nn.Module, Tensor], planes: Tensor
) -> None:
    """Set the new running statistics and biases in one forward pass, each before it is used."""
    with contextlib.ExitStack() as hooks:
        for layer, is_new in is_new_output.items():
            if isinstance(layer, nn.BatchNorm2d):
                set_statistics = functools.partial(_set_running_statistics, is_new)
                hooks.enter_context(layer.register_forward_pre_hook(set_statistics))
            elif isinstance(layer, nn.Linear | nn.Conv2d):
                centre = functools.partial(_centre_outputs, is_new)
                hooks.enter_context(layer.register_forward_hook(centre))
        network.eval()(planes)


def _set_running_statistics(is_new: Tensor, norm: nn.Module, inputs: tuple[Tensor]) -> None:
    variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
    norm.get_buffer("running_mean")[is_new] = mean[is_new]
    norm.get_buffer("running_var")[is_new] = variance[is_new]


def _centre_outputs(is_new: Tensor, layer: nn.Module, _inputs: object, output: Tensor) -> None:
    """Give new outputs a mean of 0. Their inputs are positive, so half would be dead ReLUs."""
    channels_last = output if isinstance(layer, nn.Linear) else output.movedim(1, -1)
    mean = channels_last.flatten(0, -2).mean(0) * is_new
    layer.get_parameter("bias").sub_(mean)
    channels_last -= mean
