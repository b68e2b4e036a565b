"""Divides the cores of a cluster without GPUs between the learner and self-play."""

from collections import Counter
from collections.abc import Mapping

from kosumi.farm.placement import PlacementPlan

_MAX_LEARNER_THREADS = 16
_MIN_SPEEDUP = 1.1  # a change restarts the learner, and discards the games of removed workers


def balance_learner_threads(plan: PlacementPlan, busy_shares: Mapping[str, float]) -> int | None:
    """Return the threads per learner rank that would be faster than `plan`, or None to keep it.

    The rate limiter makes both roles process the same positions, so the cores that each keeps busy
    are proportional to its cost per position.
    """
    if not plan.learners or any(placement.gpus for placement in plan.placements):
        return None
    rank_count = len(plan.learners)
    learner_cores = sum(learner.thread_count for learner in plan.learners)
    learner_cost = learner_cores * busy_shares.get("learner", 0)
    selfplay_cost = len(plan.workers) * busy_shares.get("self-play", 0)
    if not learner_cost or not selfplay_cost:
        return None
    core_count = learner_cores + len(plan.workers)

    def predict_speed(cores: int) -> float:
        return min(cores / learner_cost, (core_count - cores) / selfplay_cost)

    ranks_by_node = Counter(learner.node for learner in plan.learners)
    available_threads = min(node.cpu_count // count for node, count in ranks_by_node.items())
    thread_counts = range(1, min(available_threads, _MAX_LEARNER_THREADS) + 1)
    best = max(thread_counts, key=lambda count: predict_speed(rank_count * count), default=1)
    is_faster = predict_speed(rank_count * best) >= _MIN_SPEEDUP * predict_speed(learner_cores)
    return best if is_faster else None
