"""`kosumi ablate` resumes the results of release 0.18, and writes the same keys."""

import json

import pytest

from tests.compatibility.reference import (
    REFERENCE_RUN,
    assert_has_keys,
    assert_has_values,
    flatten_keys,
    read_json_lines,
    read_reference,
)
from tests.support.programs import invoke_cli

OPTIONS = (
    "--variant plain --steps 2 --games 2 --visits 1 --jobs 1 --json --set learner.batch=16 "
    "--set model.network.blocks=1 --set model.network.channels=4"
)
EXPECTED_OUTPUT = read_reference("ablate-output")
EXPECTED_RESULTS = read_json_lines(REFERENCE_RUN / "ablation/results.jsonl")


def run_ablation(run_directory, *options):
    return json.loads(invoke_cli("ablate", "--run", run_directory, *OPTIONS.split(), *options))


def test_stored_ablation_resumes_without_repeating_work(stored_run):
    actual, expected = flatten_keys(run_ablation(stored_run)), flatten_keys(EXPECTED_OUTPUT)
    assert {key: actual[key] for key in expected} == pytest.approx(expected, abs=0.01)
    assert read_json_lines(stored_run / "ablation/results.jsonl") == EXPECTED_RESULTS


def test_new_ablation_has_the_same_keys(stored_run, tmp_path):
    output_directory = tmp_path / "output"
    assert_has_keys(run_ablation(stored_run, "--out", output_directory), EXPECTED_OUTPUT)
    results = read_json_lines(output_directory / "results.jsonl")
    assert_has_values(results[0], EXPECTED_RESULTS[0])
    for actual, expected in zip(results, EXPECTED_RESULTS, strict=True):
        assert_has_keys(actual, expected)
    assert results[-1]["pair"] == ["baseline", "plain"]
    assert sum(results[-1]["score"][:3]) == 2  # wins, losses and draws
    assert {x.name for x in output_directory.iterdir()} >= {"baseline.kosumi", "plain.kosumi"}
