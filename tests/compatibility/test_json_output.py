"""The `--json` fields of `status`, `match` and `bench` in release 0.18."""

import json

import pytest

from tests.compatibility.reference import REFERENCE_MODELS, assert_has_values, read_json
from tests.support.programs import invoke_cli

# The first field of each benchmark is a measurement that must be positive.
BENCHMARK_FIELDS = {
    "rules": ["moves_per_second"],
    "search": ["puct_400_simulations_per_second", "gumbel_16_simulations_per_second"],
    "inference": ["int8_evaluations_per_second", "cpu_evaluations_per_second"],
    "selfplay": [
        "evaluations_per_second",
        "backend",
        "operations_per_evaluation",
        "tree_share",
        "share_of_bare_backend",
        "torch_float32_evaluations_per_second",
        "times_torch_float32",
    ],
    "step": ["samples_per_second", "activation_bytes_per_sample"],
    "replay": [
        "samples_per_second",
        "positions",
        "mean_kl_divergence",
        "memory_bytes_per_position",
        "disk_bytes_per_position",
        "positions_taken_in_per_second",
        "seconds_to_resume",
    ],
    "clock": ["games", "losses_on_time", "least_seconds_left"],
    "gtp": [
        "visits_per_second",
        "seconds_to_first_reply",
        "seconds_to_first_move",
        "megabytes_by_minute",
        "selfplay_evaluations_per_second",
        "share_of_selfplay",
    ],
    "train": [
        "cpu_seconds",
        "games",
        "steps",
        "promotions",
        "gate_share",
        "tree_share",
        "evaluations_per_selfplay_second",
        "peak_megabytes",
        "megabytes_by_minute",
    ],
}


def run_json_command(*arguments):
    return json.loads(invoke_cli(*arguments, "--json"))


def assert_benchmark_fields(benchmark, output):
    expected_fields = BENCHMARK_FIELDS[benchmark]
    assert output.keys() >= set(expected_fields)
    assert output[expected_fields[0]] > 0


def test_status_reports_every_field_of_a_stored_status(stored_run):
    expected = read_json(stored_run / "status.json")
    del expected["format"], expected["version"]
    expected |= {"live": False, "best": str(max((stored_run / "models").iterdir()))}
    expected |= {"games": 20, "positions": 649}  # counted from the truncated shard
    expected["rates"] = dict.fromkeys(expected["rates"], 0.0)
    for key in ("elo", "elo_low", "elo_high"):  # fitted again, with different rounding errors
        expected[key] = pytest.approx(expected[key])
    for actor in expected["actors"]:
        actor.update(state="stopped", pid=None)
    output = run_json_command("status", "--run", stored_run)
    assert_has_values(output, expected)
    assert output["free_bytes"] > 0
    assert output["hours_of_disk"] > 0


def test_match_fields(tmp_path):
    model = REFERENCE_MODELS / "residual.kosumi"
    options = "--games", 2, "--visits", 1, "--jobs", 1, "--seed", 0, "--sgf", tmp_path
    output = run_json_command("match", model, "random", *options)
    assert_has_values(output, {"a": str(model), "b": "random", "games": 2})
    assert output["wins"] + output["losses"] + output["draws"] == 2
    assert output.keys() >= {"duplicates", "elo", "elo_low", "elo_high", "sgf"}


@pytest.mark.parametrize(
    "command",
    [
        "rules --size 5 --seconds 0.1",
        "search --size 5 --seconds 0.1",
        "inference --preset tiny5 --seconds 0.1",
        "selfplay --size 5 --blocks 1 --channels 8 --seconds 0.1",
        "step --preset tiny5 --seconds 0.1",
        pytest.param("replay --size 5 --positions 5000", marks=pytest.mark.slow),
        pytest.param("clock --size 5 --games 1 --seconds 1", marks=pytest.mark.slow),
        pytest.param("gtp --size 9 --seconds 1", marks=pytest.mark.slow),
    ],
)
def test_benchmark_fields(command):
    arguments = command.split()
    assert_benchmark_fields(arguments[0], run_json_command("bench", *arguments))


@pytest.mark.slow
@pytest.mark.usefixtures("verified_launcher")
def test_training_benchmark_fields(tmp_path):
    options = "--run", tmp_path / "run", "--preset", "tiny5", "--minutes", 0.2
    assert_benchmark_fields("train", run_json_command("bench", "train", *options))


@pytest.mark.long
def test_benchmark_suite_sections_and_fields():
    output = run_json_command("bench", "--seconds", 0.1)
    for board in ("9x9", "19x19"):
        for benchmark in ("rules", "search"):
            assert_benchmark_fields(benchmark, output[f"{benchmark} {board}"])
        replay_fields = set(BENCHMARK_FIELDS["replay"]) - {"memory_bytes_per_position"}
        assert output[f"replay {board}"].keys() >= replay_fields
        for network in ("4x32", "6x96"):
            for benchmark in ("inference", "selfplay", "step", "gtp"):
                assert_benchmark_fields(benchmark, output[f"{benchmark} {board} {network}"])
