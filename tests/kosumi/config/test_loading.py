"""Presets, settings files and `--set` assignments."""

import pytest

from go_engine.common.errors import KosumiError
from kosumi.config.loading import list_presets, parse_assignments, read_preset, read_settings_file
from kosumi.config.schema import Config
from kosumi.config.values import format_value


def create_config(*assignments):
    return Config().with_overrides(parse_assignments(assignments))


@pytest.mark.parametrize("name", list_presets())
def test_preset_is_valid_and_has_an_l2_term(name):
    assert Config().with_overrides(read_preset(name)).learner.loss.l2 > 0


def test_override_keeps_the_other_defaults_of_its_table():
    changes = create_config("selfplay.search.visits = 32").get_changes_from(Config())
    assert changes == {"selfplay.search.visits": (16, 32)}


@pytest.mark.parametrize(
    ("position_count", "expected_size", "expected_visits"), [(9, 7, 4), (10, 9, 16), (20, 9, 16)]
)
def test_stage_never_increases_board_size_or_visits(position_count, expected_size, expected_visits):
    config = create_config(
        "stages=[{positions=10, size=7, visits=4}, {positions=20, size=13, visits=99}]",
        "selfplay.search.visits=16",
    ).resolve_stage(position_count)
    assert config.model.size == expected_size
    assert config.selfplay.search.visits == expected_visits


def test_assignments_accept_toml_unquoted_strings_and_none():
    config = create_config(
        "learner.optimiser.method=sgd",
        "learner.optimiser.rate=1e-3",
        "learner.schedule.drop_at=[10, 20]",
        "model.network={blocks=2, channels=8}",
        "selfplay.search.gumbel=False",
        "anchor.opponent=gtp:engine --level=3",
        "farm.keep_models=none",
    )
    assert config.learner.optimiser.method == "sgd"
    assert config.learner.optimiser.rate == 0.001
    assert type(config.learner.optimiser.rate) is float
    assert config.learner.schedule.drop_at == (10, 20)
    assert config.model.network.channels == 8
    assert config.selfplay.search.gumbel is False
    assert config.anchor.opponent == "gtp:engine --level=3"
    assert config.farm.keep_models is None


@pytest.mark.parametrize("name", list_presets())
def test_formatted_values_round_trip_through_assignments(name):
    config = Config().with_overrides(read_preset(name))
    assignments = [f"{key}={format_value(value)}" for key, value in config.to_flat_dict().items()]
    assert create_config(*assignments) == config


def test_file_with_bom_and_crlf_extends_a_preset(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_bytes('preset = "tiny5"\r\n[learner]\r\nbatch = 16  # é\r\n'.encode("utf-8-sig"))
    config = Config().with_overrides(read_settings_file(path))
    assert config.model.size == 5
    assert config.learner.batch == 16


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"[learner]\nbatch: 3", "line 2"),
        ("seed = 1".encode("utf-16"), "UTF-8"),
        (b"preset = 'fast'", "fast9"),
        pytest.param(b"#" * 2**21, "too long", id="oversized"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, content, expected_message):
    path = tmp_path / "settings.toml"
    path.write_bytes(content)
    with pytest.raises(KosumiError, match=expected_message):
        read_settings_file(path)


@pytest.mark.parametrize(
    ("assignment", "expected_literal"),
    [
        ("replay.keep_games=100.000", "= 100.000:"),
        ("replay.keep_games='100.000'", "= '100.000':"),
        ("replay.keep_games=true", "= true:"),
        ("learner.schedule.drop_at=[10, 400.000]", "= [10, 400.000]:"),
        ("stages=[{positions=140.000}]", "= [{positions = 140.000}]:"),
    ],
)
def test_integer_setting_rejects_a_decimal_point(tmp_path, assignment, expected_literal):
    path = tmp_path / "settings.toml"
    path.write_text(assignment)
    for overrides in (parse_assignments([assignment]), read_settings_file(path)):
        with pytest.raises(KosumiError, match="integer with no decimal point") as error:
            Config().with_overrides(overrides)
        assert expected_literal in str(error.value)


@pytest.mark.parametrize("text", ["100000", "100_000", "1e5"])
def test_integer_setting_accepts_unambiguous_spellings(text):
    assert create_config(f"replay.keep_games={text}").replay.keep_games == 100_000
