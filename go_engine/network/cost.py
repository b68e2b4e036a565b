"""Counts a network's parameters and operations without allocating its tensors."""

from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from go_engine.network.dual_network import DualNetwork
from go_engine.network.spec import ModelSpec


class NetworkCost(NamedTuple):
    parameters: int
    operations: int  # FLOPs per position; a multiply-add counts as two


def compute_network_cost(spec: ModelSpec) -> NetworkCost:
    """Return the parameter count and the FLOPs of a forward pass at the board size of `spec`."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = DualNetwork(spec.network, spec.size).eval()
        network(torch.empty(1, spec.network.plane_count, spec.size, spec.size))
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    return NetworkCost(parameter_count, counter.get_total_flops())
