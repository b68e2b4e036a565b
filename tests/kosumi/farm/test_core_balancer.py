import pytest

from kosumi.config.farm_settings import FarmSettings
from kosumi.farm.actor_table import ActorTable
from kosumi.farm.core_balancer import balance_learner_threads
from kosumi.farm.placement import Node, plan_placement


def create_plan(core_count, thread_count=None, world_size=1, gpu_count=0):
    nodes = [Node("0", "", core_count, gpu_count)]
    return plan_placement(nodes, world_size, FarmSettings(learner_threads=thread_count))


def simulate_farm(plan, learner_cost, scaling_exponent):
    """Return the positions per second and the busy shares. Self-play costs 1 per position."""
    learner_speed = (
        sum(rank.thread_count**scaling_exponent for rank in plan.learners) / learner_cost
    )
    speed = min(learner_speed, len(plan.workers))
    table = ActorTable()
    for placement in plan.placements:
        table.record_start(placement)
    for second in range(100):
        table.update_busy_shares(second)
        table.busy_seconds["learner"] += len(plan.learners) * speed / learner_speed
        table.busy_seconds["self-play"] += speed
    return speed, table.busy_shares


@pytest.mark.parametrize("scaling_exponent", [1, 0.7])
@pytest.mark.parametrize("learner_cost", [0.05, 0.3, 1, 4])
@pytest.mark.parametrize(("core_count", "world_size"), [(2, 1), (4, 1), (16, 1), (32, 2)])
def test_division_settles_near_the_fastest(core_count, world_size, learner_cost, scaling_exponent):
    def simulate(thread_count):
        plan = create_plan(core_count, thread_count, world_size)
        return plan, *simulate_farm(plan, learner_cost, scaling_exponent)

    thread_count = None
    for _ in range(4):
        plan, speed, busy_shares = simulate(thread_count)
        if (thread_count := balance_learner_threads(plan, busy_shares)) is None:
            break
    assert thread_count is None
    assert speed >= 0.85 * max(simulate(count)[1] for count in range(1, core_count // world_size))


def test_plan_is_kept_with_gpus_or_without_measurements():
    busy_shares = {"learner": 0.1, "self-play": 1}
    assert balance_learner_threads(create_plan(16), busy_shares) == 2
    assert balance_learner_threads(create_plan(16, gpu_count=1), busy_shares) is None
    assert balance_learner_threads(create_plan(16), {"learner": 0, "self-play": 1}) is None
