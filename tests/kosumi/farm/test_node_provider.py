"""Runs Ray's launcher commands on cluster.yaml, with a stub in place of ssh."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml
from ray.autoscaler._private.commands import _should_create_new_head
from ray.autoscaler._private.util import hash_launch_conf, prepare_config, validate_config

from kosumi.farm.node_provider import StatelessNodeProvider
from tests.support.programs import ROOT

HEAD_ADDRESS = "127.0.0.2"


@pytest.fixture
def config(tmp_path):
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    config["provider"] |= {"head_ip": HEAD_ADDRESS, "worker_ips": ["127.0.0.3"]}
    (key_path := tmp_path / "key").write_text("key")
    config["auth"] = {"ssh_user": "user", "ssh_private_key": str(key_path)}
    return config


def create_provider(config):
    """Returns (provider, resolved config), as Ray's launcher creates them."""
    resolved = StatelessNodeProvider.fillout_available_node_types_resources(prepare_config(config))
    validate_config(resolved)
    return StatelessNodeProvider(resolved["provider"], resolved["cluster_name"]), resolved


def run_ray(directory, config, command, *arguments):
    """Runs `ray command` with an empty temporary directory, and returns the ssh command lines."""
    (config_path := directory / "cluster.yaml").write_text(yaml.safe_dump(config))
    (call_log := directory / "calls").write_text("")
    (stub := directory / "ssh").write_text('#!/bin/sh\necho "$@" >> ~/calls\n')
    stub.chmod(0o755)
    (temp_directory := directory / "tmp").mkdir()
    # PATH contains only the stub, so the command cannot run the real ssh.
    variables = {"HOME": directory, "PATH": directory}
    variables |= {"TMPDIR": temp_directory, "RAY_TMPDIR": temp_directory}
    subprocess.run(
        [sys.executable, "-m", "ray.scripts.scripts", command, config_path, *arguments],
        cwd=ROOT,
        env=os.environ | variables,
        check=True,
    )
    assert not list(temp_directory.glob("kosumi-cluster-*"))
    shutil.rmtree(temp_directory)
    return call_log.read_text().splitlines()


def test_ray_exec_finds_the_head_without_launcher_state(tmp_path, config):
    (call,) = run_ray(tmp_path, config, "exec", "uptime")
    assert f"user@{HEAD_ADDRESS} " in call
    assert "(uptime)" in call


def test_ray_down_stops_training_before_ray_without_launcher_state(tmp_path, config):
    (call,) = run_ray(tmp_path, config, "down", "--yes")
    assert f"user@{HEAD_ADDRESS} " in call
    assert "(kosumi stop --run ~/kosumi/run; ray stop)" in call


def test_ray_up_does_not_relaunch_the_head(config):
    provider, resolved = create_provider(config)
    launch_hash = hash_launch_conf({}, config["auth"])
    head_type = resolved["head_node_type"]
    assert not _should_create_new_head(HEAD_ADDRESS, launch_hash, head_type, provider)


@pytest.mark.parametrize("worker_count", [0, 1, 20])
def test_the_head_receives_the_same_config_as_with_the_local_provider(config, worker_count):
    worker_addresses = [f"127.0.1.{index + 1}" for index in range(worker_count)]
    config["provider"]["worker_ips"] = worker_addresses
    provider, resolved = create_provider(config)

    del config["max_workers"]
    config["provider"] = {"type": "local", "head_ip": HEAD_ADDRESS, "worker_ips": worker_addresses}
    assert provider.prepare_for_head_node(resolved) == prepare_config(config)
    (node_type,) = resolved["available_node_types"].values()
    assert node_type["min_workers"] == worker_count
    assert node_type["resources"] == {}  # Ray then detects each node's CPUs and GPUs.


def test_max_workers_limits_the_worker_count(config):
    _, resolved = create_provider(config | {"max_workers": 0})
    (node_type,) = resolved["available_node_types"].values()
    assert node_type["min_workers"] == node_type["max_workers"] == 0
