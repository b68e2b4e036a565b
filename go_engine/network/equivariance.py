"""Weight tying that makes a network equivariant: its outputs rotate and reflect with the board.

A tactic that is learned in one orientation then holds in all eight. The weights stay ordinary
tensors, so inference and model files are unaffected.

In each group of eight channels, four are scalars, which a symmetry leaves in place. The other four
each look in one direction, and a symmetry permutes them as it does the directions.
"""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

_GROUP_SIZE = 8
# Directions are indices into a flattened 3x3 kernel. Successive groups cycle through these rows.
_SIDES = (1, 3, 5, 7)
_CORNERS = (0, 2, 6, 8)
_GROUP_DIRECTIONS = (_SIDES, _SIDES, _SIDES, _CORNERS)
# Averaging over these reflections, in this order, averages over all eight symmetries.
_REFLECTIONS: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda kernel: kernel.flip(-1),
    lambda kernel: kernel.flip(-2),
    lambda kernel: kernel.mT,
)


class WeightTying:
    """Averages the entries of a network's tensors that equivariance requires to be equal."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        """`parameters` are those of a network with residual or plain blocks and pooled heads."""
        stem = parameters["trunk.0.conv.weight"]
        self._sizes = [parameter.numel() for parameter in parameters.values()]
        indices = torch.arange(sum(self._sizes), dtype=torch.int32, device=stem.device)
        self._permutations = [
            torch.cat(
                [
                    _reflect_parameter(name, part.view(parameter.shape), len(stem), reflect)
                    for (name, parameter), part in zip(
                        parameters.items(), indices.split(self._sizes), strict=True
                    )
                ]
            )
            for reflect in _REFLECTIONS
        ]

    @torch.no_grad()
    def project(self, tensors: Sequence[Tensor]) -> None:
        """Average `tensors` in place. They are the parameters, or their gradients, in order."""
        values = torch.cat([tensor.flatten() for tensor in tensors])
        for permutation in self._permutations:
            values = (values + values.index_select(0, permutation)) / 2
        parts = zip(values.split(self._sizes), tensors, strict=True)
        torch._foreach_copy_(list(tensors), [part.view(tensor.shape) for part, tensor in parts])


@torch.no_grad()
def tie_initial_weights(parameters: Mapping[str, Tensor]) -> None:
    """Make random `parameters` equivariant, and keep the norm of each."""
    tensors = list(parameters.values())
    norms = [tensor.norm() for tensor in tensors]
    WeightTying(parameters).project(tensors)
    for tensor, norm in zip(tensors, norms, strict=True):
        tensor *= norm / tensor.norm()


def _reflect_parameter(
    name: str, parameter: Tensor, channel_count: int, reflect: Callable[[Tensor], Tensor]
) -> Tensor:
    """Return the flattened `parameter` of the network that computes the reflected function."""
    if parameter.ndim == 4:
        parameter = reflect(parameter)
    for axis in _get_channel_axes(name, parameter.ndim):
        order = _reflect_channels(channel_count, parameter.shape[axis], reflect)
        parameter = parameter.index_select(axis, torch.tensor(order, device=parameter.device))
    return parameter.flatten()


def _get_channel_axes(name: str, axis_count: int) -> tuple[int, ...]:
    """Return the axes of the parameter `name` that start with the trunk's channels."""
    if "trunk." in name:
        return (0,) if axis_count == 1 or "trunk.0." in name else (0, 1)
    return (1,) if name.endswith(("policy_and_ownership.weight", "value_and_pass.0.weight")) else ()


def _reflect_channels(
    channel_count: int, axis_length: int, reflect: Callable[[Tensor], Tensor]
) -> list[int]:
    """Return the permutation of an axis. Entries after the last complete group stay in place."""
    images = reflect(torch.arange(9, device="cpu").view(3, 3)).flatten().tolist()
    order = list(range(axis_length))
    for group in range(channel_count // _GROUP_SIZE):
        directions = _GROUP_DIRECTIONS[group % len(_GROUP_DIRECTIONS)]
        start = (group + 1) * _GROUP_SIZE - len(directions)
        for offset, direction in enumerate(directions):
            order[start + offset] = start + directions.index(images[direction])
    return order
