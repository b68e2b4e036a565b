"""The table of block types. This module does not import torch, so that settings can read it."""

from typing import NamedTuple


class BlockType(NamedTuple):
    """A block's class, and the operations that it supports. By default it supports none."""

    class_path: str  # "module:name" of an `nn.Module`, constructed with `(channels, pooling=bool)`
    # The prefixes of the parameters that make the block the identity when they are 0. With them, a
    # network can grow in `blocks`.
    residual_parameters: tuple[str, ...] = ()
    can_widen: bool = False  # whether new channels with zero weights leave the outputs unchanged
    # Whether it has `PlainBlock`'s layers, which weight tying, pruning and the Arm kernels require.
    is_convolution_pair: bool = False


BLOCK_TYPES = {
    "residual": BlockType(
        "go_engine.network.blocks:ResidualBlock",
        residual_parameters=("second.norm.",),
        can_widen=True,
        is_convolution_pair=True,
    ),
    "plain": BlockType(
        "go_engine.network.blocks:PlainBlock", can_widen=True, is_convolution_pair=True
    ),
    "inception": BlockType(
        "go_engine.network.blocks:InceptionBlock",
        residual_parameters=("mix.norm.", "board_bias."),
        can_widen=True,
    ),
    # It cannot widen, because layer norm would include the new channels.
    "transformer": BlockType(
        "go_engine.network.blocks:TransformerBlock",
        residual_parameters=("place.", "answer.", "mlp.3."),
    ),
}
"""The block types by their `model.network.block` values."""
