"""Tests of `kosumi bench ladders`."""

import json

import pytest

from go_engine.network import features
from kosumi.bench.ladders import generate_problems
from tests.support.boards import encode_game
from tests.support.programs import invoke_cli, require_program


@pytest.fixture(autouse=True)
def require_gnugo():
    require_program("gnugo")


def test_ladder_planes_agree_with_gnugo_labels():
    problems = list(generate_problems(8, seed=0))
    kinds = [(problem.game.size, problem.can_escape) for problem in problems]
    assert kinds == 4 * [(13, False), (13, True), (19, False), (19, True)]
    for game, target, extension, can_escape in problems:
        planes = encode_game(game, features.EXTENDED_PLANE_COUNT)
        assert planes[features.LADDER_ESCAPES].flat[extension] == can_escape
        assert planes[features.FAILED_ESCAPES].flat[extension] != can_escape
        assert planes[features.LADDERED_STONES].flat[target] != can_escape


@pytest.mark.slow
def test_command_reports_totals_and_counts_by_board_size():
    metrics = json.loads(invoke_cli("bench", "ladders", "--count", 2, "--visits", 2, "--json"))
    for name in ("lost_ladders_extended", "working_ladders_escaped"):
        assert metrics[name] == metrics[f"{name}_13x13"] + metrics[f"{name}_19x19"] <= 2
