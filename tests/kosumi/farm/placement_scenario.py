"""Starts a placement plan on a local cluster with logical GPUs, and prints each actor's resources.

Arguments: the nodes' [CPUs, GPUs] as JSON, the number of learner ranks, and `usable` to treat the
logical GPUs as usable instead of probing them with torch.
"""

import asyncio
import json
import os
import sys

from kosumi.config.farm_settings import FarmSettings
from kosumi.config.schema import Config
from kosumi.farm.launcher import use_private_home


class ResourceProbe:
    def get_resources(self):
        import ray

        return {
            "node": ray.get_runtime_context().get_node_id(),
            "gpus": ray.get_gpu_ids(),
            "visible": os.environ["CUDA_VISIBLE_DEVICES"],
        }


async def probe_placements(placements):
    from kosumi.farm.actor_table import ActorTable
    from kosumi.farm.actors import ManagedActor, bind_role

    actors, results = [], []
    for placement in placements:
        actors.append(
            actor := ManagedActor(placement, ActorTable(), FarmSettings(startup_seconds=60))
        )
        await actor.build_role(bind_role(ResourceProbe))
        resources = await actor.call(ResourceProbe.get_resources)
        results.append(resources | {"role": placement.role, "planned_node": placement.node.id})
    for actor in actors:
        actor.kill()
    return results


with use_private_home() as home:
    import ray
    from ray.cluster_utils import Cluster as LocalCluster

    from kosumi.farm.cluster import Cluster

    head, *others = [{"num_cpus": cpus, "num_gpus": gpus} for cpus, gpus in json.loads(sys.argv[1])]
    head["include_dashboard"] = False
    os.environ["RAY_TMPDIR"] = home
    nodes = LocalCluster(initialize_head=True, head_node_args=head, connect=True)
    for node in others:
        nodes.add_node(**node)
    config = Config().with_overrides({"learner.ranks": int(sys.argv[2])})
    cluster = Cluster(config, lambda: 99) if "usable" in sys.argv else Cluster(config)
    asyncio.run(cluster.update_plan())
    plan = cluster.plan
    placements = [plan.replay, *plan.learners, *plan.workers, plan.evaluator]
    # Ray must be able to schedule the actors in any order.
    results = [asyncio.run(probe_placements(order)) for order in (placements, placements[::-1])]
    ray.shutdown()
    nodes.shutdown()
    print(json.dumps(results))
