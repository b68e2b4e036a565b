import pytest

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from kosumi.run.directory import RunDirectory
from learner.checkpoint import Checkpoint, TrainState


@pytest.fixture
def run(tmp_path):
    run = RunDirectory(tmp_path)
    run.create_subdirectories()
    return run


def test_checkpoint_retention_and_fallback_from_a_corrupt_checkpoint(run, caplog):
    for step_count in range(1, 6):
        run.save_checkpoint(Checkpoint(TrainState(step_count), b"tensors"), keep_count=3)
    *_, newest = paths = sorted(run.checkpoints_directory.iterdir())
    assert len(paths) == 3
    newest.write_bytes(newest.read_bytes().replace(b"tensorsP", b"tensorzP"))
    assert run.recover_checkpoint().train_state.steps == 4
    assert newest.name in caplog.text


def test_truncated_log_line_loses_no_other_entry(run):
    matches = [
        MatchRecord(1.0, 10, 1, 0, MatchScore(3, 1)),
        MatchRecord(2.0, 20, 1, "gnugo", MatchScore(0, 2)),
    ]
    run.record_match(matches[0])
    with (run.path / "matches.jsonl").open("ab") as file:
        file.write(b'\n{"format": "kos')
    run.record_match(matches[1])
    assert run.load_matches() == matches
