"""Fails unless the launcher's settings are safe. Nothing is started: `ray.init` is replaced."""

import importlib.abc
import importlib.util
import os
import sys
from pathlib import Path

import yaml

from kosumi.farm import launcher

real_home = Path.home()
had_bootstrap_file = (real_home / "ray_bootstrap_config.yaml").exists()
init_calls = []


def check_settings(**options):
    import ray
    from ray._common.usage import usage_lib
    from ray._raylet import AuthenticationMode, get_authentication_mode

    assert options["address"] == "local"
    assert options["include_dashboard"] is False
    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
    assert ray._private.services.get_node_ip_address() == "127.0.0.1"
    assert get_authentication_mode() == AuthenticationMode.TOKEN
    assert len(os.environ["RAY_AUTH_TOKEN"]) >= 32
    assert not usage_lib.usage_stats_enabled()
    assert usage_lib._usage_stats_report_url() == "disabled"
    assert Path.home() != real_home
    assert yaml.safe_load((Path.home() / "ray_bootstrap_config.yaml").read_text()) == {}
    init_calls.append(True)


class RayInitInterceptor(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name != "ray":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec("ray")
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            module.init = check_settings

        spec.loader.exec_module = execute_and_patch
        return spec


# The launcher must override the user's environment variables.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="1", RAY_AUTH_MODE="disabled", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1"
)
sys.meta_path.insert(0, RayInitInterceptor())
with launcher.start_local_ray():
    assert init_calls
assert Path.home() == real_home
assert (real_home / "ray_bootstrap_config.yaml").exists() == had_bootstrap_file
