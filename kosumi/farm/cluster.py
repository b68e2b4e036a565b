"""Tracks the cluster's nodes, and keeps the placement plan up to date with them."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from go_engine.common.errors import KosumiError
from go_engine.inference.devices import count_usable_gpus
from kosumi.config.schema import Config
from kosumi.farm.placement import Node, PlacementPlan, plan_placement

POLL_SECONDS = 2

logger = logging.getLogger(__name__)


def list_alive_nodes() -> dict[str, Node]:
    """Return the nodes by id, with the resources that Ray reports for them."""
    return {info["NodeID"]: _parse_node(info) for info in ray.nodes() if info["Alive"]}


class Cluster:
    plan: PlacementPlan  # set by `update_plan`

    def __init__(self, config: Config, count_gpus: Callable[[], int] = count_usable_gpus) -> None:
        """`count_gpus` runs once on each node for which Ray reports a GPU."""
        self._config = config
        self.learner_threads = config.farm.learner_threads  # applies from the next `update_plan`
        # max_calls ends the probe's process, which releases its CUDA context.
        self._gpu_probe: Any = ray.remote(num_cpus=0, max_calls=1)(lambda: count_gpus())
        self._head_id = ray.get_runtime_context().get_node_id()
        self._nodes: dict[str, Node] = {}  # in order of joining

    async def update_plan(self) -> None:
        alive_nodes = await asyncio.to_thread(list_alive_nodes)
        if self._head_id not in alive_nodes:
            raise KosumiError("Ray's raylet on this node has died: run the same command to resume")
        for node_id in self._nodes.keys() - alive_nodes.keys():
            logger.warning("node %s has left the cluster", self._nodes.pop(node_id).address)
        new_nodes = (node for node in alive_nodes.values() if node.id not in self._nodes)
        for node in await asyncio.gather(*map(self._verify_gpus, new_nodes)):
            self._nodes[node.id] = node
        nodes = sorted(self._nodes.values(), key=lambda node: node.id != self._head_id)
        settings = self._config.farm.model_copy(update={"learner_threads": self.learner_threads})
        self.plan = plan_placement(nodes, self._config.learner.ranks, settings)

    async def _verify_gpus(self, node: Node) -> Node:
        """Return `node`, with no GPUs unless torch can use all of them.

        Ray also counts Apple, AMD and unsupported NVIDIA GPUs, and may assign any of a node's.
        """
        if not node.gpu_count:
            return node
        strategy = NodeAffinitySchedulingStrategy(node.id, soft=False)
        try:
            async with asyncio.timeout(self._config.farm.startup_seconds):
                usable_count = await self._gpu_probe.options(scheduling_strategy=strategy).remote()
        except (RayError, TimeoutError):
            logger.info("the GPU probe on node %s failed", node.address, exc_info=True)
            usable_count = 0
        if usable_count >= node.gpu_count:
            return node
        hint = "; hide the others with CUDA_VISIBLE_DEVICES" if usable_count else ""
        logger.warning(
            "node %s uses only its CPUs: torch can run CUDA kernels on %d of its %d GPUs%s",
            *(node.address, usable_count, node.gpu_count, hint),
        )
        return node._replace(gpu_count=0)


def has_cluster_gpu() -> bool:
    """Return whether a live node has a usable GPU. The head node need not have one."""
    cluster = Cluster(Config())
    asyncio.run(cluster.update_plan())
    return any(placement.gpus for placement in cluster.plan.placements)


def _parse_node(info: dict[str, Any]) -> Node:
    cpu_count, gpu_count = (int(info["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
    return Node(info["NodeID"], info["NodeManagerAddress"], cpu_count, gpu_count)
