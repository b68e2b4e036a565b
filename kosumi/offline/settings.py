"""Settings for training on stored games, outside a run."""

from go_engine.common.errors import KosumiError
from go_engine.network.spec import ModelSpec
from kosumi.config.schema import Config, FlatSettings


def create_offline_config(spec: ModelSpec, step_count: int, overrides: FlatSettings) -> Config:
    """Return the default settings for `spec`, with a linear learning-rate decay over `step_count`.

    Raises:
        KosumiError: if `overrides` has an invalid setting, or one that offline training ignores.
    """
    config = Config(model=spec).with_overrides(overrides)
    for key in overrides:
        if not key.startswith(("model.network.", "learner.")) or key == "learner.ranks":
            raise KosumiError(
                f"{key} has no effect on offline training, which reads only model.network.* "
                "and learner.* (except learner.ranks)"
            )
    offline_defaults = {
        "learner.schedule.end_at": step_count,
        "learner.schedule.easing_floor": 1,
        "learner.averaging": 0,
        # Only the tactical planes include the move mask, so other networks must learn it.
        "learner.loss.candidates_only": config.model.network.has_komi_plane,
    }
    return config.with_overrides(offline_defaults | overrides)
