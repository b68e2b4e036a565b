"""The entries of `stages` and `growth`, which change settings as a run plays more positions."""

from pydantic import Field

from go_engine.common.settings import Settings
from go_engine.network.architecture import MAX_BLOCKS, MAX_CHANNELS, MAX_HEAD_UNITS
from go_engine.network.shape import NetworkShape
from go_engine.rules.board import MAX_SIZE, MIN_SIZE
from go_engine.search.settings import MAX_VISITS


class Stage(Settings):
    positions: int = Field(ge=1)
    """End of the stage, as the total number of positions that the run has played. Required, and
    must increase from each stage to the next."""

    size: int | None = Field(None, ge=MIN_SIZE, le=MAX_SIZE)
    """Board size for self-play and gating during the stage. It applies only if it is less than
    `model.size` and the heads are pooled."""

    visits: int | None = Field(None, ge=1, le=MAX_VISITS)
    """Self-play visits per move during the stage. It applies only if it is less than
    `selfplay.search.visits`."""


class GrowthStage(Settings):
    positions: int = Field(ge=1)
    """Start of the growth stage, as the total number of positions that the run has played.
    Required, and must increase from each entry to the next."""

    blocks: int | None = Field(None, ge=1, le=MAX_BLOCKS)
    """Minimum `model.network.blocks` from then on. A trunk of plain blocks ignores it."""

    channels: int | None = Field(None, ge=4, le=MAX_CHANNELS)
    """Minimum `model.network.channels` from then on. A transformer ignores it."""

    head_units: int | None = Field(None, ge=1, le=MAX_HEAD_UNITS)
    """Minimum `model.network.head_units` from then on."""

    visits: int | None = Field(None, ge=1, le=MAX_VISITS)
    """Minimum `selfplay.search.visits` from then on."""

    @property
    def min_shape(self) -> NetworkShape:
        return NetworkShape(self.blocks or 0, self.channels or 0, self.head_units or 0)
