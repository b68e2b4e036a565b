"""The node provider that `cluster.yaml` names. It runs only on the launching machine.

Ray's `local` provider records the head in a file under the temporary directory. Without that file,
`ray exec` fails and `ray down` reports success without stopping anything.
"""

import shutil
import tempfile
import weakref
from typing import Any

from ray.autoscaler._private.local.config import prepare_local
from ray.autoscaler._private.local.node_provider import (
    ClusterState,
    LocalNodeProvider,
    record_local_head_state_if_needed,
)
from ray.autoscaler._private.util import fillout_defaults, hash_launch_conf
from ray.autoscaler.command_runner import CommandRunnerInterface
from ray.autoscaler.node_provider import NodeProvider
from ray.autoscaler.tags import TAG_RAY_LAUNCH_CONFIG

type ClusterConfig = dict[str, Any]


class StatelessNodeProvider(LocalNodeProvider):
    """Ray's `local` provider, with its state rebuilt from the cluster file for each command."""

    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        # LocalNodeProvider.__init__ would load the state file that Ray shares between commands.
        NodeProvider.__init__(self, provider_config, cluster_name)
        state_directory = tempfile.mkdtemp(prefix="kosumi-cluster-")
        weakref.finalize(self, shutil.rmtree, state_directory, ignore_errors=True)
        self.state = ClusterState(
            f"{state_directory}/lock", f"{state_directory}/state", provider_config
        )
        self.use_coordinator = False
        record_local_head_state_if_needed(self)
        # Without a matching hash, `ray up` relaunches the head, even with --no-restart.
        launch_hash = hash_launch_conf({}, provider_config["auth"])
        self.set_node_tags(provider_config["head_ip"], {TAG_RAY_LAUNCH_CONFIG: launch_hash})

    @staticmethod
    def fillout_available_node_types_resources(cluster_config: ClusterConfig) -> ClusterConfig:
        """Add the node type, worker counts and defaults that Ray adds only for `type: local`."""
        provider = cluster_config["provider"]
        worker_count = min(cluster_config["max_workers"], len(provider["worker_ips"]))
        overrides = {
            "provider": provider | {"type": "local"},
            "available_node_types": {},
            "min_workers": worker_count,
            "max_workers": worker_count,
        }
        config, _ = prepare_local(cluster_config | overrides)
        # Ray passes only the `provider` section to __init__, which needs `auth`.
        return fillout_defaults(config) | {"provider": provider | {"auth": config["auth"]}}

    def prepare_for_head_node(self, cluster_config: ClusterConfig) -> ClusterConfig:
        """Select `type: local` for the head's autoscaler, which tracks the workers' state."""
        launcher_keys = {"module", "auth", "stop_command"}
        provider = {
            key: value
            for key, value in cluster_config["provider"].items()
            if key not in launcher_keys
        }
        return cluster_config | {"provider": provider | {"type": "local"}}

    def get_command_runner(self, *args: Any, **kwargs: Any) -> CommandRunnerInterface:
        """Return a runner that precedes the command `ray stop` with `provider.stop_command`.

        `ray down` runs `ray stop` on the head before it calls any of the provider's teardown hooks.
        """
        runner: Any = super().get_command_runner(*args, **kwargs)
        run_unmodified = runner.run

        def run_command(cmd: str | None = None, *args: Any, **kwargs: Any) -> str:
            if cmd == "ray stop":
                cmd = f"{self.provider_config['stop_command']}; {cmd}"
            return run_unmodified(cmd, *args, **kwargs)

        runner.run = run_command
        return runner
