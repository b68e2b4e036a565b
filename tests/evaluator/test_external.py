"""External GTP engines as players: command parsing and engine failures."""

import json
import os
import shlex
import subprocess
import sys

import numpy as np
import psutil
import pytest

from evaluator.external import GtpPlayer, get_engine_command
from evaluator.gate import Evaluator
from evaluator.match_runner import MatchRunner
from evaluator.settings import AnchorSettings
from go_engine.common.errors import KosumiError
from go_engine.rules.game import Game
from tests.support.programs import KOSUMI, run_kosumi


@pytest.mark.parametrize(
    ("statement", "timeout_seconds", "expected_message"),
    [
        ("print('? no\\n')", 60, "rejected"),
        ("exit()", 60, "exited"),
        ("pass", 0.5, "timed out"),
        ("print('= C3\\n')", 60, "played C3 at move 2, which is illegal"),
        ("print('= soon\\n')", 60, "answered genmove with 'soon'"),
    ],
)
def test_engine_failure_reports_its_cause(statement, timeout_seconds, expected_message):
    game = Game(5)
    game.play("C3")
    command = [sys.executable, "-uc", f"import sys\nfor line in sys.stdin: {statement}"]
    with (
        GtpPlayer(command, timeout_seconds) as player,
        pytest.raises(KosumiError, match=expected_message),
    ):
        player.select_moves({0: game})


def create_engine(tmp_path, failure, failing_game):
    """Return a player that resigns each game, and runs `failure` at the start of `failing_game`."""
    script = f"""
import os, sys, time
game_count = 0
for line in sys.stdin:
    game_count += line.startswith("clear_board")
    if game_count == {failing_game}:
        {failure}
    print("= resign\\n")
"""
    (tmp_path / "engine.py").write_text(script)
    return "gtp:" + shlex.join([sys.executable, "-uS", str(tmp_path / "engine.py")])


def test_match_prints_the_score_if_the_engine_crashes_in_the_last_game(tmp_path):
    engine = create_engine(tmp_path, "sys.exit('out of memory')", failing_game=4)
    options = "--games", 4, "--jobs", 1, "--json"
    result = run_kosumi("match", "random", engine, *options, cwd=tmp_path)
    assert result.returncode == 1
    assert json.loads(result.stdout)["wins"] == 3
    assert "out of memory" in result.stderr.splitlines()[-1]


def test_anchor_match_keeps_the_games_before_a_crash(tmp_path, small_model, caplog):
    engine = create_engine(tmp_path, "sys.exit(1)", failing_game=4)
    settings = AnchorSettings(opponent=engine, games=4, search={"visits": 2})
    evaluator = Evaluator("int8", np.random.SeedSequence(0))
    assert evaluator.play_anchor_match(small_model.with_size(5), settings).wins == 3
    assert "ended after 3 games" in caplog.text


def test_closing_a_match_does_not_wait_for_an_engine_that_hangs(tmp_path):
    """Ctrl-C closes the generator in the same way."""
    marker = tmp_path / "hanging"
    os.mkfifo(marker)
    hang = f"os.system(f'echo {{os.getpid()}} > {marker}'); time.sleep(900)"
    engine = create_engine(tmp_path, hang, failing_game=2)
    results = MatchRunner(("random", engine), load_model=None).play_match(2, 1, seed=0)
    next(results)
    process = psutil.Process(int(marker.read_text()))
    results.close()
    assert not process.is_running()


def test_sigterm_kills_an_engine_that_hangs(tmp_path):
    marker = tmp_path / "hanging"
    os.mkfifo(marker)
    hang = f"os.system(f'echo {{os.getpid()}} > {marker}'); time.sleep(900)"
    engine = create_engine(tmp_path, hang, failing_game=1)
    command = [*KOSUMI, "match", "random", engine, "--jobs", "1"]
    with subprocess.Popen(command, cwd=tmp_path) as match:
        engine_process = psutil.Process(int(marker.read_text()))
        match.terminate()
    assert not engine_process.is_running()


def test_engine_command_is_split_without_shell_expansion():
    assert get_engine_command("gtp:echo 'a b' $HOME; x") == ["echo", "a b", "$HOME;", "x"]


def test_missing_engine_program_is_rejected():
    with pytest.raises(KosumiError, match="program"):
        get_engine_command("gtp:no-such-engine")
