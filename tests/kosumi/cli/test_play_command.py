"""`kosumi play`, run in this process with scripted input."""

import io
import re
import sys

import pytest
from sgfmill import sgf

from go_engine.common.errors import KosumiError
from tests.support.programs import ROOT, invoke_cli

# Black has captured one stone, and White is to move.
RECORD = "(;SZ[9]KM[5.5]RU[Japanese];B[ba];W[aa];B[ab])"
# Black owns four columns and White three, after two passes. White's stone at B4 is dead.
FINISHED_RECORD = "(;SZ[7]KM[0.5]RU[Chinese]AB[da:dg][bb][bf][cd]AW[ea:eg][fd][gd][bd];B[];W[])"


class TerminalInput(io.TextIOWrapper):
    def isatty(self):
        return True


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Return a function that plays in `tmp_path`, and returns the output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    (tmp_path / "my record.sgf").write_text(RECORD)
    (tmp_path / "finished.sgf").write_text(FINISHED_RECORD)

    def play(user_input, *options, stream_type=io.TextIOWrapper):
        content = user_input.encode(errors="surrogateescape")
        monkeypatch.setattr(sys, "stdin", stream_type(io.BytesIO(content), encoding="utf-8"))
        return invoke_cli("play", "--visits", 16, "--seed", 1, *options)

    return play


def read_record(path):
    return sgf.Sgf_game.from_bytes(path.read_bytes())


def test_moves_undo_and_save(play, tmp_path):
    output = play("e5\nE5\nundo\nundo\nc 3\nsave game.sgf\nsave game.sgf\n" + "pass\n" * 80)
    assert re.search(r"^ 5 ( \S |\(O\)){4} X ", output, re.MULTILINE)
    for message in ("E5 is occupied", "no move to undo", "File exists", "White wins by"):
        assert message in output
    assert ";B[cg];W[" in (tmp_path / "game.sgf").read_text()


def test_typing_mistakes_are_explained_and_play_no_move(play):
    messages_by_line = {
        "hnit": "Did you mean hint?",
        "pas": "Did you mean pass?",
        "undo 2": "Did you mean undo?",
        "i5": "no column I",
        "z99": "off the 9x9 board",
        "5e": "'5e' is not a vertex",
        "[/bold]": "'[/bold]' is not a vertex",
        "e\udcc3": "'e\ufffd' is not a vertex",
        "save": "save game.sgf",
        "save ~absent/game.sgf": "No such file",
        "load absent.sgf": "cannot load absent.sgf",
        "": "Type a point",
    }
    output = play("\n".join(messages_by_line) + "\n")
    replies = output.split("Your move: ")[1:-1]
    for reply, message in zip(replies, messages_by_line.values(), strict=True):
        assert message in reply
    assert "Kosumi plays" not in "".join(replies)


@pytest.mark.parametrize(
    ("user_input", "options"),
    [("", ["--load", "my record.sgf"]), ("load 'my record.sgf'\n", [])],
    ids=["option", "command"],
)
def test_loaded_game_keeps_its_rules_komi_and_captures(play, user_input, options):
    output = play(user_input, *options)
    assert "You are White. Komi is 5.5. The rules are Japanese." in output
    assert "Captures: Black 1, White 0" in output


def test_options_override_the_loaded_record(play, tmp_path):
    options = "--move", 2, "--colour", "black", "--rules", "chinese", "--komi", 3, "--level", 2
    output = play("save game.sgf\n", "--load", "my record.sgf", *options)
    assert "You are Black. Komi is 3. The rules are Chinese." in output
    record = read_record(tmp_path / "game.sgf")
    assert [node.get_move()[0] for node in record.get_main_sequence()[1:]] == ["b", "w"]
    assert record.get_player_name("w") == "Kosumi level 2"


def test_finished_game_can_be_saved_and_resumed_at_a_terminal(play, tmp_path):
    user_input = "a1\nsave game.sgf\nundo\nestimate\n"
    output = play(user_input, "--load", "finished.sgf", stream_type=TerminalInput)
    assert "Dead stones: B4\nBlack wins by 6.5." in output
    assert read_record(tmp_path / "game.sgf").get_root().get("RE") == "B+6.5"
    assert "Black leads by about" in output
    assert re.search(r"^ 4  b  b  X  X  O  O  O ", output, re.MULTILINE)


def test_hint_does_not_depend_on_the_level(play):
    outputs = [play("hint\n" * 3, "--level", level) for level in (1, 10)]
    hints = re.findall(r"Hint: ([A-J]\d)\.", "".join(outputs))
    assert len(hints) == 6
    assert len(set(hints)) == 1


def test_estimate_without_an_ownership_head_gives_only_the_win_rate(play):
    model_path = ROOT / "tests/compatibility/release-0.18/models/dense-history.kosumi"
    output = play("estimate\n", "--model", model_path)
    assert re.search(r"your win rate is \d+%", output)
    assert "leads by" not in output


@pytest.mark.parametrize(
    ("options", "expected_komi"),
    [("", "7.5"), ("--rules japanese", "6.5"), ("--rules korean --handicap 2", "0.5")],
)
def test_default_komi_follows_the_rules_and_handicap(play, options, expected_komi):
    assert f"Komi is {expected_komi}." in play("", *options.split())


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--move 3", "--move needs --load"),
        ("--load finished.sgf --size 9", "--size"),
        ("--load absent.sgf", "cannot load absent.sgf"),
        ("--handicap 81", "--handicap"),
        ("--komi 0.3", "komi"),
    ],
)
def test_invalid_options_are_rejected(play, options, expected_message):
    with pytest.raises(KosumiError, match=expected_message):
        play("", *options.split())
