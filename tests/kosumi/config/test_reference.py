"""The types, ranges and descriptions that are derived from the settings classes."""

import re

import pytest

from kosumi.config.reference import describe_settings, describe_tables
from kosumi.config.schedules import GrowthStage, Stage
from kosumi.config.schema import Config

SETTINGS = {setting.key: setting for setting in describe_settings(Config)}


def test_reference_lists_every_key():
    stage_keys = {f"stages[].{name}" for name in Stage.model_fields}
    growth_keys = {f"growth[].{name}" for name in GrowthStage.model_fields}
    assert SETTINGS.keys() == Config().to_flat_dict().keys() | stage_keys | growth_keys


def test_every_setting_and_table_has_a_self_contained_description():
    _, *tables = describe_tables(Config)
    for entry in [*SETTINGS.values(), *tables]:
        assert re.fullmatch(r"[A-Za-z].*[^.]\.", entry.description), entry.key
        assert not entry.description.startswith("AlphaGo Zero"), entry.key


def test_every_list_setting_has_an_example():
    for setting in SETTINGS.values():
        assert (setting.example is not None) == setting.type_name.startswith("list"), setting.key


@pytest.mark.parametrize(
    ("key", "expected_type", "expected_range"),
    [
        ("seed", "integer", ">= 0"),
        ("stages", "list of tables", ""),
        ("stages[].size", "integer or none", "5 to 19"),
        ("model.rules", "string", "tromp-taylor"),
        ("selfplay.smaller_boards", "list of integers", "5 to 19"),
        ("learner.precision", "string", "auto, float32, bfloat16, float16"),
        ("learner.recompute", "boolean", ""),
        ("learner.optimiser.momentum", "float", ">= 0 and < 1"),
        ("gate.games", "integer", "2 to 20000, multiple of 2"),
    ],
)
def test_type_and_range_match_the_field(key, expected_type, expected_range):
    assert SETTINGS[key].type_name == expected_type
    assert SETTINGS[key].range == expected_range
