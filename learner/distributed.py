"""Data-parallel training, with NCCL between GPUs and Gloo between CPUs."""

import os
import socket
from datetime import timedelta

import psutil
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

_TIMEOUT = timedelta(minutes=10)


class RendezvousStore:
    """The TCP store through which the ranks connect. It serves until this object is deleted."""

    def __init__(self, address: str) -> None:
        # Without a bound socket, the store would listen on every interface.
        listener = socket.create_server((address, 0))
        self.port: int = listener.getsockname()[1]
        self._store = distributed.TCPStore(
            address,
            self.port,
            is_master=True,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
        )


def join_process_group(
    network: nn.Module, rank: int, world_size: int, address: str, port: int
) -> DistributedDataParallel:
    """Wait for all ranks, and return `network` wrapped so that they average its gradients.

    `address` and `port` are those of rank 0's `RendezvousStore`.
    """
    # By default torch resolves the host name, which often gives an unreachable interface.
    interface = _find_outgoing_interface(address, port)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    distributed.init_process_group(
        "nccl" if next(network.parameters()).is_cuda else "gloo",
        store=distributed.TCPStore(address, port, timeout=_TIMEOUT),
        rank=rank,
        world_size=world_size,
        timeout=_TIMEOUT,
    )
    return DistributedDataParallel(network)


def _find_outgoing_interface(address: str, port: int) -> str:
    """Return the name of the network interface that routes to `address`."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((address, port))  # selects a route, and sends nothing
        local_address = probe.getsockname()[0]
    return next(
        name
        for name, entries in psutil.net_if_addrs().items()
        if any(entry.address == local_address for entry in entries)
    )
