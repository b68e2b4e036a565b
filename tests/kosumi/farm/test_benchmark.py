import json

import pytest

from tests.support.programs import run_kosumi


@pytest.mark.slow
def test_farm_benchmark_runs_the_loop_with_simulated_roles(verified_launcher):
    options = "--size=5", "--workers=2", "--rate=5000", "--seconds=3", "--json"
    result = run_kosumi("bench", "farm", *options)
    assert result.returncode == 0, result.stderr
    metrics = json.loads(result.stdout)
    parts = [metrics[f"{role}_microseconds_per_position"] for role in ("driver", "replay")]
    assert metrics["head_microseconds_per_position"] == pytest.approx(sum(parts))
    assert min(*parts, metrics["positions_per_second"], metrics["samples_per_position"]) > 0
