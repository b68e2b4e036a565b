import signal
import subprocess
import sys

import filelock
import psutil
import pytest

from kosumi.farm import process_probe
from kosumi.farm.stall_detector import StallDetector

PROBE_SECONDS = 40
DAY_SECONDS = 86_400


def get_detection_seconds(earlier_durations, get_state):
    """Return how long a call lasts until it counts as stalled, or None if a day is not enough."""
    detector = StallDetector(startup_seconds=600)
    for seconds in earlier_durations:
        detector.record_call("train", seconds)
    states = []
    for seconds in range(PROBE_SECONDS, DAY_SECONDS, PROBE_SECONDS):
        states.append(get_state(seconds))
        if detector.diagnose_call("train", seconds, states):
            return seconds
    return None


@pytest.mark.parametrize(
    ("earlier_durations", "state", "expected_seconds"),
    [
        pytest.param([], "stopped", 40, id="frozen in its first call"),
        pytest.param([3000], "stopped", 40, id="frozen in a slow step"),
        pytest.param([1], "idle", 80, id="blocked"),
        pytest.param([300] + [1] * 50, "idle", 80, id="blocked long after a compilation"),
        pytest.param([], "idle", 600, id="blocked in its first call"),
        pytest.param([60, 1], "idle", 560, id="waiting for a slow disk"),
        pytest.param([], "running", None, id="first step of a large network"),
        pytest.param([1000], "running", None, id="later step of a large network"),
        pytest.param([1], "running", 600, id="endless loop"),
    ],
)
def test_detection_time_follows_the_state_and_the_usual_duration(
    earlier_durations, state, expected_seconds
):
    assert get_detection_seconds(earlier_durations, lambda _: state) == expected_seconds


def test_single_idle_probe_does_not_count_as_blocked():
    def get_state(seconds):
        return "idle" if seconds % (2 * PROBE_SECONDS) else "running"

    assert get_detection_seconds([10], get_state) == 1000


@pytest.fixture
def start_process(monkeypatch):
    """Return a function that starts Python code. The samples are too few to judge by CPU time."""
    monkeypatch.setattr(process_probe, "_SAMPLE_INTERVAL_SECONDS", 0.001)
    processes = []

    def start(code):
        command = [sys.executable, "-IS", "-c", f"print(flush=True)\n{code}"]
        processes.append(psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        processes[-1].stdout.readline()
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def wait_for_status(process, status):
    while process.status() != status:
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not show thread states")
def test_probe_tells_running_from_stopped(start_process, tmp_path):
    process = start_process("while True: pass")
    assert process_probe.probe_process(process.pid, tmp_path / "lock") == "running"
    process.send_signal(signal.SIGSTOP)
    wait_for_status(process, psutil.STATUS_STOPPED)
    assert process_probe.probe_process(process.pid, tmp_path / "lock") == "stopped"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not show thread states")
def test_waiting_process_is_idle_unless_a_kernel_is_being_compiled(start_process, tmp_path):
    process = start_process("input()")
    wait_for_status(process, psutil.STATUS_SLEEPING)
    assert process_probe.probe_process(process.pid, tmp_path / "lock") == "idle"
    with filelock.FileLock(tmp_path / "lock"):
        assert process_probe.probe_process(process.pid, tmp_path / "lock") == "running"
