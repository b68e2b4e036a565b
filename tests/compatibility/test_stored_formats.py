"""A run as each released format stored it. These files never change: a new format adds a folder."""

import contextlib
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from kosumi.api import Game, load
from kosumi.monitoring.report.page import render_report
from kosumi.monitoring.status import read_status
from kosumi.run.startup import RunRequest, open_run
from learner.trainer import Trainer
from replay.buffer import ReplayBuffer
from replay.shards import read_games

STORED = sorted(Path(__file__).with_name("stored").iterdir())


class ExpectedRun(NamedTuple):
    totals: tuple  # games, positions, steps and promotions
    scores: list
    start_kinds: set
    empty_board_value: float


EXPECTED_RUNS = {
    "version-1": ExpectedRun((6, 181, 20, 1), [(7, 9)], {"standard"}, 0.133),
    "version-2": ExpectedRun(
        (12, 279, 233, 2), [(13, 3), (13, 3)], {"standard", "handicap", "opening"}, -0.736
    ),
}


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_opens_whole_and_trains_on(stored, tmp_path):
    expected = EXPECTED_RUNS[stored.name]
    with open_run(RunRequest(shutil.copytree(stored, tmp_path / "run"), None, {})) as start:
        run, config = start.run, start.config
    assert (start.problems, start.changes) == ([], {})
    status = read_status(run).snapshot
    assert (status.games, status.positions, status.steps, status.promotions) == expected.totals
    assert [match.score[:2] for match in run.load_matches()] == expected.scores
    games = [game for _, game in read_games(run.games_directory)]
    assert all(game.to_game().margin() == game.margin for game in games)
    assert {game.start.kind for game in games} == expected.start_kinds
    assert "model 1" in render_report(run)

    values = [load(run.path, backend=name).evaluate(Game(5)).value for name in ("cpu", "int8")]
    assert values == pytest.approx([expected.empty_board_value] * 2, abs=0.01)
    trainer = Trainer(start.best_model, config.learner, checkpoint=run.recover_checkpoint())
    buffer = ReplayBuffer(
        run.games_directory, config.model, config.replay, np.random.SeedSequence(0)
    )
    with contextlib.closing(buffer):
        trainer.train(buffer.sample(config.learner.batch).decode())
    assert trainer.train_state.steps == status.steps + 1
