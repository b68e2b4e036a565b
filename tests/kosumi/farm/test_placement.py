import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kosumi.config.farm_settings import FarmSettings
from kosumi.farm.placement import Node, plan_placement


def create_plan(*node_resources, world_size=1, **settings):
    nodes = [Node(str(index), "", *resources) for index, resources in enumerate(node_resources)]
    return plan_placement(nodes, world_size, FarmSettings(**settings))


def run_scenario(node_resources, *arguments, **options):
    script = Path(__file__).with_name("placement_scenario.py")
    command = [sys.executable, script, json.dumps(node_resources), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1]), result.stderr


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 4)), min_size=1, max_size=4),
    st.integers(1, 5),
    st.sampled_from(["auto", "cpu", "cuda"]),
)
def test_plan_reserves_every_core_and_gpu_at_most_once(node_resources, world_size, device):
    plan = create_plan(*node_resources, world_size=world_size, learner_device=device)
    placements = [plan.replay, plan.evaluator, *plan.learners, *plan.workers]
    assert plan.replay.node.id == "0"
    assert plan.workers
    assert len(plan.learners) in (0, world_size)
    assert len(set(placements)) == len(placements)
    for index, (cpu_count, gpu_count) in enumerate(node_resources):
        on_node = [placement for placement in placements if placement.node.id == str(index)]
        assert sum(placement.cpus for placement in on_node) == cpu_count
        assert gpu_count / 2 <= sum(placement.gpus for placement in on_node) <= gpu_count + 1e-9


def test_cpu_node_is_split_evenly_between_learner_and_self_play():
    plan = create_plan((8, 0))
    assert (plan.learners[0].thread_count, len(plan.workers)) == (4, 4)


def test_gpu_workers_divide_the_free_cores():
    workers = create_plan((17, 3)).workers
    assert [(worker.thread_count, worker.gpus > 0) for worker in workers] == [(8, True)] * 2


def test_gpu_learner_gets_decoding_threads_on_a_large_node():
    assert [create_plan((cores, 2)).learners[0].thread_count for cores in (4, 16, 96)] == [1, 2, 4]


def test_joining_node_moves_no_actor():
    before, after = create_plan((4, 2)), create_plan((4, 2), (8, 4))
    assert (before.learners, before.evaluator) == (after.learners, after.evaluator)
    assert set(before.workers) < set(after.workers)


def test_learner_is_not_placed_without_enough_gpus():
    assert not create_plan((8, 1), world_size=2).learners
    assert not create_plan((8, 0), learner_device="cuda").learners


@pytest.mark.slow
@pytest.mark.parametrize(
    ("node_resources", "world_size", "gpu_counts"),
    [
        ([(2, 2)], 2, {"learner": 2, "self-play": 1, "evaluator": 1}),
        ([(1, 0), (3, 3), (1, 1)], 2, {"learner": 2, "self-play": 2, "evaluator": 1}),
    ],
    ids=["shared", "dedicated"],
)
def test_ray_schedules_the_plan_on_logical_gpus(
    verified_launcher, node_resources, world_size, gpu_counts
):
    has_spare_gpus = sum(gpu_count for _, gpu_count in node_resources) > world_size
    for actors in run_scenario(node_resources, world_size, "usable")[0]:
        gpus_by_role = {role: set() for role in gpu_counts}
        for actor in actors:
            assert actor["node"] == actor["planned_node"]
            assert actor["visible"] == ",".join(map(str, actor["gpus"]))
            for gpu in actor["gpus"]:
                gpus_by_role[actor["role"]].add((actor["node"], gpu))
        assert {role: len(gpus) for role, gpus in gpus_by_role.items()} == gpu_counts
        assert gpus_by_role["learner"].isdisjoint(gpus_by_role["self-play"]) == has_spare_gpus


@pytest.mark.slow
def test_gpu_that_torch_cannot_use_gives_the_cpu_placement(verified_launcher):
    """Ray reports such a GPU on Apple Silicon. Here CUDA_VISIBLE_DEVICES names no real device."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "99"}
    [actors, _], errors = run_scenario([(4, 1)], 1, env=environment)
    assert not any(actor["gpus"] for actor in actors)
    assert sum(actor["role"] == "self-play" for actor in actors) == 2
    assert "uses only its CPUs" in errors
