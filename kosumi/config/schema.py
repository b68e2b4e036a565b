"""A run's complete settings, and their conversion between nested tables and dotted keys."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field, ValidationError, field_validator

from evaluator.settings import AnchorSettings, GateSettings
from go_engine.common.errors import KosumiError
from go_engine.common.settings import Settings
from go_engine.network.shape import NetworkShape, grow_architecture
from go_engine.network.spec import ModelSpec
from go_engine.rules.board import MAX_SIZE
from go_engine.search.settings import MAX_VISITS
from kosumi.config.errors import format_invalid_value, format_unknown_key
from kosumi.config.farm_settings import FarmSettings
from kosumi.config.schedules import GrowthStage, Stage
from learner.settings import LearnerSettings
from replay.settings import ReplaySettings
from replay.window import get_bytes_per_position
from selfplay.settings import SelfPlaySettings

type FlatSettings = dict[str, Any]
"""Setting values by dotted key, such as `learner.optimiser.rate`."""


class Config(Settings):
    seed: int = Field(0, ge=0)
    """Random seed for the initial weights and the random streams. Unless it is given here or by
    `--seed`, `kosumi train` replaces the default with a random seed for each new run. Actors run
    asynchronously, so two runs with the same seed still differ."""

    model: ModelSpec = ModelSpec()
    """The network, and the game that it is trained for. Within a run, only `blocks`, `channels`
    and `head_units` can change, and only upwards."""

    stages: tuple[Stage, ...] = Field((), examples=[[{"positions": 140_000, "size": 7}]])
    """Curriculum: initial stages with a smaller board or fewer visits, in which the network learns
    the basics more cheaply. `[]` disables a preset's stages."""

    growth: tuple[GrowthStage, ...] = Field(
        (), examples=[[{"positions": 3_000_000, "blocks": 6, "channels": 48}]]
    )
    """Network growth schedule: minimum sizes and visits that apply later in the run. The network
    starts as `model.network`, and keeps its outputs when it grows. `[]` disables a preset's
    growth."""

    selfplay: SelfPlaySettings = SelfPlaySettings()
    """Self-play, which generates the training games."""

    replay: ReplaySettings = ReplaySettings()
    """Replay buffer and value targets."""

    learner: LearnerSettings = LearnerSettings()
    """Training of the network."""

    gate: GateSettings = GateSettings()
    """Gating: the match that a candidate model must pass to replace the best model."""

    anchor: AnchorSettings = AnchorSettings()
    """Matches against a reference opponent, because self-play Elo overstates progress."""

    farm: FarmSettings = FarmSettings()
    """Distributed training: pacing, devices, checkpoints and fault tolerance."""

    @field_validator("stages", "growth")
    @classmethod
    def _check_stage_order[T: (Stage, GrowthStage)](cls, stages: tuple[T, ...]) -> tuple[T, ...]:
        for previous, stage in itertools.pairwise(stages):
            if stage.positions <= previous.positions:
                raise ValueError(
                    "positions must increase from each stage to the next, "
                    f"but {stage.positions} follows {previous.positions}"
                )
        return stages

    @property
    def stage_boundaries(self) -> list[int]:
        """The position counts at which the result of `resolve_stage` can change, in order."""
        curriculum = {stage.positions for stage in self.stages}
        return sorted(curriculum | {stage.positions for stage in self.growth})

    def resolve_stage(self, position_count: int) -> "Config":
        """Return the settings that apply once the run has played `position_count` positions."""
        config = self.resolve_growth(position_count)
        stage = next((stage for stage in self.stages if position_count < stage.positions), None)
        if stage is None:
            return config
        board_size = min(stage.size or MAX_SIZE, self.model.size)
        if not self.model.supports_size(board_size):
            board_size = self.model.size
        visits = min(stage.visits or MAX_VISITS, config.selfplay.search.visits)
        return config.with_overrides({"model.size": board_size, "selfplay.search.visits": visits})

    def resolve_growth(self, position_count: int) -> "Config":
        """Like `resolve_stage`, but without the limits that `stages` imposes."""
        started = [stage for stage in self.growth if stage.positions <= position_count]
        visits = max([self.selfplay.search.visits, *(stage.visits or 0 for stage in started)])
        config = self.with_min_shape(*(stage.min_shape for stage in started))
        return config.with_overrides({"selfplay.search.visits": visits})

    def with_min_shape(self, *shapes: NetworkShape | None) -> "Config":
        """Return a copy whose network has grown to at least each of `shapes`."""
        network = grow_architecture(self.model.network, *shapes)
        return self.with_overrides(dict(flatten_tables(network.model_dump(), "model.network.")))

    @property
    def full_window_bytes(self) -> int:
        """The memory for a full replay window at each board size that follows the last stage."""
        board_sizes = self.selfplay.get_time_fractions(self.model)
        return self.replay.window_limit * sum(map(get_bytes_per_position, board_sizes))

    def to_flat_dict(self) -> FlatSettings:
        return dict(flatten_tables(self.model_dump(mode="json")))

    def get_network_settings(self) -> FlatSettings:
        """Return only the `model.network.*` settings."""
        return dict(flatten_tables(self.model.network.model_dump(), "model.network."))

    def with_overrides(self, overrides: FlatSettings) -> "Config":
        """Return a validated copy with `overrides` applied.

        Raises:
            KosumiError: if a key is unknown or a value is invalid.
        """
        settings = self.to_flat_dict()
        for key in overrides:
            if key not in settings:
                raise KosumiError(format_unknown_key(key, Config))
        try:
            return Config.model_validate(_unflatten(settings | overrides))
        except ValidationError as error:
            raise KosumiError(format_invalid_value(error, overrides, Config)) from error

    def get_changes_from(self, previous: "Config") -> dict[str, tuple[Any, Any]]:
        """Return `(previous value, current value)` for each key whose value differs."""
        previous_values = previous.to_flat_dict()
        return {
            key: (previous_values[key], value)
            for key, value in self.to_flat_dict().items()
            if value != previous_values[key]
        }


def flatten_tables(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield `(prefix + dotted key, value)` for each leaf of the nested `tables`."""
    for name, value in tables.items():
        if isinstance(value, Mapping):
            yield from flatten_tables(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _unflatten(settings: FlatSettings) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for key, value in settings.items():
        *table_names, name = key.split(".")
        table = root
        for table_name in table_names:
            table = table.setdefault(table_name, {})
        table[name] = value
    return root
