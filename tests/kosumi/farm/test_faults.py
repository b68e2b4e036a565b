"""Killed, frozen and blocked processes, a full disk and divergence, on real Ray."""

import contextlib
import fcntl
import os
import random
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

from kosumi.model_loading import load_model
from kosumi.monitoring.status import read_status
from kosumi.run.directory import RunDirectory
from replay.shards import read_games
from tests.support.programs import require_program, skip_or_fail
from tests.support.training import TrainingProcess

ACTOR_NAMES = ["self-play 0", "replay", "learner 1", "evaluator", "learner 0", "storage"]
OPTIONS = "--set=learner.ranks=2", "--set=farm.crash_limit=100"
MAX_REPLACEMENT_SECONDS = 120


class DurabilityChecker:
    """Checks that every game that status has counted stays stored, in order and exactly once."""

    def __init__(self, directory):
        self.run = RunDirectory(directory)
        self.counted_games = []
        self.promotion_count = 0

    def check_run(self):
        status = read_status(self.run).snapshot
        games = [(game.stream, game.serial) for _, game in read_games(self.run.games_directory)]
        assert games[: len(self.counted_games)] == self.counted_games
        assert len(set(games)) == len(games) >= status.games >= len(self.counted_games)
        assert status.promotions >= self.promotion_count
        assert load_model(self.run.path).spec.size == 5
        self.counted_games = games[: status.games]
        self.promotion_count = status.promotions


def block_model_write(training):
    """Make a model's temporary file a pipe that nothing drains, until its writer is replaced."""
    training.wait_until(lambda status: status.promotions > 0)
    promotion_count = training.run.get_best_model_number()
    training.wait_until(lambda status: status.promotions > promotion_count)  # sets the usual pace
    old_pid = training.wait_for_actor("storage")
    next_number = training.run.get_best_model_number() + 2  # the next one may be in progress
    paths = [training.run.get_model_path(next_number + offset) for offset in range(10)]
    paths = [path.with_name(f".{path.name}.partial") for path in paths]
    with contextlib.ExitStack() as stack:
        pipes = []
        for path in paths:
            os.mkfifo(path)
            pipes.append(os.open(path, os.O_RDWR))
            stack.callback(os.close, pipes[-1])
            fcntl.fcntl(pipes[-1], fcntl.F_SETPIPE_SZ, 4096)
        training.wait_until(lambda _: select.select(pipes, [], [], 0)[0])
        for path in paths:
            path.unlink()
        training.wait_for_actor("storage", old_pid)
    assert "save_model is blocked" in training.output


def freeze_actor(training, name):
    start_time = time.monotonic()
    training.kill_actor(name, signal.SIGSTOP)
    assert time.monotonic() - start_time < MAX_REPLACEMENT_SECONDS
    training.wait_until(
        lambda status: any(f"replacing {name} " in problem for problem in status.problems)
    )


def hang_up(training):
    """Check that SIGHUP, which a closing terminal sends to every process, loses no step."""
    training.interrupt(signal.SIGHUP)
    assert (training.process.returncode, training.orphans) == (0, [])
    status = read_status(training.run).snapshot
    assert status.reason == "stopped by SIGHUP"
    assert training.run.recover_checkpoint().train_state.steps == status.steps


FAULTS = {
    "kill": TrainingProcess.kill_actor,
    "freeze": freeze_actor,
    "block a write": block_model_write,
    "hang up": hang_up,
    "kill the driver": TrainingProcess.kill_driver,
    "kill the raylet": lambda training: training.kill_driver(through_raylet=True),
    "kill the machine": TrainingProcess.kill,
}


def check_recovery(directory, faults, *options):
    """Apply each fault, which is a key of FAULTS and its arguments, and then hang up."""
    checker = DurabilityChecker(directory)
    rng = random.Random(0)
    training = TrainingProcess(directory, *OPTIONS, *options)
    worker_starts = 1
    try:
        for fault, *arguments in faults:
            training.wait_for_progress()
            time.sleep(rng.random())
            checker.check_run()
            FAULTS[fault](training, *arguments)
            worker_starts += arguments == ["self-play 0"]
            if training.process.poll() is None:
                continue
            checker.check_run()
            checkpoint = checker.run.recover_checkpoint()
            training = TrainingProcess(directory, *OPTIONS, *options)
            worker_starts += 1
            resumed = training.wait_until(lambda status: status.reason is None)
            assert checkpoint is None or resumed.steps >= checkpoint.train_state.steps
        training.wait_for_progress()
        training.wait_until(lambda status: status.promotions > checker.promotion_count)
        hang_up(training)
    finally:
        training.kill()
    checker.check_run()
    games = [game for _, game in read_games(checker.run.games_directory)]
    assert len(checker.counted_games) == len(games)
    assert len({game.stream for game in games}) >= worker_starts, "a random stream was reused"


@pytest.mark.slow
def test_run_recovers_from_each_kind_of_fault(verified_launcher, tmp_path):
    faults = [
        ("block a write",),
        ("kill", "self-play 0"),
        ("freeze", "replay"),
        ("kill", "evaluator"),
        ("kill", "learner 1"),
        ("kill the raylet",),
    ]
    check_recovery(tmp_path / "run", faults, "--set=farm.stall_seconds=3")


@pytest.mark.long
def test_run_recovers_from_every_fault_with_the_default_timeouts(verified_launcher, tmp_path):
    kills = [("kill", name) for name in ACTOR_NAMES]
    faults = [("block a write",), *(("freeze", name) for name in ACTOR_NAMES)]
    for fault in ("hang up", "kill the driver", "kill the raylet", "kill the machine"):
        faults += [*kills, (fault,)]
    check_recovery(tmp_path / "run", faults)


@contextlib.contextmanager
def mount_small_disk(mount_point):
    """Mount a tmpfs in a new namespace, and yield its path through that namespace's process."""
    script = 'mount -t tmpfs -o size=30m tmpfs "$0" && echo mounted && read _'
    unshare = [require_program("unshare"), "--map-root-user", "--mount"]
    command = [*unshare, "sh", "-c", script, mount_point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not process.stdout.readline():
            skip_or_fail("mount namespaces are not allowed here")
        yield Path(f"/proc/{process.pid}/root{mount_point}")


@pytest.mark.slow
def test_full_disk_and_crash_loop_each_stop_the_run(verified_launcher, tmp_path):
    with mount_small_disk(tmp_path) as disk:
        checker = DurabilityChecker(disk / "run")
        with TrainingProcess(disk / "run") as training:
            training.wait_for_progress()
            with (disk / "filler").open("wb", buffering=0) as filler, contextlib.suppress(OSError):
                while True:
                    filler.write(bytes(65536))
            assert training.process.wait(120) == 1
        assert "the disk is full" in training.output.splitlines()[-1]
        assert "Traceback" not in training.output
        checker.check_run()
        (disk / "filler").unlink()
        with TrainingProcess(disk / "run", "--set=farm.crash_limit=3") as training:
            training.wait_for_progress()
            checker.check_run()
            check_crash_loop(training)


def check_crash_loop(training):
    """Check that a crash loop stops the run, and that every traceback is logged."""
    (unreadable := training.run.games_directory / "00000099999-0000009999999.shard").mkdir()
    training.signal_actor(training.wait_for_actor("replay"), signal.SIGSEGV)
    assert training.process.wait(120) == 1
    assert "failed 3 times in a row: IsADirectoryError" in training.output.splitlines()[-1]
    assert "Traceback" not in training.output
    unreadable.rmdir()
    assert "IsADirectoryError" in read_status(training.run).snapshot.reason
    log = training.run.log_path.read_text()
    # Ray forwards standard error from a thread of the actor, so the last lines may die with it.
    assert "SIGSEGV received" in log
    assert "in read_shard" in log


@pytest.mark.slow
def test_divergence_stops_the_run_before_it_saves_any_weights(verified_launcher, tmp_path):
    options = "--set", "learner.optimiser={method='sgd', rate=1e12}"
    with TrainingProcess(tmp_path, *options) as training:
        assert training.process.wait(180) == 1
    assert "no longer finite" in training.output.splitlines()[-1]
    assert training.run.get_best_model_number() == 0
    assert not list(training.run.checkpoints_directory.iterdir())
