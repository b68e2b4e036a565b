"""End-to-end tests of `kosumi gtp` with third-party clients and engines."""

import json
import re
import subprocess

import pytest

from evaluator.external import get_engine_command
from tests.support.programs import KOSUMI, ROOT, require_program, skip_or_fail
from tests.support.referee import start_referee

pytestmark = pytest.mark.slow


def test_sabaki_client_syncs_analyzes_and_finishes_game():
    if not (ROOT / "tests/clients/node_modules").is_dir():
        skip_or_fail("run npm install in tests/clients")
    engine_command = [*KOSUMI, "gtp", "--visits", "32", "--no-resign"]
    client_command = [require_program("node"), ROOT / "tests/clients/sabaki.js", *engine_command]
    process = subprocess.run(client_command, stdout=subprocess.PIPE, check=True, timeout=300)
    result = json.loads(process.stdout)
    assert result["syncedSgf"].endswith("HA[2]AB[cg][gc];W[gg];B[cc])")
    assert len(result["analysis"]) >= 3
    assert len(result["moves"]) > 20
    assert result["moves"][-2:] == ["pass", "pass"]
    assert re.fullmatch(r"[BW]\+\d+\.5", result["score"])
    assert result["exitCode"] == 0


@pytest.mark.parametrize(
    ("board_size", "colour", "rules"),
    [(9, "b", "chinese"), (9, "w", "tromp-taylor"), (13, "w", "chinese"), (19, "b", "chinese")],
)
def test_full_game_against_gnu_go_is_legal(board_size, colour, rules):
    require_program("gnugo")
    gnugo_command = [*get_engine_command("gnugo"), "--level", "1"]
    kosumi_command = [*KOSUMI, "gtp", "--visits", "32", "--no-resign", "--rules", rules]
    commands = {"b": gnugo_command, "w": gnugo_command} | {colour: kosumi_command}
    with start_referee(commands) as play_game:
        assert play_game(board_size).move_count > board_size * board_size / 4
