"""The command line, run as a subprocess."""

import json
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from sgfmill import sgf, sgf_moves

from kosumi.model_loading import BUNDLED_MODEL, load_model
from tests.support.programs import (
    KOSUMI,
    ROOT,
    assert_rejected,
    invoke_cli,
    read_directory_tree,
    run_kosumi,
)


def list_imported_modules(*arguments, **subprocess_options):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *KOSUMI[1:], *arguments],
        capture_output=True,
        text=True,
        check=True,
        **subprocess_options,
    )
    return set(re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE))


def test_version_option_prints_the_project_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    result = run_kosumi("--version")
    assert result.returncode == 0
    assert result.stdout == f"kosumi {version}\n"


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("train --run new --set learner.bacth=1", "learner.batch"),
        ("train --run new --preset fats9", "fast9"),
        ("train --run new --config absent.toml", "absent.toml"),
        ("train --run new --minutes 0", "--minutes"),
        ("train --run new --minutes soon", "--minutes"),
        ("train --run new --from truncated.kosumi", "truncated.kosumi"),
        ("train --run truncated.kosumi", "truncated.kosumi"),
        ("status --run absent-run", "absent-run"),
        ("gtp --model absent", "absent"),
        ("gtp --model truncated.kosumi", "truncated.kosumi"),
        ("gtp --rules no-such-rules", "no-such-rules"),
        ("gtp --level 11", "--level"),
        ("match truncated.kosumi random", "truncated.kosumi"),
        ("match random gtp:no-such-engine", "no-such-engine"),
        ("match random random --size 30", "from 5 to 19"),
        ("match random random --size 7 --handicap 5", "at most 4"),
        ("init --out truncated.kosumi", "already exists"),
        ("train", "--run"),
        ("export truncated.kosumi --out new", "truncated.kosumi"),
        ("import truncated.kosumi --out truncated.kosumi", "already exists"),
        ("prune truncated.kosumi --out new", "--channels"),
        ("prune truncated.kosumi --out new --sparsity 50", "--sparsity"),
        ("ablate --run absent-run", "absent-run"),
    ],
)
def test_invalid_input_prints_one_line_and_changes_no_files(tmp_path, command, expected_message):
    (tmp_path / "truncated.kosumi").write_bytes(BUNDLED_MODEL.read_bytes()[:-100])
    original_files = read_directory_tree(tmp_path)
    assert_rejected(run_kosumi(*command.split(), cwd=tmp_path, input=""), expected_message)
    assert read_directory_tree(tmp_path) == original_files


def test_initialized_model_plays_a_match_that_saves_sgf_files(tmp_path):
    model_path = tmp_path / "odd ] name"
    assert run_kosumi("init", "--preset", "tiny5", "--out", model_path).returncode == 0
    assert load_model(model_path).spec.size == 5
    options = "--games", 6, "--visits", 16, "--komi", 0.5, "--json"
    result = run_kosumi("match", model_path, BUNDLED_MODEL, *options, cwd=tmp_path)
    summary = json.loads(result.stdout)
    win_count = 0
    for path in (tmp_path / summary["sgf"]).iterdir():
        game = sgf.Sgf_game.from_bytes(path.read_bytes())
        board, moves = sgf_moves.get_setup_and_moves(game)
        for colour, point in moves:
            if point is not None:
                board.play(*point, colour)
        assert game.get_winner() == ("b" if board.area_score() > 0.5 else "w")
        win_count += game.get_player_name(game.get_winner()) == str(model_path)
    assert (summary["wins"], summary["losses"]) == (win_count, 6 - win_count)


def test_handicap_match_gives_the_second_player_the_stones(tmp_path):
    options = "--handicap", 4, "--games", 3, "--visits", 4, "--sgf", tmp_path, "--json"
    summary = json.loads(invoke_cli("match", BUNDLED_MODEL, "random", "--size", 9, *options))
    assert (summary["wins"], summary["duplicates"]) == (3, 0)
    games = [sgf.Sgf_game.from_bytes(path.read_bytes()) for path in tmp_path.glob("*/*.sgf")]
    assert len(games) == 3
    for game in games:
        assert (game.get_player_name("b"), game.get_handicap()) == ("random", 4)
        assert game.get_komi() == 0.5
        assert game.get_root().get_setup_stones()[0] == {(2, 2), (2, 6), (6, 2), (6, 6)}
        assert game.get_main_sequence()[1].get_move()[0] == "w"


def test_match_with_a_time_limit_per_move(tmp_path):
    options = "--seconds", 0.002, "--games", 2, "--size", 7, "--komi", 0.5, "--json"
    result = run_kosumi("match", BUNDLED_MODEL, "random", *options, cwd=tmp_path)
    assert json.loads(result.stdout)["wins"] == 2


def test_match_with_kosumi_gtp_as_external_engine(tmp_path):
    engine = "gtp:" + shlex.join([*KOSUMI, "gtp", "--visits", "16", "--rules", "tromp-taylor"])
    result = run_kosumi("match", engine, "random", "--games", 2, "--jobs", 1, cwd=tmp_path)
    assert "won 2, lost 0" in result.stdout


@pytest.mark.parametrize(
    "command",
    [["gtp"], ["match", BUNDLED_MODEL, "random", "--games", "1", "--visits", "1"]],
    ids=["gtp", "match"],
)
def test_playing_imports_neither_ray_nor_torch(tmp_path, command):
    modules = list_imported_modules(
        *command, "--backend", "int8", input="genmove b\n", cwd=tmp_path
    )
    assert "numba" in modules
    assert not modules & {"ray", "torch"}


def test_gtp_uses_the_given_name_and_rules():
    options = "--name", "KataGo\n\nKosumi", "--rules", "Korean"
    output = run_kosumi("gtp", *options, input="name\nprintsgf\n").stdout
    assert output.startswith("= KataGo Kosumi\n\n= (;")
    assert "RU[Korean]" in output


def test_help_imports_no_numerical_library():
    modules = list_imported_modules("--help")
    assert "typer" in modules
    assert not modules & {"numba", "numpy", "ray", "torch"}


def test_documented_python_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1])
    assert re.search(r"best move [A-J]\d", capsys.readouterr().out)
