"""Tests `ray up cluster.yaml` on two nodes. Must run as PID 1 of an isolated network namespace.

Each node has its own network, mount, PID and UTS namespaces. A bridge connects the nodes to the
launcher, and no namespace has a default route.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import platformdirs

from kosumi.model_loading import load_model
from kosumi.monitoring.status import read_status
from kosumi.run.directory import RunDirectory

ROOT, TEMP_DIRECTORY = Path(__file__).parents[3], Path(sys.argv[1])
ADDRESSES = {"launcher": "10.77.0.1", "head": "10.77.0.2", "worker": "10.77.0.3"}
HOSTS_FILE_TEXT = "127.0.0.1 localhost\n" + "".join(
    f"{ip} {name}\n" for name, ip in ADDRESSES.items()
)
RAY_COMMAND = [sys.executable, "-m", "ray.scripts.scripts"]
KEY_PATH = TEMP_DIRECTORY / "key"
LAUNCHER_TEMP_DIRECTORY = TEMP_DIRECTORY / "tmp"
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
NODE_START_SCRIPT = """
set -e
read _ || true
ip link set lo up; ip address add {address}/24 dev {name}1; ip link set {name}1 up
test -z "$(ip route show default)"
hostname {name}
mount --bind {directory} /mnt
mkdir -p /mnt/libraries /mnt/cache; mount --bind {packages} /mnt/libraries
mount --bind {cache} /mnt/cache
mount --bind /mnt/hosts /etc/hosts; mount --bind /mnt/passwd /etc/passwd
for mount_point in /tmp /dev/shm /run; do mount -t tmpfs tmpfs $mount_point; done
mkdir /run/sshd
/usr/sbin/sshd -D -e -f /mnt/sshd_config 2>> /mnt/sshd.log
"""


def run_command(command):
    return subprocess.run(
        shlex.split(command), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def write_file(path, text, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def prepare_node(name):
    """Creates the node's files. With no package index, its virtualenv uses SITE_PACKAGES."""
    directory, environment = TEMP_DIRECTORY / name, TEMP_DIRECTORY / name / "home/kosumi/venv"
    write_file(directory / "hosts", HOSTS_FILE_TEXT, 0o644)
    passwd_text = Path("/etc/passwd").read_text().replace(":/root:", ":/mnt/home:")
    write_file(directory / "passwd", passwd_text, 0o644)
    write_file(directory / "host_key", KEY_PATH.read_text())
    write_file(directory / "home/.ssh/authorized_keys", KEY_PATH.with_suffix(".pub").read_text())
    write_file(
        directory / "sshd_config",
        "HostKey /mnt/host_key\nUsePAM no\nStrictModes no\nPasswordAuthentication no\n"
        "SetEnv PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 XDG_CACHE_HOME=/mnt/cache\n",
    )
    python = Path(sys.base_prefix, "bin/python3")
    write_file(directory / "home/.bashrc", f"PATH={python.parent}:$PATH\n")
    venv.create(environment, symlinks=True)
    write_file(
        next(environment.glob("lib/*/site-packages")) / "host_packages.pth", "/mnt/libraries"
    )
    ray_script = (
        "#!/mnt/home/kosumi/venv/bin/python\nfrom ray.scripts.scripts import main\nmain()\n"
    )
    write_file(environment / "bin/ray", ray_script, 0o755)


def start_node(name):
    script = NODE_START_SCRIPT.format(
        name=name,
        address=ADDRESSES[name],
        directory=shlex.quote(str(TEMP_DIRECTORY / name)),
        packages=shlex.quote(str(SITE_PACKAGES)),
        cache=shlex.quote(str(CACHE_DIRECTORY)),
    )
    namespace_flags = [
        "--net",
        "--mount",
        "--uts",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    node = subprocess.Popen(
        ["unshare", *namespace_flags, "bash", "-c", script], stdin=subprocess.PIPE
    )
    while Path(f"/proc/{node.pid}/ns/net").samefile("/proc/self/ns/net"):
        time.sleep(0.05)
    # A fixed MAC address keeps the head's ARP entry valid when the node restarts.
    mac_address = "02:00:00:00:00:0" + ADDRESSES[name][-1]
    run_command(
        f"ip link add {name}0 type veth peer {name}1 address {mac_address} netns {node.pid}"
    )
    run_command(f"ip link set {name}0 master bridge0 up")
    node.stdin.close()
    return node


def wait_until(description, condition, timeout_seconds=300):
    deadline, status = time.monotonic() + timeout_seconds, None
    while time.monotonic() < deadline:
        if RUN.exists() and condition(status := read_status(RUN).snapshot):
            print(f"{time.strftime('%X')} {description}", flush=True)
            return status
        time.sleep(1)
    log_path = TEMP_DIRECTORY / "head/home/kosumi/console.log"
    log_text = log_path.read_text() if log_path.exists() else f"{log_path} does not exist"
    sys.exit(f"timeout after {timeout_seconds} s waiting until {description}: {status}\n{log_text}")


def count_node_games(status, name):
    return sum(actor.games for actor in status.actors if actor.node == ADDRESSES[name])


def count_stored_worker_games(status):
    """Returns a lower bound: the stored game count minus the games played on the head."""
    return status.games - count_node_games(status, "head")


def run_ray(command, *arguments):
    subprocess.run(
        [*RAY_COMMAND, command, TEMP_DIRECTORY / "cluster.yaml", *arguments], cwd=ROOT, check=True
    )


def clear_launcher_temp_directory():
    shutil.rmtree(LAUNCHER_TEMP_DIRECTORY)
    LAUNCHER_TEMP_DIRECTORY.mkdir()


def run_documented_command(task, *options):
    """Runs the command in the first `task` row of docs/cluster.md, and returns its stdout."""
    clear_launcher_temp_directory()
    guide = (ROOT / "docs/cluster.md").read_text()
    command = re.search(rf"^\| {task} \| `ray ([^`]+)`", guide, re.MULTILINE)[1]
    return subprocess.run(
        [*RAY_COMMAND, *shlex.split(command), *options],
        cwd=TEMP_DIRECTORY,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def kill_node(name, node):
    node.kill()
    node.wait()
    # The kernel may already have deleted the veth pair with the network namespace.
    subprocess.run(["ip", "link", "delete", f"{name}0"], check=False)


def resume_run(description):
    start_count = len(list(RUN.starts.read_entries()))
    clear_launcher_temp_directory()
    run_ray("up", "--yes")
    initial_status = wait_until(
        "the run is live",
        lambda _: RUN.is_live() and len(list(RUN.starts.read_entries())) == start_count + 1,
    )
    wait_until(
        description,
        lambda status: (
            status.reason is None
            and status.steps > initial_status.steps
            and count_node_games(status, "worker")
        ),
    )


def can_connect(**variables):
    client = f"ray._raylet.GcsClient(address='{ADDRESSES['head']}:6379')"
    probe = f"import ray; {client}.get_all_node_info(5)"
    result = subprocess.run(
        [sys.executable, "-c", probe], env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0 or "uthenticat" in result.stderr, result.stderr
    return result.returncode == 0


assert os.getpid() == 1, "expected PID 1 in a new PID namespace"
assert not run_command("ip link show up"), "expected a new network namespace with no links up"
assert not run_command("ip route show default"), "expected no default route"

CACHE_DIRECTORY = platformdirs.user_cache_path(ensure_exists=True)
RUN = RunDirectory(TEMP_DIRECTORY / "head/home/kosumi/run")
for variable in [name for name in os.environ if name.startswith("RAY_") or "proxy" in name.lower()]:
    del os.environ[variable]
(home := TEMP_DIRECTORY / "home").mkdir()
LAUNCHER_TEMP_DIRECTORY.mkdir()
os.environ.update(
    HOME=str(home),
    TMPDIR=str(LAUNCHER_TEMP_DIRECTORY),
    RAY_TMPDIR=str(LAUNCHER_TEMP_DIRECTORY),
    RAY_USAGE_STATS_ENABLED="0",
)
for command in ("link set lo up", "link add bridge0 up type bridge"):
    run_command(f"ip {command}")
run_command(f"ip address add {ADDRESSES['launcher']}/24 dev bridge0")
run_command(f"ssh-keygen -q -t ed25519 -N '' -f {shlex.quote(str(KEY_PATH))}")
for node_name in ("head", "worker"):
    prepare_node(node_name)
head, worker = start_node("head"), start_node("worker")

config_text = (ROOT / "cluster.yaml").read_text()
for placeholder, value in {
    "HEAD_ADDRESS": ADDRESSES["head"],
    "WORKER_ADDRESS": ADDRESSES["worker"],
    "SSH_USER": "root",
    "~/.ssh/kosumi_cluster": str(KEY_PATH),
}.items():
    assert placeholder in config_text
    config_text = config_text.replace(placeholder, value)
(TEMP_DIRECTORY / "cluster.yaml").write_text(config_text)
run_ray("up", "--yes")

wait_until("the worker's games are stored", lambda status: count_stored_worker_games(status) > 0)
wait_until("a model is promoted", lambda status: status.promotions > 0)

(unauthorized_home := TEMP_DIRECTORY / "unauthorized_home").mkdir()
assert can_connect(RAY_AUTH_MODE="token")
assert not can_connect(RAY_AUTH_MODE="disabled", HOME=str(unauthorized_home))
assert not can_connect(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="0" * 64, HOME=str(unauthorized_home))

kill_node("worker", worker)
status_after_failure = wait_until(
    "no actor runs on the worker",
    lambda status: all(actor.node == ADDRESSES["head"] for actor in status.actors),
)
wait_until(
    "training continues",
    lambda status: (
        status.games > status_after_failure.games + 20
        and status.steps > status_after_failure.steps + 10
    ),
)

worker = start_node("worker")
wait_until(
    "the restarted worker stores games",
    lambda status: (
        count_node_games(status, "worker")
        and count_stored_worker_games(status) > count_stored_worker_games(status_after_failure) + 10
    ),
)

resume_run("a second ray up resumes the run")

kill_node("head", head)
head = start_node("head")
resume_run("ray up resumes the run after the head reboots")

assert "games" in run_documented_command("Show the status").lower()

assert RUN.is_live()
output = run_documented_command("Stop training and Ray", "--yes")
assert "Stopped the run" in output, output
assert not RUN.is_live()
assert subprocess.run(["pgrep", "--runstates", "D,R,S", "gcs_server"]).returncode == 1

run_documented_command("Download all models")
assert load_model(TEMP_DIRECTORY / "farm").graph == load_model(RUN.path).graph
