"""Assigns every role to a node and to resources.

The GPU fractions are chosen so that Ray can schedule the actors in any order, and can never put
two learner ranks on one GPU, which NCCL forbids.
"""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from kosumi.config.farm_settings import FarmSettings

type RoleName = Literal["replay", "learner", "self-play", "evaluator", "anchor", "storage"]

_MAX_LEARNER_THREADS = 8
_MAX_SEARCH_THREADS_PER_GPU = 8
_MAX_DECODING_THREADS_PER_GPU = 4


class Node(NamedTuple):
    id: str
    address: str
    cpu_count: int
    gpu_count: int


class ActorPlacement(NamedTuple):
    role: RoleName
    rank: int  # a learner's rank, or a self-play worker's index on its node
    node: Node
    thread_count: int = 1
    cpus: float = 0  # reserved Ray resources
    gpus: float = 0

    @property
    def name(self) -> str:
        return f"{self.role} {self.rank}" if self.role in ("learner", "self-play") else self.role

    def __str__(self) -> str:
        return f"{self.name} on {self.node.address}"


class PlacementPlan(NamedTuple):
    replay: ActorPlacement
    evaluator: ActorPlacement
    learners: tuple[ActorPlacement, ...]  # empty while the cluster has too few GPUs
    workers: tuple[ActorPlacement, ...]

    @property
    def placements(self) -> set[ActorPlacement]:
        return {self.replay, self.evaluator, *self.learners, *self.workers}


class _GpuFractions(NamedTuple):
    learner: float
    worker: float
    evaluator: float


_DEDICATED_LEARNER_GPUS = _GpuFractions(learner=1, worker=0.75, evaluator=0.25)
_SHARED_LEARNER_GPUS = _GpuFractions(learner=0.6, worker=0.3, evaluator=0.1)


def plan_placement(nodes: Sequence[Node], world_size: int, settings: FarmSettings) -> PlacementPlan:
    """Place `world_size` learner ranks and the other roles on `nodes`.

    The first node holds the run directory. Earlier nodes are preferred, so list them in order of
    joining, and a new node will displace no actor.
    """
    head = nodes[0]
    gpu_nodes = [node for node in nodes for _ in range(node.gpu_count)]  # one entry for each GPU
    fractions = _DEDICATED_LEARNER_GPUS
    if settings.learner_device == "cpu" or (settings.learner_device == "auto" and not gpu_nodes):
        learners = _place_cpu_learners(nodes, world_size, settings.learner_threads)
    elif len(gpu_nodes) < world_size:
        learners = []
    elif len(gpu_nodes) == world_size:
        fractions = _SHARED_LEARNER_GPUS
        learners = _place_gpu_learners(gpu_nodes, fractions, settings.learner_threads)
        gpu_nodes = list(dict.fromkeys(gpu_nodes))  # one worker on each node shares a GPU
    else:
        learners = _place_gpu_learners(gpu_nodes[:world_size], fractions, settings.learner_threads)
        gpu_nodes = gpu_nodes[world_size:]
    workers = [
        worker
        for node in nodes
        for worker in _place_workers(node, learners, gpu_nodes.count(node), fractions)
    ]
    evaluator = ActorPlacement("evaluator", 0, head)
    if gpu_nodes:
        evaluator = ActorPlacement("evaluator", 0, gpu_nodes[0], gpus=fractions.evaluator)
    return PlacementPlan(
        replay=ActorPlacement("replay", 0, head),
        evaluator=evaluator,
        learners=tuple(learners),
        workers=tuple(workers) or (ActorPlacement("self-play", 0, head),),
    )


def _place_gpu_learners(
    nodes: Sequence[Node], fractions: _GpuFractions, requested_threads: int | None
) -> list[ActorPlacement]:
    """By default each rank decodes on a quarter of its GPU's cores. It reserves at most half."""
    learners = []
    for rank, node in enumerate(nodes):
        cores_per_gpu = node.cpu_count // node.gpu_count
        default_threads = min(max(1, cores_per_gpu // 4), _MAX_DECODING_THREADS_PER_GPU)
        thread_count = requested_threads or default_threads
        cpus = min(thread_count, cores_per_gpu // 2)
        learners.append(
            ActorPlacement("learner", rank, node, thread_count, cpus, fractions.learner)
        )
    return learners


def _place_cpu_learners(
    nodes: Sequence[Node], world_size: int, requested_threads: int | None
) -> list[ActorPlacement]:
    """Distribute the ranks round-robin. By default those on a node share half of its cores."""
    eligible_nodes = [node for node in nodes if node.cpu_count] or nodes
    rank_nodes = list(itertools.islice(itertools.cycle(eligible_nodes), world_size))
    learners = []
    for rank, node in enumerate(rank_nodes):
        max_cpus = node.cpu_count // rank_nodes.count(node)
        thread_count = requested_threads or min(max(1, max_cpus // 2), _MAX_LEARNER_THREADS)
        cpus = min(thread_count, max_cpus)
        learners.append(ActorPlacement("learner", rank, node, thread_count, cpus))
    return learners


def _place_workers(
    node: Node, learners: Sequence[ActorPlacement], gpu_count: int, fractions: _GpuFractions
) -> list[ActorPlacement]:
    """Place a multi-threaded worker on each of `gpu_count` GPUs, and one on each remaining core."""
    learner_cpus = sum(learner.cpus for learner in learners if learner.node == node)
    free_cpus = node.cpu_count - int(learner_cpus)
    thread_count = min(max(1, free_cpus // max(1, gpu_count)), _MAX_SEARCH_THREADS_PER_GPU)
    workers = []
    for index in range(gpu_count):
        cpus = thread_count if index < free_cpus else 0
        workers.append(
            ActorPlacement("self-play", index, node, thread_count, cpus, fractions.worker)
        )
    cpu_worker_count = free_cpus - gpu_count * thread_count
    for index in range(gpu_count, gpu_count + cpu_worker_count):
        workers.append(ActorPlacement("self-play", index, node, cpus=1))
    return workers
