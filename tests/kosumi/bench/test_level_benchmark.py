import json

import pytest

from tests.support.programs import invoke_cli, require_program


def run_benchmark(*options):
    return json.loads(invoke_cli("bench", "levels", "--json", *options))


@pytest.mark.slow
def test_higher_levels_win_most_games():
    matches = run_benchmark("--size", 7, "--games", 8, "--gnugo-games", 0)
    assert list(matches) == [f"Level {n} against level {n - 1}" for n in range(2, 11)]
    assert {match["games"] for match in matches.values()} == {8}
    assert sum(match["wins"] for match in matches.values()) > 36


@pytest.mark.slow
def test_gnugo_plays_ascending_levels_until_one_wins():
    require_program("gnugo")
    matches = run_benchmark("--size", 5, "--games", 0, "--gnugo-games", 1)
    assert list(matches) == [f"Level {n + 1} against GNU Go" for n in range(len(matches))]
    *lower_wins, last_wins = [match["wins"] for match in matches.values()]
    assert not any(lower_wins)
    assert last_wins == 1 or len(matches) == 10
