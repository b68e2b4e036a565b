"""Estimates of activation memory, and of the largest batch that the device can hold."""

import psutil
import torch
from torch import Tensor

from go_engine.network.dual_network import DualNetwork, to_network_input
from go_engine.network.spec import ModelSpec
from learner.precision import use_temporary_buffers

_MAX_CPU_BYTES = 2**30  # a larger batch is no faster, and the other roles need memory too
_FREE_MEMORY_FRACTION = 0.4  # leaves memory for the backward pass and the optimizer state


def measure_activation_bytes(network: DualNetwork, spec: ModelSpec) -> int:
    """Return the bytes per sample that `network`, in its current mode, saves for backward."""
    with use_temporary_buffers(network):
        return _measure_saved_bytes(network, spec, 2) - _measure_saved_bytes(network, spec, 1)


def estimate_max_batch_size(bytes_per_sample: int, device: torch.device) -> int:
    """Return how many samples one pass can hold in the free memory of `device`, at least 2."""
    if device.type == "cuda":
        budget_bytes = _FREE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]
    else:
        free_bytes = psutil.virtual_memory().available
        budget_bytes = min(_FREE_MEMORY_FRACTION * free_bytes, _MAX_CPU_BYTES)
    return max(2, int(budget_bytes / bytes_per_sample))


def _measure_saved_bytes(network: DualNetwork, spec: ModelSpec, batch_size: int) -> int:
    storages: dict[int, torch.UntypedStorage] = {}

    def record_storage(tensor: Tensor) -> None:
        storages[tensor.untyped_storage().data_ptr()] = tensor.detach().untyped_storage()

    planes = torch.ones(batch_size, spec.network.plane_count, spec.size, spec.size)
    with torch.autograd.graph.saved_tensors_hooks(record_storage, lambda _: torch.empty(0)):
        network(to_network_input(planes, network.plane_scale.device))
    return sum(storage.nbytes() for storage in storages.values())
