"""The settings keys, defaults, string values and presets of release 0.18."""

import pytest

from kosumi.config.loading import read_preset
from kosumi.config.schema import Config
from tests.compatibility.reference import assert_has_values, flatten_keys, read_reference

EXPECTED_DEFAULTS = read_reference("settings")
EXPECTED_PRESET_OVERRIDES = read_reference("presets")
PRESET_NAMES = [
    "agz9",
    "agz20",
    "agz40",
    "fast9",
    "fast19",
    "fast19-6x96",
    "fast19-20x128",
    "fast19-40x256",
    "fast19-60x384",
    "tiny5",
]
STRING_VALUES = {
    "farm.learner_device": ["auto", "cpu", "cuda"],
    "gate.test": ["not_worse", "threshold"],
    "learner.loss.value": ["cross_entropy", "squared_error"],
    "learner.optimiser.method": ["muon", "sgd"],
    "learner.precision": ["auto", "float32", "bfloat16", "float16"],
    "model.network.block": ["residual", "plain", "inception", "transformer"],
    "model.network.heads": ["pooled", "dense"],
    "model.network.planes": ["tactical", "history", "leela"],
    "model.rules": ["tromp-taylor"],
    "selfplay.backend": ["auto", "int8", "cpu", "cuda", "mps"],
}


def resolve_settings(overrides):
    return flatten_keys(Config().with_overrides(overrides).model_dump(mode="json"))


def test_every_key_keeps_its_default():
    assert_has_values(resolve_settings({}), EXPECTED_DEFAULTS)


def test_every_key_can_be_set():
    assert_has_values(resolve_settings(EXPECTED_DEFAULTS), EXPECTED_DEFAULTS)


def test_stages_keep_their_keys_and_defaults():
    first_stage = {"positions": 10, "size": 7, "visits": 4}
    settings = resolve_settings({"stages": [first_stage, {"positions": 20}]})
    expected = [first_stage, {"positions": 20, "size": None, "visits": None}]
    assert_has_values(settings["stages"], expected)


@pytest.mark.parametrize("key", STRING_VALUES)
def test_string_values_are_accepted(key):
    # Pooled heads accept only the tactical planes.
    base = {"model.network.heads": "dense"} if key == "model.network.planes" else {}
    for value in STRING_VALUES[key]:
        assert resolve_settings(base | {key: value})[key] == value


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_preset_exists_and_is_valid(name):
    assert resolve_settings(read_preset(name)).keys() >= EXPECTED_DEFAULTS.keys()


@pytest.mark.parametrize("name", EXPECTED_PRESET_OVERRIDES)
def test_alphago_zero_preset_keeps_its_values(name):
    """These presets reproduce the paper. The others may be retuned."""
    expected = EXPECTED_DEFAULTS | EXPECTED_PRESET_OVERRIDES[name]
    assert_has_values(resolve_settings(read_preset(name)), expected)
