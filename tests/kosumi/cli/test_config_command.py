"""The `kosumi config` command."""

import json

import pytest

from go_engine.common.errors import KosumiError
from kosumi.config.default_preset import choose_preset
from kosumi.config.loading import read_preset
from kosumi.config.schema import Config
from kosumi.run.directory import RunDirectory
from tests.support.programs import ROOT, invoke_cli


def query_settings(*arguments):
    return json.loads(invoke_cli("config", *arguments, "--json"))


@pytest.mark.parametrize("preset", [None, "agz20"])
def test_values_are_those_of_the_preset(preset):
    settings = query_settings("--preset", preset) if preset else query_settings()
    values = read_preset(preset or choose_preset({}).name)
    expected_values = Config().with_overrides(values).to_flat_dict()
    assert {key: settings[key]["value"] for key in expected_values} == expected_values


def test_values_are_those_of_the_run(tmp_path):
    stages = [{"positions": 10, "size": 7}, {"positions": 20}]
    RunDirectory(tmp_path).save_config(Config().with_overrides({"seed": 123, "stages": stages}))
    settings = query_settings("--run", tmp_path)
    assert settings["seed"]["value"] == 123
    assert settings["stages[].size"]["value"] == [7, None]


def test_text_and_json_show_value_type_range_and_description():
    entry = query_settings("learner.batch", "--preset", "fast9")["learner.batch"]
    assert entry.pop("description").startswith("Batch size")
    assert entry == {"value": 128, "type": "integer", "range": "2 to 65536"}
    text = invoke_cli("config", "--preset", "fast9")
    assert "learner.batch = 128  (integer: 2 to 65536)\n    Batch size" in text


@pytest.mark.parametrize(
    ("query", "expected_key", "excluded_key"),
    [
        ("Learning Rate", "learner.optimiser.rate", "gate.error_rate"),
        ("learning_rate", "learner.optimiser.rate", "gate.error_rate"),
        ("cpuct", "gate.search.exploration", "gate.search.gumbel"),
        ("ema", "learner.averaging", "replay.outcome_weight"),
        ("resign", "selfplay.resignation.games", "gate.games"),
        ("gate.search", "gate.search.visits", "selfplay.search.visits"),
    ],
)
def test_query_searches_keys_and_descriptions(query, expected_key, excluded_key):
    settings = query_settings(query)
    assert expected_key in settings
    assert excluded_key not in settings


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("zzz", "no setting has 'zzz' in its key or description"),
        ("num_simulations", "did you mean selfplay.search.visits"),
        ("--preset fats9", "fast9"),
        ("--preset fast9 --run absent-run", "mutually exclusive"),
        ("--run absent-run", "absent-run"),
        ("--markdown --json", "cannot be combined"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected_message):
    with pytest.raises(KosumiError, match=expected_message):
        invoke_cli("config", *arguments.split())


def test_settings_page_is_up_to_date():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert page == invoke_cli("config", "--markdown"), (
        "run `kosumi config --markdown > docs/settings.md`"
    )
