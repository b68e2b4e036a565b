"""Pruning of whole channels, which speeds up inference, or of individual weights."""

from typing import cast

import torch
from torch import Tensor, nn

from go_engine.common.errors import KosumiError
from go_engine.network.blocks import ConvNorm, PlainBlock
from go_engine.network.dual_network import STEM_LAYER_COUNT, DualNetwork
from go_engine.network.heads import DenseHeads, PooledHeads, ScoreHeads
from go_engine.network.spec import ModelSpec


@torch.no_grad()
def remove_channels(
    network: DualNetwork, spec: ModelSpec, channels: int
) -> tuple[DualNetwork, ModelSpec]:
    """Return a dense network with the `channels` most important channels, and its spec.

    This modifies `network`, which must not be used afterwards.
    """
    if not spec.network.block_type.is_convolution_pair:
        raise KosumiError(
            f"channel pruning needs residual or plain blocks, but model.network.block is "
            f"{spec.network.block!r}: use kosumi distill"
        )
    if channels > spec.network.channels:
        raise KosumiError(
            f"channels is {channels}, but the model has only {spec.network.channels} channels"
        )
    for subnetwork in network.get_subnetworks():
        _prune_subnetwork(subnetwork, channels)
    # The remaining channels no longer form the groups that weight tying needs.
    architecture = spec.network.model_copy(update={"channels": channels, "equivariant": False})
    spec = spec.model_copy(update={"network": architecture})
    pruned = DualNetwork(spec.network, spec.size)
    pruned.load_state_dict(network.state_dict())
    return pruned.eval(), spec


@torch.no_grad()
def zero_small_weights(network: DualNetwork, sparsity: float) -> None:
    """Set the fraction `sparsity` of each block weight tensor to 0, smallest magnitudes first."""
    for weight in get_block_weights(network):
        order = weight.abs().flatten().argsort()
        is_small = torch.zeros(weight.numel(), dtype=torch.bool)
        is_small[order[: round(sparsity * weight.numel())]] = True
        weight.masked_fill_(is_small.view(weight.shape), 0)


def get_block_weights(network: DualNetwork) -> list[nn.Parameter]:
    """Return the matrices and convolution weights of the blocks, without the stem or heads."""
    blocks = [
        block
        for subnetwork in network.get_subnetworks()
        for block in list(subnetwork.trunk)[STEM_LAYER_COUNT:]
    ]
    return [weight for block in blocks for weight in block.parameters() if weight.ndim > 1]


def _prune_subnetwork(network: DualNetwork, channels: int) -> None:
    stem = cast(ConvNorm, network.trunk[0])
    blocks = [block for block in network.trunk if isinstance(block, PlainBlock)]
    importance = _compute_trunk_importance(stem, blocks)
    # Skip connections tie channels together, so every block must keep the same trunk channels.
    trunk_indices = _select_top_indices(importance, channels)
    _slice_channels(stem, trunk_indices, None)
    for block in blocks:
        hidden_importance = _get_output_scale(block.first) * _compute_input_norm(block.second)
        hidden_indices = _select_top_indices(hidden_importance, channels)
        _slice_channels(block.first, hidden_indices, trunk_indices)
        _slice_channels(block.second, trunk_indices, hidden_indices)
        if block.board_bias is not None:
            _slice_channels(block.board_bias, hidden_indices, trunk_indices)
    _prune_head_inputs(network.heads, trunk_indices, len(importance))


def _prune_head_inputs(
    heads: PooledHeads | ScoreHeads | DenseHeads, indices: Tensor, old_channels: int
) -> None:
    if not isinstance(heads, DenseHeads):
        hidden_layer = cast(nn.Linear, heads.value_and_pass[0])
        scalar_input_indices = torch.arange(old_channels, hidden_layer.in_features)
        _slice_channels(heads.policy_and_ownership, None, indices)
        _slice_channels(hidden_layer, None, torch.cat([indices, scalar_input_indices]))
    else:
        _slice_channels(heads.policy[0], None, indices)
        _slice_channels(heads.value[0], None, indices)


def _compute_trunk_importance(stem: ConvNorm, blocks: list[PlainBlock]) -> Tensor:
    """Return [channels]: activation scale times outgoing weight norm, summed over the blocks."""
    variance = _get_output_scale(stem).square()
    importance = torch.zeros(())
    for block in blocks:
        importance = importance + variance.sqrt() * _compute_input_norm(block.first)
        variance = variance + _get_output_scale(block.second).square()
    return importance


def _select_top_indices(importance: Tensor, count: int) -> Tensor:
    return importance.topk(count).indices.sort().values


def _get_output_scale(layer: ConvNorm) -> Tensor:
    return cast(nn.BatchNorm2d, layer.norm).weight.abs()


def _compute_input_norm(layer: ConvNorm) -> Tensor:
    """Return [in_channels]: the L2 norm of each input channel's weights, with batch norm folded."""
    norm = cast(nn.BatchNorm2d, layer.norm)
    assert norm.running_var is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return (layer.conv.weight * scale[:, None, None, None]).square().sum((0, 2, 3)).sqrt()


def _slice_channels(
    layer: nn.Module, output_indices: Tensor | None, input_indices: Tensor | None
) -> None:
    """Keep only the given channels in each of the layer's tensors. None keeps all of them."""
    for tensor in [*layer.parameters(), *layer.buffers()]:
        for axis, indices in enumerate((output_indices, input_indices)[: tensor.ndim]):
            if indices is not None:
                tensor.data = tensor.data.index_select(axis, indices)
