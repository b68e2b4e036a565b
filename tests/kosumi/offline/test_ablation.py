"""The `kosumi ablate` command."""

import json

import pytest

from go_engine.common.errors import KosumiError
from tests.support.programs import invoke_cli

OPTIONS = "--steps 10 --games 4 --visits 2 --seed 0 --set learner.batch=32"


def test_ablation_rates_variants_and_resumes(run_with_games, tmp_path):
    def run_ablation(*extra_options):
        options = *OPTIONS.split(), "--set", "model.network.blocks=1", *extra_options
        return invoke_cli("ablate", "--run", run_with_games.path, "--out", tmp_path, *options)

    results = json.loads(run_ablation("--variant", "separate", "--json"))
    separate = results["separate"]
    assert separate["parameters"] == 2 * results["baseline"]["parameters"]
    assert separate["low"] < separate["elo"] < separate["high"]

    modification_time = (tmp_path / "separate.kosumi").stat().st_mtime_ns
    output = run_ablation("--variant", "separate", "--variant", "transformer")
    assert (tmp_path / "separate.kosumi").stat().st_mtime_ns == modification_time
    assert f"{separate['held_out_losses']['policy']:.3f}" in output
    assert output.count("transformer") == 2
    assert output.count("●") == 6

    with pytest.raises(KosumiError, match="other options"):
        run_ablation("--steps", 11)
