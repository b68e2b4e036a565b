"""No dependency sends telemetry. Every test runs in a network namespace with loopback only."""

import os
import subprocess
import sys

import platformdirs
import pytest

from tests.support.programs import KOSUMI, require_program, skip_or_fail

API_SCRIPT = "from kosumi.api import Game, load; load().evaluate(Game())"


def run_without_network(command, directory, **options):
    """Run `command` as a user would, with a new home directory. Return the files written there."""
    isolate = [require_program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*isolate, "true"], check=False).returncode:
        skip_or_fail("network namespaces are not allowed here")
    home = directory / "home"
    (home / ".cache").mkdir(parents=True)
    # Share the compiled kernels, which take a minute to rebuild.
    (home / ".cache/kosumi").symlink_to(platformdirs.user_cache_path("kosumi", ensure_exists=True))
    # ONNX Runtime disables its telemetry when it detects a CI system, so pass few variables on.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    script = f'{require_program("ip")} link set lo up && exec "$@"'
    subprocess.run(
        [*isolate, "sh", "-c", script, "sh", *map(str, command)],
        env=environment | {"HOME": str(home)},
        cwd=directory,
        check=True,
        text=True,
        timeout=600,
        **options,
    )
    return sorted(path.name for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "command", [[*KOSUMI, "gtp"], [sys.executable, "-c", API_SCRIPT]], ids=["gtp", "api"]
)
def test_inference_writes_no_device_id(tmp_path, command):
    assert run_without_network(command, tmp_path, input="genmove b\n") == []


def test_onnx_runtime_alone_writes_a_device_id(tmp_path):
    """The control: the other tests can detect the library's telemetry."""
    assert "deviceid" in run_without_network([sys.executable, "-c", "import onnxruntime"], tmp_path)


@pytest.mark.slow
def test_training_addresses_only_loopback_and_writes_no_device_id(verified_launcher, tmp_path):
    trace = [require_program("strace"), "-f", "--seccomp-bpf", "-o", tmp_path / "trace"]
    trace += ["-e", "trace=connect,sendto,sendmsg,sendmmsg", "-s", "0"]
    train = [*KOSUMI, "train", "--run", "run", "--preset", "tiny5", "--minutes", "1"]
    assert run_without_network([*trace, *train], tmp_path) == []
    assert list(tmp_path.glob("run/games/*.shard"))
    calls = [line for line in (tmp_path / "trace").read_text().splitlines() if "AF_INET" in line]
    assert calls
    for call in calls:
        assert "127.0.0.1" in call or '"::1"' in call
        assert "htons(53)" not in call  # a DNS lookup
