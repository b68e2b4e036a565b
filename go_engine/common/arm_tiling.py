"""The tile size that the int8 and bfloat16 Arm kernels share.

Arm's matrix instructions multiply two rows of one matrix by two rows of another, and add the
four dot products to a 2x2 block. A tile is a grid of such blocks that stays in registers for a
whole reduction. LLVM never selects these instructions by itself.
"""

TILE_SIDE = 8
TILE_AREA = TILE_SIDE * TILE_SIDE


def count_tiles(length: int) -> int:
    """Return the number of tiles that cover an axis of `length` elements."""
    return -(-length // TILE_SIDE)
