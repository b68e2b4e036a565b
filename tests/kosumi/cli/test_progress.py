"""The progress display, in a terminal and in a log."""

import types

import pytest

from evaluator.match import GameResult, GameSpec
from go_engine.rules.board import BLACK
from kosumi.cli.views import progress
from kosumi.cli.views.match import track_match
from kosumi.cli.views.progress import track_progress


@pytest.fixture
def log_clock(monkeypatch):
    """Select log output, and return a fake clock whose `seconds` the test advances."""
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    clock = types.SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(progress, "time", clock)
    return clock


def test_log_receives_one_line_per_interval(log_clock, capsys):
    items = []
    for item in track_progress("abcde", "Storing [red]", 5):
        items.append(item)
        log_clock.seconds += 10
    assert items == list("abcde")
    output = capsys.readouterr()
    assert output.err.splitlines() == [f"Storing [red]: {count} of 5" for count in (0, 2, 4)]
    assert not output.out


@pytest.mark.usefixtures("log_clock")
def test_error_before_first_item_logs_nothing(capsys):
    with pytest.raises(ValueError, match="invalid"):
        list(track_progress(map(int, ["invalid"]), "Parsing", 1))
    assert not capsys.readouterr().err


def test_match_progress_shows_running_score(log_clock, capsys):
    results = [GameResult(GameSpec(0, None, BLACK), result) for result in ("B+R", "0", "W+0.5")]
    for _ in track_match(results, 3):
        log_clock.seconds += 60
    assert capsys.readouterr().err.splitlines() == [
        "Playing (0-0): 0 of 3",
        "Playing (1-0): 1 of 3",
        "Playing (1.5-0.5): 2 of 3",
        "Playing (1.5-1.5): 3 of 3",
    ]


def test_terminal_shows_bar_with_title_status_and_count(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert list(track_progress("abc", "Storing [red]", 3, get_status=lambda: "2-1")) == list("abc")
    output = capsys.readouterr()
    assert "Storing [red] (2-1)" in output.err
    assert "3/3" in output.err
    assert not output.out
