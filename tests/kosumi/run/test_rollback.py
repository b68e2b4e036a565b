import contextlib

import numpy as np
import pytest

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from go_engine.common.errors import KosumiError
from go_engine.common.files import DirectoryLock
from go_engine.model_io.conversion import create_random_model
from kosumi.config.schema import Config
from kosumi.model_loading import load_model
from kosumi.monitoring.report.page import render_report
from kosumi.monitoring.status import read_status
from kosumi.run.directory import RunDirectory
from kosumi.run.rollback import restore_learner
from learner.checkpoint import Checkpoint, TrainState
from tests.support.games import create_small_model
from tests.support.programs import invoke_cli, read_directory_tree


def save_checkpoints(run, step_counts, pinned_steps=()):
    for step_count in step_counts:
        checkpoint = Checkpoint(TrainState(step_count, 2 * step_count), b"%d" % step_count)
        run.save_checkpoint(checkpoint, 2, pinned_steps)


@pytest.fixture(scope="module")
def other_model():
    return create_random_model(create_small_model().spec, seed=1)


@pytest.fixture
def run(tmp_path, other_model):
    """Model 1 beats model 0, and models 2 and 3 lose to their predecessors."""
    run = RunDirectory(tmp_path)
    run.create(Config(model=other_model.spec), create_small_model())
    for number, wins in enumerate([12, 2, 2], 1):
        run.save_model(number, other_model if number == 1 else create_small_model())
        score = MatchScore(wins, 16 - wins)
        run.record_match(MatchRecord(number, 10 * number, number, number - 1, score))
    save_checkpoints(run, [25, 35])
    return run


def test_rollback_restores_the_model_and_its_rating_and_deletes_nothing(run, other_model):
    before = read_directory_tree(run.path)
    assert "model 4, a copy of model 1" in invoke_cli("rollback", "--run", run.path, "--to", 1)
    after = read_directory_tree(run.path)
    assert all(after[path].startswith(content) for path, content in before.items() if content)
    np.testing.assert_equal(load_model(run.path).weights, other_model.weights)
    assert run.recover_checkpoint() == Checkpoint(TrainState(36, 70), b"")
    assert read_status(run).snapshot.elo == pytest.approx(400 * np.log10(12.5 / 4.5), abs=0.1)
    assert "rolled back to model 1" in render_report(run)


def test_rollback_without_a_checkpoint_continues_the_step_count(run):
    for path in run.list_checkpoint_paths():
        path.unlink()
    invoke_cli("rollback", "--run", run.path, "--to", 0)
    assert run.recover_checkpoint().train_state.steps == 31


@pytest.mark.parametrize(
    ("number", "is_live", "message"),
    [
        (4, False, "from 0 to 3"),
        (2, False, "corrupt"),
        (0, False, "no model file"),
        (1, True, "stop"),
    ],
)
def test_rejected_rollback_changes_no_file(run, number, is_live, message):
    run.get_model_path(0).unlink()
    run.get_model_path(2).write_bytes(b"")
    before = read_directory_tree(run.path)
    lock = contextlib.closing(DirectoryLock(run.path)) if is_live else contextlib.nullcontext()
    with lock, pytest.raises(KosumiError, match=message):
        invoke_cli("rollback", "--run", run.path, "--to", number)
    assert read_directory_tree(run.path) == before


def test_known_good_checkpoint_survives_rotation_and_is_restored(run):
    save_checkpoints(run, range(45, 100, 10), pinned_steps=[30])
    assert [int(path.stem) for path in run.list_checkpoint_paths()] == [25, 85, 95]
    assert restore_learner(run, 30, TrainState(99, 198)) == "the checkpoint of step 25"
    assert run.recover_checkpoint() == Checkpoint(TrainState(100, 198), b"25")


def test_restore_without_a_known_good_checkpoint_uses_the_best_model(run):
    assert restore_learner(run, 20, TrainState(35)) == "the best model"
    assert run.recover_checkpoint() == Checkpoint(TrainState(36), b"")
