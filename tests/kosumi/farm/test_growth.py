"""A run on real Ray whose network grows by its schedule, and again on resume, to a budget."""

import json
import shutil

import pytest

from go_engine.network.shape import NetworkShape
from kosumi.model_loading import load_model
from kosumi.monitoring.status import read_status
from kosumi.run.directory import RunDirectory
from kosumi.run.startup import RunRequest, resolve_run_config
from replay.shards import read_games, read_totals
from tests.support.programs import invoke_cli
from tests.support.training import TrainingProcess


def get_best_shape(run):
    return NetworkShape.from_architecture(load_model(run.path).spec.network)


def wait_for_games_of_shape(training, shape):
    """Wait until self-play has stored a game of a promoted model that has `shape`."""
    run = training.run
    training.wait_until(lambda status: status.network == shape == get_best_shape(run))
    number = run.get_best_model_number()

    def has_game(status):
        games = read_games(run.games_directory, status.games - 1)
        return any(game.model >= number for _, game in games)

    return training.wait_until(has_game)


@pytest.mark.slow
def test_network_grows_on_resume_and_by_schedule_and_never_shrinks(finished_run, tmp_path):
    run = RunDirectory(shutil.copytree(finished_run.run.path, tmp_path / "run"))
    initial_steps = run.recover_checkpoint().train_state.steps
    position_count = read_totals(run.games_directory).position_count + 3000
    options = (
        "--set=learner.ranks=2",
        "--set=model.network.channels=24",
        f"--set=growth=[{{positions = {position_count}, blocks = 2, visits = 10}}]",
    )
    with TrainingProcess(run.path, *options) as training:
        status = wait_for_games_of_shape(training, NetworkShape(2, 24, 16))
        training.kill_driver()
    assert not status.problems
    log = run.log_path.read_text()
    assert f"to 1x24 with 16 head units, at step {initial_steps}\n" in log
    assert "grew from 1x24 with 16 head units to 2x24" in log
    assert json.loads(invoke_cli("status", "--run", run.path, "--json"))["network"]["blocks"] == 2
    continued, _ = resolve_run_config(RunRequest(tmp_path / "continued", None, {}, run.path))
    assert (continued.model.network.blocks, continued.selfplay.search.visits) == (2, 10)

    # Without the schedule, and with checkpoints from before any growth, only the best model grew.
    shutil.rmtree(run.checkpoints_directory)
    shutil.copytree(finished_run.run.checkpoints_directory, run.checkpoints_directory)
    step_budget = initial_steps + 37
    options = "--set=model.network.channels=24", "--set=farm.closing_share=1"
    with TrainingProcess(run.path, *options, f"--steps={step_budget}") as training:
        assert training.process.wait(180) == 0, training.output
    status = read_status(run).snapshot
    assert (status.network, status.problems) == (NetworkShape(2, 24, 16), [])
    # The run stops exactly at its budget, once the gate has tested the final weights.
    assert status.steps == run.load_matches()[-1].step_count == step_budget
    assert (status.reason, status.learning_rate) == ("stopped at the end of the budget", 0)
