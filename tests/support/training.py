import contextlib
import os
import signal
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from kosumi.monitoring.status import read_status
from kosumi.run.directory import RunDirectory
from tests.support.programs import KOSUMI

RAY_AGENT_NAMES = "ray::Dashboard", "ray::RuntimeEnv"
POLL_SECONDS = 0.2


class TrainingProcess:
    """A real `kosumi train` with the tiny5 preset, in its own process group."""

    def __init__(self, directory, *options, stdout=None):
        self.run = RunDirectory(directory)
        self.socket_addresses = set()
        self._output_file = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._start_time = time.time()
        self.process = psutil.Popen(
            [*KOSUMI, "train", "--run", str(directory), "--preset", "tiny5", *options],
            stdout=stdout or self._output_file,
            stderr=self._output_file,
            start_new_session=True,
            # Under nohup, the run would inherit an ignored SIGHUP, and keep ignoring it.
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        return os.pread(self._output_file.fileno(), 10**6, 0).decode()

    def wait_until(self, condition, timeout=180, record_sockets=False):
        """Return the first status snapshot of this process that satisfies `condition`."""
        deadline = time.monotonic() + timeout
        snapshot = None
        while time.monotonic() < deadline and self.process.poll() is None:
            if record_sockets:
                self._record_sockets()
            if self.run.exists():
                snapshot = read_status(self.run).snapshot
                if snapshot.time > self._start_time and condition(snapshot):
                    return snapshot
            time.sleep(POLL_SECONDS)
        pytest.fail(f"the condition was never met: {snapshot}\n{self.output}")

    def wait_for_progress(self, step_count=20):
        """Wait until every actor is running, and there are new games and training steps."""
        call_time = time.time()
        before = self.wait_until(lambda status: status.time > call_time and status.reason is None)
        return self.wait_until(
            lambda status: (
                status.games > before.games
                and status.steps > before.steps + step_count
                and all(actor.pid for actor in status.actors)
            )
        )

    def kill_actor(self, name, signal_number=signal.SIGKILL):
        """Signal the actor called `name`, and wait until it has been replaced."""
        old_pid = self.wait_for_actor(name)
        self.signal_actor(old_pid, signal_number)
        self.wait_for_actor(name, old_pid)
        assert not wait_for_exit(self._find_descendants(lambda child: child.pid == old_pid), 30)

    def wait_for_actor(self, name, old_pid=None):
        """Return the process id of the actor called `name`, once it has one but `old_pid`."""
        status = self.wait_until(lambda status: get_actor_pid(status, name) not in (None, old_pid))
        return get_actor_pid(status, name)

    def signal_actor(self, pid, signal_number):
        [process] = self._find_descendants(lambda child: child.pid == pid)
        process.send_signal(signal_number)

    def interrupt(self, signal_number=signal.SIGINT):
        """Send a signal to the whole process group, as a terminal does."""
        descendants = self.process.children(recursive=True)
        os.killpg(self.process.pid, signal_number)
        self.process.wait(120)
        self.orphans = wait_for_exit(descendants)

    def kill_driver(self, through_raylet=False):
        """Kill the driver or its raylet, and check that the run says so and leaves nothing."""
        descendants = self.process.children(recursive=True)
        [raylet] = self._find_descendants(lambda child: child.name() == "raylet")
        temporary_directory = Path(raylet.environ()["HOME"])
        assert temporary_directory.name.startswith("kosumi-")
        # Ray's two agents retry their last report for a minute before they exit.
        agents = [process for process in descendants if process.name().startswith(RAY_AGENT_NAMES)]
        (raylet if through_raylet else self.process).kill()
        assert self.process.wait(120) != 0
        orphans = wait_for_exit(set(descendants) - set(agents), timeout=60)
        for process in wait_for_exit(descendants, timeout=0):
            process.kill()
        assert not orphans
        assert "raylet" in self.output.splitlines()[-1], self.output
        assert not temporary_directory.exists()

    def kill(self):
        """Kill every process at once, as a machine failure does."""
        if self.process.poll() is None:
            for process in [*self.process.children(recursive=True), self.process]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            self.process.wait()

    def _find_descendants(self, condition):
        descendants = []
        for child in self.process.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if condition(child):
                    descendants.append(child)
        return descendants

    def _record_sockets(self):
        for process in [self.process, *self.process.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                for connection in process.net_connections("inet"):
                    for endpoint in filter(None, (connection.laddr, connection.raddr)):
                        self.socket_addresses.add((connection.status, endpoint.ip))


def get_actor_pid(status, name):
    return next((actor.pid for actor in status.actors if actor.name == name), None)


def wait_for_exit(processes, timeout=10):
    """Return the processes that are still running after `timeout` seconds."""

    def is_running(process):
        with contextlib.suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + timeout
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return list(filter(is_running, processes))
