"""The `kosumi bench curve` command."""

import json
from xml.etree import ElementTree

import pytest

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from evaluator.match_runner import MatchRunner
from go_engine.common.errors import KosumiError
from go_engine.model_io.conversion import create_random_model
from kosumi.bench.strength_curve import select_models
from kosumi.config.schema import Config
from kosumi.run.directory import RunDirectory
from tests.support.programs import invoke_cli

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def run(small_model, tmp_path):
    """Return a run that starts untrained, and promotes a trained model after 1, 2 and 8 hours."""
    run = RunDirectory(tmp_path / "run")
    run.path.mkdir()
    model = small_model.with_size(7)
    run.create(Config(model=model.spec), create_random_model(model.spec, seed=0))
    for number, hours in enumerate((1, 2, 8), 1):
        run.save_model(number, model)
        run.record_match(MatchRecord(3600 * hours, 0, number, number - 1, MatchScore(wins=2)))
    return run


def run_curve(run, *options):
    opponent = run.get_model_path(3)
    fixed_options = "--run", run.path, "--out", run.path.with_name("out"), "--visits", 4, "--json"
    return json.loads(invoke_cli("bench", "curve", opponent, *fixed_options, *options))


def test_each_time_selects_the_newest_stored_model(run):
    assert select_models(run, [7.9, 1, 1.5, 100]) == {1: 3600, 2: 7200, 3: 28_800}
    assert list(select_models(run, [])) == [0, 1, 2, 3]
    run.get_model_path(2).unlink()
    assert list(select_models(run, [3])) == [1]
    run.get_model_path(0).unlink()
    with pytest.raises(KosumiError, match="no stored model"):
        select_models(run, [0.5])


def test_curve_rises_with_strength_and_resumes_without_replaying(run, tmp_path, monkeypatch):
    options = "--games", 12, "--hours", 0, "--hours", 9, "--size", 9, "--size", 7
    points = run_curve(run, *options)
    assert points["Model 3 on 9x9"]["hours"] == 8
    assert points["Model 0 on 9x9"]["wins"] == 0 < points["Model 3 on 9x9"]["wins"]
    assert [point["wins"] + point["losses"] for point in points.values()] == [12] * 4

    chart = ElementTree.parse(tmp_path / "out" / "curve.svg")
    assert [name.text for name in chart.iter(f"{SVG}tspan")] == ["● 7x7", "● 9x9"]
    line = list(chart.iter(f"{SVG}polyline"))[1]
    first, last = ([*map(float, point.split(","))] for point in line.get("points").split())
    assert first[0] < last[0]
    assert first[1] > last[1]  # y grows downwards

    monkeypatch.delattr(MatchRunner, "play_match")
    assert run_curve(run, *options) == points
    with pytest.raises(KosumiError, match="other options"):
        run_curve(run, "--games", 14)
