import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.programs import ROOT, require_program, skip_or_fail

# The network namespace has no route to the host. The PID namespace limits what `ray stop` kills.
UNSHARE_COMMAND = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
VALIDATE_SCRIPT = """
import json, sys, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from kosumi.farm.node_provider import StatelessNodeProvider
config = prepare_config(yaml.safe_load(open(sys.argv[1])))
if config["provider"]["type"] == "external":
    config = StatelessNodeProvider.fillout_available_node_types_resources(config)
validate_config(config)
print(json.dumps(config))
"""


def load_cluster_config(path):
    """Merges Ray's defaults into the file and validates it, without network access."""
    command = [sys.executable, "-c", VALIDATE_SCRIPT, path]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def aws_config():
    return load_cluster_config(ROOT / "docs/cluster-aws.yaml")


@pytest.fixture(scope="module")
def local_config():
    return load_cluster_config(ROOT / "cluster.yaml")


def test_aws_setup_installs_only_the_pinned_ray_version(aws_config):
    commands = " ".join(aws_config["head_setup_commands"] + aws_config["worker_setup_commands"])
    assert "constraints.txt" in commands
    assert "ray" not in commands


def test_console_output_is_redirected_outside_the_run_directory(aws_config, local_config):
    for config in (aws_config, local_config):
        assert "> ~/kosumi/console.log" in config["head_start_ray_commands"][-1]


def test_the_key_copied_to_the_head_is_dedicated_to_the_cluster(aws_config, local_config):
    assert local_config["auth"]["ssh_private_key"] == "~/.ssh/kosumi_cluster"
    assert "ssh_private_key" not in aws_config["auth"]  # Ray then creates its own EC2 key pair.


def test_aws_nodes_have_no_public_address_or_default_security_group(aws_config):
    assert aws_config["provider"]["use_internal_ips"]
    for node_type in aws_config["available_node_types"].values():
        node_config = node_type["node_config"]
        (interface,) = node_config["NetworkInterfaces"]
        assert interface["AssociatePublicIpAddress"] is False
        # Ray requires both keys in the interface, and rejects their node-level equivalents.
        assert interface["SubnetId"]
        assert interface["Groups"]
        assert not {"SubnetId", "SubnetIds", "SecurityGroupIds"} & node_config.keys()


def test_aws_extra_installs_a_pinned_boto3():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert any(name.startswith("boto3") for name in project["optional-dependencies"]["aws"])
    assert "\nboto3==" in (ROOT / "constraints.txt").read_text()


def run_head_start_commands(config, home, mount_state):
    """Runs the commands with stubs until one fails, as Ray does. Returns (succeeded, calls)."""
    stub_directory, call_log = home / "bin", home / "calls"
    stub_directory.mkdir()
    stub_bodies = {
        "mountpoint": "test -e ~/mounted",
        "mount": "exit 32" if mount_state == "unreachable" else ": > ~/mounted",
        "sudo": '"$@"',
    }
    for name in (*stub_bodies, "chown", "id", "kosumi", "mkdir", "ray", "setsid", "sleep"):
        stub = stub_directory / name
        stub.write_text(f'#!/bin/sh\necho {name} "$@" >> ~/calls\n{stub_bodies.get(name, "")}\n')
        stub.chmod(0o755)
    (home / "kosumi").mkdir()
    if mount_state == "mounted":
        (home / "mounted").touch()
    # PATH contains only the stubs, so no command can reach the real `ray` or `mount`.
    environment = {"HOME": str(home), "PATH": str(stub_directory)}
    succeeded = all(
        subprocess.run(
            [require_program("bash"), "--norc", "-c", command], env=environment
        ).returncode
        == 0
        for command in config["head_start_ray_commands"]
    )
    return succeeded, call_log.read_text().splitlines()


@pytest.mark.parametrize(
    ("mount_state", "expected_mount_count", "expected_to_train"),
    [("unmounted", 1, True), ("mounted", 0, True), ("unreachable", 1, False)],
)
def test_aws_head_trains_only_on_the_persistent_file_system(
    aws_config, tmp_path, mount_state, expected_mount_count, expected_to_train
):
    succeeded, calls = run_head_start_commands(aws_config, tmp_path, mount_state)
    run_directory = tmp_path / "kosumi/run"
    mount_source = f"FILE_SYSTEM_ID.efs.{aws_config['provider']['region']}.amazonaws.com:/"
    mount_calls = [call.split()[-2:] for call in calls if call.startswith("mount ")]
    assert mount_calls == [[mount_source, str(run_directory)]] * expected_mount_count
    assert succeeded == expected_to_train
    assert any(f"kosumi train --run {run_directory} " in call for call in calls) == succeeded


@pytest.mark.slow
def test_ray_up_trains_on_two_nodes_and_recovers_from_node_failures(tmp_path):
    for program in ("unshare", "ip", "ssh", "sshd", "rsync", "pgrep"):
        require_program(program)
    if os.geteuid() != 0:
        skip_or_fail("sshd and the network namespaces require root")
    scenario = Path(__file__).with_name("cluster_scenario.py")
    subprocess.run([*UNSHARE_COMMAND, sys.executable, scenario, tmp_path], check=True, timeout=900)
