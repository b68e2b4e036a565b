"""`kosumi report` with several runs."""

import json
import re
from pathlib import Path

import pytest

from evaluator.history import MatchRecord
from evaluator.match import MatchScore
from go_engine.common.errors import KosumiError
from kosumi.config.schema import Config
from kosumi.monitoring.report.charts import HEIGHT, WIDTH
from kosumi.run.directory import RunDirectory
from kosumi.run.tournament_log import compute_checksum
from tests.support.programs import invoke_cli


@pytest.fixture(autouse=True)
def create_runs(tmp_path, monkeypatch):
    """`slow` takes twice the time of `<fast>` for the same samples and twice the evaluations."""
    monkeypatch.chdir(tmp_path)
    for name, seconds, batch in (("<fast>", 300, 64), ("slow", 600, 128)):
        run = RunDirectory(Path(name))
        run.models_directory.mkdir(parents=True)
        run.save_config(Config().with_overrides({"learner.batch": batch}))
        run.get_model_path(1).write_text(name)
        run.record_match(MatchRecord(seconds, 1, 1, 0, MatchScore(9, 1)))
        counters = {"seconds": seconds, "samples": 5000, "evaluations": seconds * 1000}
        for scale in (0, 1):
            entry = {key: scale * value for key, value in counters.items()}
            run.metrics.append(entry | {"steps": 0, "positions": 0, "promotions": scale})


def write_tournament(match_count=2):
    """Write version 1 of the format, in which `slow` beats `<fast>`. Its runs have since moved."""
    players = [
        {
            "name": f"old/{name}",
            "sha256": compute_checksum(Path(name, "models/000001.kosumi")),
            "model": 1,
        }
        for name in ("<fast>", "slow")
    ]
    players.append({"name": "gnugo", "sha256": None, "model": None})
    entries = [
        {"players": players, "size": 9, "komi": 7.5, "visits": 16, "seconds": None, "seed": None},
        {"pair": ["old/<fast>", "old/slow"], "score": [4, 49, 0, 0]},
        {"pair": ["old/slow", "gnugo"], "score": [10, 10, 0, 0]},
    ]
    header = {"format": "kosumi-tournament", "version": 1}
    lines = [json.dumps(header | entry) for entry in entries[: 1 + match_count]]
    Path("tournament").mkdir()
    Path("tournament/results.jsonl").write_text("\n".join(lines))


def render_page(*options):
    invoke_cli("report", "--run", "<fast>", "--run", "slow", *options)
    return Path("comparison.html").read_text()


def test_runs_share_each_axis_and_the_tournament_scale():
    write_tournament()
    page = render_page("--tournament", "tournament")
    points = re.findall(r'<circle cx="(.+?)" cy="(.+?)"', page)
    x_fractions = [float(x) / WIDTH for x, _ in points]
    assert x_fractions == [0.5, 1, 1, 1, 0.5, 1]  # by time, by samples and by evaluations
    fast_y, slow_y = (float(y) for _, y in points[:2])
    assert 0 < slow_y < fast_y < HEIGHT
    assert f'<polyline points="0.0,{slow_y} {WIDTH}.0,{slow_y} "' in page  # gnugo
    assert "<td>-278 ±" in page  # two thirds of 400 * log10(49.5 / 4.5)
    assert re.findall(r"<th><code>(.+?)</code>(.*)", page)[0][0] == "learner.batch"
    assert "<fast>" not in page
    assert 'class="warning"' not in page


def test_page_warns_of_ratings_that_are_not_on_one_scale():
    assert "not comparable" in render_page()
    write_tournament()
    Path("slow/models/000001.kosumi").write_text("another model")
    assert "slow has no Elo curve" in render_page("--tournament", "tournament")


def test_unreadable_run_is_named():
    path = Path("slow/config.json")
    path.write_text(path.read_text().replace('"batch"', '"unknown"'))
    with pytest.raises(KosumiError, match="the run slow: unknown setting"):
        render_page()


def test_unusable_tournament_is_rejected():
    with pytest.raises(KosumiError, match="not a tournament directory"):
        render_page("--tournament", "slow")
    write_tournament(match_count=1)
    with pytest.raises(KosumiError, match="too few games"):
        render_page("--tournament", "tournament")
