"""Short runs on real Ray, and the files that they write."""

import io
import ipaddress
import itertools
import json
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
import torch
from sgfmill import sgf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from evaluator.gate import Evaluator
from evaluator.settings import GateSettings
from kosumi.model_loading import load_model
from kosumi.monitoring.status import read_status
from kosumi.run.directory import RunDirectory
from replay.record import GameRecord
from replay.shards import read_games
from selfplay.worker import SelfPlayWorker
from tests.support.programs import assert_rejected, require_program, run_kosumi
from tests.support.training import TrainingProcess


@pytest.fixture
def run_copy(finished_run, tmp_path):
    return RunDirectory(shutil.copytree(finished_run.run.path, tmp_path / "run"))


def read_records(run):
    return [record for _, record in read_games(run.games_directory)]


def is_resigned(record):
    return b"+R]" in record.to_sgf("")


def list_promotions(run):
    return [match for match in run.load_matches() if not match.was_rejected]


def test_sigint_stops_cleanly_and_prints_the_next_steps(finished_run):
    assert finished_run.process.returncode == 0, finished_run.output
    assert "Traceback" not in finished_run.output
    assert "gtp --model" in finished_run.output
    assert not finished_run.orphans
    status = read_status(finished_run.run).snapshot
    assert status.reason == "stopped by SIGINT"
    assert finished_run.run.recover_checkpoint().train_state.steps == status.steps


def test_log_records_actor_starts_promotions_and_the_stop(finished_run):
    log = finished_run.run.log_path.read_text()
    for event in ("started learner 1 on", "promoted model 4", "stopped by SIGINT"):
        assert event in log
    assert "autoscaler" not in log


def test_every_socket_is_on_loopback(finished_run):
    assert {"LISTEN", "ESTABLISHED"} <= {state for state, _ in finished_run.socket_addresses}
    for state, address in finished_run.socket_addresses:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback, (state, address)


def test_second_start_in_a_live_directory_is_rejected(finished_run):
    assert_rejected(finished_run.second_start, "in use")
    assert finished_run.run.load_config().learner.batch == 64
    assert len(list(finished_run.run.starts.read_entries())) == 1


def test_best_model_beats_the_initial_model(finished_run):
    run = finished_run.run
    models = load_model(run.path), load_model(run.get_model_path(0))
    gate = GateSettings(test="threshold", games=60, wave=60)
    evaluator = Evaluator("auto", np.random.SeedSequence(0))
    assert evaluator.evaluate_candidate(*models, gate).score.wins > 36


def test_self_play_switches_to_promoted_models(finished_run):
    model_numbers = [record.model for record in read_records(finished_run.run)]
    assert model_numbers[0] == 0
    assert model_numbers[-1] >= 2


def test_self_play_holds_the_sample_to_insert_ratio(finished_run):
    """The limit is 4,000 positions or 1.5 s of training, and self-play checks it every 0.5 s."""
    status = read_status(finished_run.run).snapshot
    positions_per_second = status.positions / status.selfplay_seconds
    assert 0 <= status.positions - status.samples / 2 < 4000 + 2 * positions_per_second


@pytest.mark.slow
def test_self_play_uses_only_promoted_models(verified_launcher, tmp_path):
    """If the gate rejects every candidate, the games are exactly those of the initial weights."""
    settings = (
        "gate={test='threshold', threshold=0.999, games=100, wave=100}",
        "learner.optimiser={rate=1e-5, adam_rate=1e-5}",  # or a candidate could win every game
        "farm.gate_share=1",
    )
    with TrainingProcess(tmp_path, *(f"--set={setting}" for setting in settings)) as training:
        training.wait_until(lambda _: len(training.run.load_matches()) >= 2)
        training.wait_for_progress()
        training.interrupt()
    assert not list_promotions(training.run)
    records = read_records(training.run)
    stored = [record.to_bytes() for record in records if record.stream == records[0].stream]
    config = training.run.load_config()

    def replay_worker(seed):
        worker = SelfPlayWorker(
            load_model(training.run.get_model_path(0)), 0, config.selfplay, seed
        )
        while True:
            yield from worker.play(0.01).games

    # The driver gives each actor the next seed, in the order in which they start.
    actor_count = len(read_status(training.run).snapshot.actors)
    seeds = np.random.SeedSequence(config.seed, spawn_key=(0,)).spawn(actor_count)
    for games in map(replay_worker, seeds):
        if GameRecord.from_bytes(first_game := next(games)).stream == records[0].stream:
            assert [first_game, *itertools.islice(games, len(stored) - 1)] == stored
            return
    pytest.fail("no seed reproduces the stored stream")


def test_status_counts_the_stored_games(finished_run):
    run = finished_run.run
    status = json.loads(run_kosumi("status", "--run", run.path, "--json").stdout)
    move_counts = [len(record.moves) for record in read_records(run)]
    assert (status["games"], status["positions"]) == (len(move_counts), sum(move_counts))
    assert sum(actor["games"] for actor in status["actors"]) == status["games"]
    assert status["best"] == str(run.get_model_path(status["promotions"]))
    assert status["hours_of_disk"] > 0
    assert all(0 < status["busy_shares"][role] <= 1 for role in ("self-play", "learner", "replay"))
    assert set(status["losses"]["training"]) == {"policy", "value", "l2", "ownership"}
    output = run_kosumi("status", "--run", run.path).stdout
    assert all(word in output for word in ("SIGINT", "Elo", "learner 1", "an hour"))


def test_tensorboard_reads_the_events(finished_run):
    events = EventAccumulator(str(finished_run.run.tensorboard_directory)).Reload()
    assert {"elo", "losses/training/l2", "rates/games"} <= set(events.Tags()["scalars"])
    assert events.Scalars("games")[-1].value == read_status(finished_run.run).snapshot.games


def test_games_are_exported_as_sgf(finished_run, tmp_path):
    run_kosumi("games", "--run", finished_run.run.path, "--out", tmp_path, "--last", 5)
    records = read_records(finished_run.run)[-5:]
    for path, record in zip(sorted(tmp_path.iterdir()), records, strict=True):
        game = sgf.Sgf_game.from_bytes(path.read_bytes())
        assert len(game.get_main_sequence()) == len(record.moves) + 1
        assert game.get_komi() == record.komi


def test_run_resumes_with_corrupt_files_and_new_settings_until_stopped(run_copy):
    run = run_copy
    before = read_status(run).snapshot
    corrupt_checkpoint = run.checkpoints_directory / f"{before.steps + 1:012}.checkpoint"
    corrupt_checkpoint.write_bytes(b"PK")
    truncated_shard = max(run.games_directory.iterdir())
    with truncated_shard.open("ab") as file:
        file.write(b"\x89KSG half a game")
    require_program("gnugo")
    anchor = "anchor={opponent='gnugo', games=2, every_minutes=0.01, elo=1800, search.visits=4}"
    with TrainingProcess(run.path, "--set=selfplay.search.visits=6", "--set", anchor) as training:
        training.wait_until(
            lambda status: status.promotions > before.promotions and status.elo > 900
        )
        training.wait_until(lambda _: any(match.is_anchor for match in run.load_matches()))
        assert run_kosumi("stop", "--run", run.path).returncode == 0
        assert training.process.wait(30) == 0
    assert "visits changes from 8 to 6" in training.output
    after = read_status(run).snapshot
    for path in (corrupt_checkpoint, truncated_shard):
        assert path.name in training.output
        assert any(path.name in problem for problem in after.problems)
    assert after.steps > before.steps
    assert after.seconds > before.seconds
    games = [(record.stream, record.serial) for record in read_records(run)]
    assert len(set(games)) == len(games) == after.games > before.games


def read_learning_rate_factor(run):
    """Return the learning rate of the run's last step, divided by the scheduled rate."""
    checkpoint = run.recover_checkpoint()
    settings = run.load_config().learner
    [group] = torch.load(io.BytesIO(checkpoint.tensors))["optimiser"]["muon"]["param_groups"]
    schedule_factor = settings.schedule.get_lr_factor(checkpoint.train_state.steps - 1)
    return group["lr"] / (settings.optimiser.rate * schedule_factor)


def close_output(training):
    """Check that the run stops, and loses no step, once nothing reads its output."""
    training.process.stdout.close()
    training.signal_actor(training.wait_for_actor("self-play 0"), signal.SIGKILL)  # prints a line
    assert (training.process.wait(120), training.output) == (0, "")
    status = read_status(training.run).snapshot
    assert status.reason == "stopped because standard output was closed"
    assert training.run.recover_checkpoint().train_state.steps == status.steps


@pytest.mark.slow
def test_learning_rate_decays_until_a_deadline_and_the_best_model_alone_resumes(run_copy):
    run = run_copy
    options = "--set", "farm.closing_share=1"
    with TrainingProcess(run.path, *options, "--minutes", "0.7") as training:
        assert training.process.wait(180) == 0, training.output
    assert read_learning_rate_factor(run) < 0.5

    before = read_status(run).snapshot
    last_promotion_step = max(match.step_count for match in list_promotions(run))
    for directory in (run.games_directory, run.checkpoints_directory, run.tensorboard_directory):
        shutil.rmtree(directory)
    with TrainingProcess(run.path, *options, stdout=subprocess.PIPE) as training:
        after = training.wait_until(lambda status: "training" in status.losses)
        close_output(training)
    assert after.steps > last_promotion_step
    assert after.promotions >= before.promotions
    assert read_learning_rate_factor(run) == pytest.approx(1)


@pytest.mark.slow
def test_run_advances_stages_and_resigns_after_calibration(verified_launcher, tmp_path):
    settings = (
        "model.size=7",
        "stages=[{positions=6000, size=5}]",
        "selfplay.smaller_boards=[6]",
        "selfplay.resignation={enabled=true, false_rate=0.2, played_out_share=0.5}",
    )
    with TrainingProcess(tmp_path, *(f"--set={setting}" for setting in settings)) as training:
        training.wait_until(
            lambda status: (
                status.resignation.checked > 20
                and {record.size for record in read_records(training.run)} == {5, 6, 7}
            )
        )
        training.wait_until(lambda _: any(map(is_resigned, read_records(training.run))))
        training.interrupt()
    assert training.process.returncode == 0, training.output
    records = read_records(training.run)
    sizes = [size for size, _ in itertools.groupby(record.size for record in records)]
    assert (sizes[0], set(sizes[1:])) == (5, {6, 7})
    output = run_kosumi("status", "--run", tmp_path).stdout
    assert re.search(r"below -0\.\d+; false in [\d.]+% of", output)
