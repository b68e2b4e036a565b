"""Settings for a run that continues a model (`kosumi train --from`)."""

from pathlib import Path

from go_engine.model_io.model_file import Model, TrainingRecord
from go_engine.network.spec import ModelSpec
from kosumi.config.loading import DEFAULT_PRESET, list_presets, read_preset
from kosumi.config.schema import Config, FlatSettings, flatten_tables
from kosumi.model_loading import find_model
from kosumi.run.directory import RunDirectory

# Only the training recipe travels with a model. A model file must not be able to name a program
# to run (`anchor`), enable deletion, or assume the hardware that trained it.
_RECIPE_PREFIXES = (
    "growth",
    "selfplay.",
    "replay.",
    "learner.",
    "gate.",
    "farm.first_",
    "farm.candidate_steps",
    "farm.gate_share",
    "farm.closing_share",
    "farm.backlog_positions",
)
_LOCAL_KEYS = {
    "selfplay.backend",
    "selfplay.lanes",
    "replay.keep_games",
    "learner.ranks",
    "learner.micro_batch",
    "learner.precision",
}
_START_STEP = "learner.schedule.start_step"
_STEPS_PER_WARMUP_STEP = 3
_MAX_ASSUMED_STEPS = 36_000  # for a trained model that does not record its step count
_LARGE_BOARD_PRESET = "fast19"
# A trained network overfits the few games that suit random weights.
_MIN_FIRST_POSITIONS = 15_000
_MIN_WINDOW_POSITIONS = 200_000


def create_training_record(config: Config, step_count: int) -> TrainingRecord:
    """Describe a model that a run with `config` exported after `step_count` of its own steps."""
    total_steps = config.learner.schedule.start_step + step_count
    return TrainingRecord(total_steps, _select_recipe(config.to_flat_dict()))


def derive_settings(model: Model, origin: Path, base: FlatSettings | None) -> FlatSettings:
    """Return the settings for a new run that continues `model`, which was loaded from `origin`.

    `base` holds the keys of `--preset` or `--config`, and replaces the model's recorded recipe.
    """
    record = model.training or _read_record_from_run(find_model(origin))
    if base is None:
        base = _select_recipe(record.settings if record else _find_preset(model.spec))
    if record is not None:
        start_step = record.step_count
    elif model.is_trained:
        floor_step = Config().with_overrides(base).learner.schedule.floor_step
        start_step = max(1, min(floor_step, _MAX_ASSUMED_STEPS))
    else:
        start_step = 0
    return apply_origin(base, model.spec, start_step)


def apply_origin(base: FlatSettings, spec: ModelSpec, start_step: int) -> FlatSettings:
    """Combine `base` with a model's spec and step. `base` may change all but the network."""
    origin = Config(model=spec)
    values = dict(flatten_tables(spec.model_dump(), "model.")) | base
    values |= origin.get_network_settings() | {"stages": [], _START_STEP: start_step}
    if not start_step:
        return values
    config = Config().with_overrides(values)
    replay, end_at = config.replay, config.learner.schedule.end_at
    min_window = min(_MIN_WINDOW_POSITIONS, replay.window_limit)
    return values | {
        "learner.schedule.end_at": None if end_at and end_at <= start_step else end_at,
        "learner.schedule.warmup_steps": start_step // _STEPS_PER_WARMUP_STEP,
        "replay.window_start": max(replay.window_start, min_window),
        "farm.first_positions": max(config.farm.first_positions, _MIN_FIRST_POSITIONS),
    }


def get_fast_preset_name(board_size: int) -> str:
    is_small = board_size <= read_preset(DEFAULT_PRESET)["model.size"]
    return DEFAULT_PRESET if is_small else _LARGE_BOARD_PRESET


def _select_recipe(values: FlatSettings) -> FlatSettings:
    return {
        key: value
        for key, value in values.items()
        if key.startswith(_RECIPE_PREFIXES) and key not in _LOCAL_KEYS
    }


def _read_record_from_run(model_path: Path) -> TrainingRecord | None:
    """A model without a record of its own may still lie in the run that promoted it."""
    run = RunDirectory(model_path.absolute().parent.parent)
    if not (run.exists() and model_path.stem.isdecimal()):
        return None
    steps = [
        match.step_count for match in run.load_matches() if match.player == int(model_path.stem)
    ]
    return create_training_record(run.load_config(), min(steps)) if steps else None


def _find_preset(spec: ModelSpec) -> FlatSettings:
    """Return the preset with this network and board size, or else the fast one for the board."""
    for preset in map(read_preset, list_presets()):
        preset_spec = Config().with_overrides(preset).model
        if (preset_spec.size, preset_spec.network) == (spec.size, spec.network):
            return preset
    return read_preset(get_fast_preset_name(spec.size))
