"""Converts between torch networks and Leela Zero's weights.

The network is AlphaGo Zero's, with these differences from Kosumi:

- Board rows are numbered from the bottom.
- The eight planes of the player to move precede the opponent's, instead of alternating with them.
- An extra plane marks White to move.
- Batch norm has no scale, and the bias is added before the normalization.
- In version 2, made for ELF OpenGo's networks, the value is for Black, not the player to move.
"""

import io
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from go_engine.common.arrays import Array
from go_engine.common.errors import KosumiError
from go_engine.common.formats import convert_parse_errors
from go_engine.model_io.leela_zero_file import FIRST_TENSOR_LINE, WeightFile, create_architecture
from go_engine.network.architecture import Architecture
from go_engine.network.blocks import ConvNorm
from go_engine.network.dual_network import DualNetwork, InferenceNetwork
from go_engine.network.features import BLACK_TO_MOVE, LEELA_PLANE_COUNT, WHITE_TO_MOVE
from go_engine.network.spec import ModelSpec

_VALUE_HIDDEN_SIZE = 256
_BATCH_NORM_EPSILON = 1e-5  # the same in Leela Zero and torch

# Kosumi's index of each of Leela Zero's input planes.
_PLANE_ORDER = [
    *range(0, BLACK_TO_MOVE, 2),
    *range(1, BLACK_TO_MOVE, 2),
    BLACK_TO_MOVE,
    WHITE_TO_MOVE,
]

type _Layer = ConvNorm | nn.Linear


def write_weights(network: DualNetwork, spec: ModelSpec) -> bytes:
    """Return the uncompressed weight file for `network`.

    Raises:
        KosumiError: if the format cannot represent the architecture in `spec`.
    """
    _check_exportable(spec.network)
    buffer = io.BytesIO()
    buffer.write(b"2\n" if spec.network.value_for_black else b"1\n")
    for tensor in _export_tensors(network, spec.size):
        np.savetxt(buffer, tensor.reshape(1, -1).numpy(), "%.9g")
    return buffer.getvalue()


def _check_exportable(architecture: Architecture) -> None:
    supported = create_architecture(
        architecture.blocks,
        architecture.channels,
        architecture.head_units,
        architecture.value_for_black,
    )
    if architecture.planes == "history":  # the missing plane is exported with zero weights
        supported = supported.model_copy(update={"planes": "history"})
    unsupported = [
        f"{name}={value}" for name, value in architecture if value != getattr(supported, name)
    ]
    if unsupported:
        raise KosumiError(
            "Leela Zero's format supports only AlphaGo Zero's architecture, "
            f"not {', '.join(unsupported)}: distill the model into a student with --preset agz20"
        )
    if architecture.head_units > _VALUE_HIDDEN_SIZE:
        raise KosumiError(
            f"head_units is {architecture.head_units}, "
            f"but Leela Zero's value head has at most {_VALUE_HIDDEN_SIZE} units"
        )


def _list_layers(network: DualNetwork) -> list[_Layer]:
    """Return the layers in file order: the trunk, the policy head, then the value head."""
    return [module for module in network.modules() if isinstance(module, ConvNorm | nn.Linear)]


def _list_linear_layers(network: DualNetwork) -> list[nn.Linear]:
    """Return the policy head's output layer, then the value head's hidden and output layers."""
    return [module for module in network.modules() if isinstance(module, nn.Linear)]


def _get_stem_weight(network: DualNetwork) -> Tensor:
    return network.get_parameter("trunk.0.conv.weight")


def _flip_vertically(network: DualNetwork, board_size: int) -> None:
    """Permute the weights of `network`, in place, to reverse its order of board rows."""
    area = board_size**2
    point_order = torch.arange(area).view(board_size, board_size).flip(0).flatten()
    move_order = torch.cat([point_order, torch.tensor([area])])
    policy_input_order = torch.cat([point_order, point_order + area])  # two channels
    for layer in _list_layers(network):
        if isinstance(layer, ConvNorm):
            layer.conv.weight.data = layer.conv.weight.data.flip(2)
    policy_output, value_hidden, _ = _list_linear_layers(network)
    policy_output.weight.data = policy_output.weight.data[move_order][:, policy_input_order]
    policy_output.bias.data = policy_output.bias.data[move_order]
    value_hidden.weight.data = value_hidden.weight.data[:, point_order]


def _export_tensors(network: DualNetwork, board_size: int) -> Iterator[Tensor]:
    """Yield the tensors of the weight file in order, without modifying `network`."""
    folded = InferenceNetwork(network).network
    stem_weight = _get_stem_weight(folded)
    stem_weight.data = _pad_with_zeros(stem_weight, 1, LEELA_PLANE_COUNT)[:, _PLANE_ORDER]
    _, value_hidden, value_output = _list_linear_layers(folded)
    value_hidden.weight.data = _pad_with_zeros(value_hidden.weight, 0, _VALUE_HIDDEN_SIZE)
    value_hidden.bias.data = _pad_with_zeros(value_hidden.bias, 0, _VALUE_HIDDEN_SIZE)
    value_output.weight.data = _pad_with_zeros(value_output.weight, 1, _VALUE_HIDDEN_SIZE)
    _flip_vertically(folded, board_size)
    for layer in _list_layers(folded):
        if isinstance(layer, nn.Linear):
            yield from (layer.weight, layer.bias)
        else:
            # Batch norm is already folded, so write statistics that make it the identity.
            bias = cast(Tensor, layer.conv.bias)
            mean = torch.zeros_like(bias)
            variance = torch.full_like(bias, 1 - _BATCH_NORM_EPSILON)
            yield from (layer.conv.weight, bias, mean, variance)


def _pad_with_zeros(tensor: Tensor, axis: int, length: int) -> Tensor:
    padding_shape = list(tensor.shape)
    padding_shape[axis] = length - tensor.shape[axis]
    return torch.cat([tensor, tensor.new_zeros(padding_shape)], axis)


def build_network(weight_file: WeightFile) -> DualNetwork:
    """Return the network in `weight_file`, or raise CorruptFileError if a tensor does not fit."""
    with convert_parse_errors(f"{weight_file.path} is not a valid Leela Zero network"):
        return _load_tensors(weight_file.tensors, weight_file.spec)


@torch.no_grad()
def _load_tensors(tensors: Sequence[Array], spec: ModelSpec) -> DualNetwork:
    network = DualNetwork(spec.network, spec.size)
    numbered_tensors = enumerate(tensors, FIRST_TENSOR_LINE)

    def read_into(destination: Tensor | None) -> Tensor:
        assert destination is not None
        line_number, values = next(numbered_tensors)
        if len(values) != destination.numel():
            raise ValueError(
                f"line {line_number} has {len(values)} numbers, not {destination.numel()}"
            )
        return destination.copy_(torch.from_numpy(values).view(destination.shape))

    for layer in _list_layers(network):
        if isinstance(layer, nn.Linear):
            read_into(layer.weight)
            read_into(layer.bias)
            continue
        norm = cast(nn.BatchNorm2d, layer.norm)
        read_into(layer.conv.weight)
        read_into(norm.bias)
        read_into(norm.running_mean)
        variance = read_into(norm.running_var)
        if variance.min() < 0:
            raise ValueError(f"a batch norm variance is negative: {variance.min():g}")
        # Leela Zero adds the bias before dividing by the standard deviation, and torch after.
        norm.bias.div_((variance + _BATCH_NORM_EPSILON).sqrt())
        norm.weight.fill_(1)
    stem_weight = _get_stem_weight(network)
    stem_weight[:, _PLANE_ORDER] = stem_weight.clone()
    _flip_vertically(network, spec.size)
    return network.eval()
