import json

import pytest

from tests.support.programs import invoke_cli, require_program

pytestmark = pytest.mark.slow


def test_scoring_benchmark_agrees_with_gnu_go_and_caches_its_game(tmp_path):
    require_program("gnugo")
    arguments = ("bench", "scoring", "--games", 1, "--cache", tmp_path, "--json")
    metrics = json.loads(invoke_cli(*arguments))
    assert metrics["japanese_within_one_point"] == metrics["chinese_within_one_point"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["level-0-seed-1.json"]


def test_passing_benchmark_reports_no_loss():
    require_program("gnugo")
    metrics = json.loads(invoke_cli("bench", "passing", "--games", 2, "--visits", 8, "--json"))
    assert metrics["games"] == 2
    assert metrics["seeds_passed_into_loss"] == []
