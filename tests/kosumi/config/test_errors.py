"""The messages for unknown keys and invalid values."""

import pytest

from go_engine.common.errors import KosumiError
from kosumi.config.loading import parse_assignments
from kosumi.config.schema import Config


def get_error_message(assignment):
    with pytest.raises(KosumiError) as error:
        Config().with_overrides(parse_assignments([assignment]))
    message = str(error.value)
    assert "\n" not in message
    return message


@pytest.mark.parametrize(
    ("key", "expected_key"),
    [
        # Misspelled keys, and keys in the wrong table
        ("learner.bacth", "learner.batch"),
        ("selfplay.visits", "selfplay.search.visits"),
        ("learner.optimizer.rate", "learner.optimiser.rate"),
        ("stages.size", "stages"),
        # Terms from torch
        ("learner.lr", "learner.optimiser.rate"),
        ("learner.learning_rate", "learner.optimiser.rate"),
        ("learner.lr_decay", "learner.schedule.easing_steps"),
        ("learner.optimizer", "learner.optimiser.method"),
        ("batch_size", "learner.batch"),
        ("weight_decay", "learner.optimiser.muon_decay"),
        ("ema", "learner.averaging"),
        ("world_size", "learner.ranks"),
        ("gradient_checkpointing", "learner.recompute"),
        # Terms from KataGo and mctx
        ("cpuct", "selfplay.search.exploration"),
        ("c_puct", "selfplay.search.exploration"),
        ("selfplay.search.cpuct", "selfplay.search.exploration"),
        ("gate.search.cpuct", "gate.search.exploration"),
        ("fpu", "selfplay.search.untried_penalty"),
        ("fpuReductionMax", "selfplay.search.untried_penalty"),
        ("lcbStdevs", "selfplay.search.caution"),
        ("maxMovesPerGame", "selfplay.move_cap"),
        ("maxVisits", "selfplay.search.visits"),
        ("num_simulations", "selfplay.search.visits"),
        ("max_num_considered_actions", "selfplay.search.considered_moves"),
    ],
)
def test_unknown_key_suggests_a_setting(key, expected_key):
    assert f"{key!r}: did you mean {expected_key}?" in get_error_message(f"{key}=1")


@pytest.mark.parametrize("key", ["zzz", "epochs", "", "."])
def test_unrelated_key_suggests_the_config_command(key):
    assert "kosumi config WORD" in get_error_message(f"{key}=1")


@pytest.mark.parametrize(
    ("assignment", "expected_message"),
    [
        ("learner.batch=0", "learner.batch = 0: input should be greater"),
        ("learner.batch=many", "learner.batch = 'many'"),
        ("learner.optimiser.rate=nan", "finite"),
        ("learner.optimiser=sgd", "learner.optimiser is a table"),
        ("model.size=4", "model.size"),
        ("model.komi=7.3", "multiple of 0.5"),
        ("model.network.planes=history", "tactical or extended planes"),
        ("selfplay.smaller_boards=[9, 23]", "smaller_boards[1]: input should be less"),
        ("stages=[{size=7}]", "stages[0].positions: field required"),
        ("stages=[{positions=9}, {positions=3}]", "3 follows 9"),
        ("visits", "KEY=VALUE"),
    ],
)
def test_invalid_value_is_explained(assignment, expected_message):
    assert expected_message in get_error_message(assignment)


@pytest.mark.parametrize(
    "assignment",
    ["selfplay.smaller_boards=9,13", "learner.schedule.drop_at=400000", "stages=7", "stages=[7]"],
)
def test_invalid_list_shows_a_valid_example(assignment):
    key = assignment.partition("=")[0]
    example = get_error_message(assignment).partition("expected a list, such as ")[2]
    config = Config().with_overrides(parse_assignments([f"{key}={example}"]))
    assert list(config.get_changes_from(Config())) == [key]


@pytest.mark.parametrize("template", ["{}=1", "learner.batch={}"])
def test_long_input_is_truncated(template):
    assert len(get_error_message(template.format("z" * 10_000))) < 300
