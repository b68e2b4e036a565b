"""The settings that define a network's architecture. This module does not import torch."""

from typing import Literal, Self

from pydantic import Field, model_validator

from go_engine.common.arrays import Array
from go_engine.common.settings import Settings
from go_engine.network.block_types import BLOCK_TYPES, BlockType
from go_engine.network.features import (
    EXTENDED_PLANE_COUNT,
    HISTORY_PLANE_COUNT,
    KOMI,
    LEELA_PLANE_COUNT,
    TACTICAL_PLANE_COUNT,
    get_plane_scales,
)

SCORE_SCALE_PER_LINE = 15 / 9
"""A score is normalized by this many points times the board size, which is 15 points on 9x9."""

MAX_BLOCKS = 100
MAX_CHANNELS = 1024
MAX_HEAD_UNITS = 4096
_PLANE_COUNTS = {
    "tactical": TACTICAL_PLANE_COUNT,
    "extended": EXTENDED_PLANE_COUNT,
    "history": HISTORY_PLANE_COUNT,
    "leela": LEELA_PLANE_COUNT,
}


class Architecture(Settings):
    blocks: int = Field(4, ge=1, le=MAX_BLOCKS)
    """Number of blocks in the trunk (depth). AlphaGo Zero: 20 or 40."""

    block: Literal[*BLOCK_TYPES] = "residual"  # type: ignore[valid-type]
    """Block type. A `residual` block has two 3x3 convolutions and a skip connection, which `plain`
    omits. AlphaGo Zero: `residual`."""

    channels: int = Field(32, ge=4, le=MAX_CHANNELS)
    """Number of channels (filters, width) in the trunk. AlphaGo Zero: 256."""

    planes: Literal[*_PLANE_COUNTS] = "tactical"  # type: ignore[valid-type]
    """Input features. `tactical` includes liberties, captures and komi, to which `extended` adds
    ladders and pass-alive area. `history` is AlphaGo Zero's last eight positions, to which `leela`
    adds Leela Zero's plane for White to move."""

    heads: Literal["pooled", "score", "dense"] = "pooled"
    """Head type. `pooled` heads use global pooling, support every board size and predict
    ownership. `score` heads are pooled heads that derive the value from a predicted score
    distribution, for any komi. `dense` heads are fully connected, for one board size.
    AlphaGo Zero: `dense`."""

    head_units: int = Field(64, ge=1, le=MAX_HEAD_UNITS)
    """Hidden size of the value head. AlphaGo Zero: 256."""

    pooling_every: int = Field(3, ge=0)
    """Global pooling interval: one in this many blocks adds a bias computed from the whole board.
    0 disables it. AlphaGo Zero: 0."""

    equivariant: bool = False
    """Equivariance: tie the weights so that the outputs rotate and reflect with the board. It
    applies to residual and plain blocks with pooled or score heads. AlphaGo Zero: false."""

    separate_value: bool = False
    """Separate value network: value and ownership get a second network of the same shape, as in
    the first AlphaGo. AlphaGo Zero: false."""

    value_for_black: bool = False
    """Value perspective: if true, the value head predicts for Black instead of the player to move,
    as in ELF OpenGo's networks. AlphaGo Zero: false."""

    @model_validator(mode="after")
    def _check_planes_support_heads(self) -> Self:
        if self.has_pooled_heads and not self.has_komi_plane:
            raise ValueError(
                f"heads = {self.heads!r} reads komi from the tactical or extended planes, "
                f"but planes = {self.planes!r}"
            )
        if self.value_for_black and self.has_komi_plane:
            raise ValueError(
                "value_for_black = true needs the colour to move, "
                f"which planes = {self.planes!r} omits"
            )
        return self

    @property
    def block_type(self) -> BlockType:
        return BLOCK_TYPES[self.block]

    @property
    def plane_count(self) -> int:
        return _PLANE_COUNTS[self.planes]

    @property
    def plane_scales(self) -> Array:
        """The float32 factors, [plane_count], by which the trunk multiplies its input."""
        scales = get_plane_scales(self.plane_count)
        if self.predicts_score:
            scales[KOMI] = 0
        return scales

    @property
    def has_komi_plane(self) -> bool:
        return self.planes not in ("history", "leela")

    @property
    def has_pooled_heads(self) -> bool:
        """Whether the weights are independent of the board size."""
        return self.heads != "dense"

    @property
    def has_tied_weights(self) -> bool:
        return self.equivariant and self.has_pooled_heads and self.block_type.is_convolution_pair

    @property
    def predicts_ownership(self) -> bool:
        return self.has_pooled_heads

    @property
    def predicts_score(self) -> bool:
        return self.heads == "score"
