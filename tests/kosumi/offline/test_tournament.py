"""The `kosumi tournament` command."""

import json
import shlex
import shutil

import pytest
from sgfmill import sgf

from evaluator.match_runner import MatchRunner
from go_engine.common.errors import KosumiError
from kosumi.offline.tournament_players import resolve_players
from kosumi.run.directory import RunDirectory
from tests.support.programs import invoke_cli, read_directory_tree, require_program


@pytest.fixture(autouse=True)
def create_players(run_with_games, tmp_path, monkeypatch):
    """Enter a directory with `[b]run`, whose 11 models are copies of one, and `model.kosumi`."""
    monkeypatch.chdir(tmp_path)
    run = RunDirectory(tmp_path / "[b]run")
    run.models_directory.mkdir(parents=True)
    for path in (*map(run.get_model_path, range(11)), "model.kosumi"):
        shutil.copy(run_with_games.get_model_path(0), path)


def run_tournament(*arguments):
    return invoke_cli("tournament", "--visits", 2, "--seed", 1, "--jobs", 1, *arguments)


def test_table_matches_the_saved_games(tmp_path):
    engine = "gtp:" + shlex.join([require_program("gnugo"), "--mode", "gtp", "--level", "0"])
    arguments = "random", "[b]run", engine, "--checkpoints", 2, "--games", 13, "--out", "out"
    summary = json.loads(run_tournament(*arguments, "--json"))
    rows = {row["player"]: row for row in summary["ratings"]}
    assert rows.keys() == {"random", "[b]run@5", "[b]run@10", engine}
    assert rows["random"]["elo"] < rows["[b]run@5"]["elo"]
    assert all(row["low"] < row["elo"] < row["high"] for row in rows.values())

    games = [sgf.Sgf_game.from_bytes(path.read_bytes()) for path in tmp_path.glob("out/games/*")]
    assert len(games) == summary["games"] == 13
    assert {game.get_size() for game in games} == {5}
    winners = [game.get_player_name(game.get_winner()) for game in games]
    for player, row in rows.items():
        assert sum(score["wins"] for score in row["opponents"].values()) == winners.count(player)

    table_lines = run_tournament(*arguments).splitlines()[1:]
    for line, (player, row) in zip(table_lines, rows.items(), strict=False):
        assert player in line
        assert all(f" {x['wins']}-{x['losses']}" in line for x in row["opponents"].values())


def test_interrupted_tournament_resumes_to_the_same_result(monkeypatch):
    arguments = "[b]run", "model.kosumi", "random", "--games", 10, "--json"
    expected = json.loads(run_tournament(*arguments, "--out", "uninterrupted"))
    play_match = MatchRunner.play_match
    match_seeds = []

    def play_or_interrupt(runner, game_count, thread_count, seed):
        match_seeds.append(seed)
        for game in play_match(runner, game_count, thread_count, seed):
            yield game
            if len(match_seeds) == 4:
                raise InterruptedError

    monkeypatch.setattr(MatchRunner, "play_match", play_or_interrupt)
    with pytest.raises(InterruptedError):
        run_tournament(*arguments)
    assert json.loads(run_tournament(*arguments))["ratings"] == expected["ratings"]
    assert match_seeds == [1, 2, 3, 4, 4, 5]


def test_results_of_another_model_file_are_not_resumed(small_model, tmp_path):
    arguments = "model.kosumi", "random", "--games", 2, "--size", 5, "--out", "out"
    run_tournament(*arguments)
    stored_files = read_directory_tree(tmp_path / "out")
    small_model.save(tmp_path / "model.kosumi")
    with pytest.raises(KosumiError, match="other options or inputs"):
        run_tournament(*arguments)
    assert read_directory_tree(tmp_path / "out") == stored_files


@pytest.mark.parametrize(
    ("checkpoint_count", "numbers"), [(2, [5, 10]), (3, [4, 7, 10]), (50, range(1, 11))]
)
def test_run_stands_for_evenly_spaced_models(checkpoint_count, numbers):
    players = resolve_players(["[b]run"], checkpoint_count)
    assert [player.model_number for player in players] == list(numbers)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("[b]run", "needs 2 to 200 players"),
        ("random random", "given twice"),
        ("[b]run model.kosumi random --games 3", "at least 4 for 3 players"),
        ("[b]run random missing.kosumi", "missing.kosumi"),
        ("[b]run random gtp:missing", "executable program"),
        ("[b]run random --out [b]run", "not empty"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_game(arguments, message, tmp_path):
    with pytest.raises((KosumiError, OSError), match=message):
        run_tournament(*arguments.split())
    assert not list(tmp_path.rglob("results.jsonl"))
