"""Pass-alive area: the points that a player owns even if that player passes for ever.

A *region* of a colour is a connected set of points without a stone of that colour. It is *vital* to
a chain if all its empty points are liberties of the chain. By Benson's algorithm, the pass-alive
chains are the largest set in which each chain has two vital regions that border only that set.

A colour's area is its pass-alive chains, and the regions that border only those chains and have at
most one *interior* point, which is a point with no neighbour of the colour. The opponent could
make an eye only on an interior point, so it cannot live in such a region.
"""

from typing import Annotated

import numpy as np

from go_engine.common.arrays import Array, Bool, Int64, Struct
from go_engine.common.jit import jit
from go_engine.common.memory import create_stack_allocator
from go_engine.rules.bitboards import (
    HALF_WIDTH,
    ROW_COUNT,
    dilate_row,
    find_lowest_bit,
    flood_fill,
    pack_row,
    swap_halves,
)
from go_engine.rules.board import (
    BLACK,
    BORDER,
    CELL_COUNT,
    EMPTY,
    NEIGHBOUR_OFFSETS,
    NO_CHAIN,
    STRIDE,
    WHITE,
    Board,
    get_cell,
    is_adjacent_to_chain,
)

# The bits of each element of `Board.pass_alive_area`.
OWNER_MASK = BLACK | WHITE
HAS_DEAD_STONES = 4  # the point is in a region with stones that its owner has yet to capture

_MIN_VITAL_REGIONS = 2


class _Region(Struct):
    start: Int64  # the region's cells are `_Workspace.cells[start:end]`
    end: Int64
    interior_count: Int64
    has_stones: Bool
    is_enclosed: Bool  # whether every bordering chain may still be pass-alive
    vital_heads: Annotated[Array, np.int64, len(NEIGHBOUR_OFFSETS)]  # padded with NO_CHAIN


class _Workspace(Struct):
    # Bitboards, each with Black's points in one half and White's in the other.
    stones: Annotated[Array, np.int64, ROW_COUNT]
    region_points: Annotated[Array, np.int64, ROW_COUNT]
    interior_points: Annotated[Array, np.int64, ROW_COUNT]
    open_points: Annotated[Array, np.int64, ROW_COUNT]

    cells: Annotated[Array, np.int64, CELL_COUNT]
    is_visited: Annotated[Array, np.uint8, CELL_COUNT]
    vital_counts: Annotated[Array, np.uint8, CELL_COUNT]  # indexed by chain head


_allocate_workspace = create_stack_allocator(_Workspace.dtype, 1)
_allocate_regions = create_stack_allocator(_Region.dtype, CELL_COUNT // 2)


@jit
def update_pass_alive_area(board: Board) -> None:
    """Compute `board.pass_alive_area`, unless it is already that of the current position."""
    if board.pass_alive_hash == board.position_hash:
        return
    board.pass_alive_area.fill(EMPTY)
    workspace = _allocate_workspace()[0]
    regions = _allocate_regions()
    _find_open_points(board, workspace)
    for colour in range(BLACK, WHITE + 1):
        colour_regions = regions[: _collect_regions(board, colour, workspace, regions)]
        if len(colour_regions) >= _MIN_VITAL_REGIONS and _find_alive_chains(
            board, colour, workspace, colour_regions
        ):
            _mark_area(board, colour, workspace, colour_regions)
    board.pass_alive_hash = board.position_hash


@jit
def _find_open_points(board: Board, workspace: _Workspace) -> None:
    """Find the regions in which an empty interior point is next to another interior point.

    They are neither vital nor area, and cover most of the board, so the later steps skip them.
    """
    stones = workspace.stones
    interior_points = workspace.interior_points
    row_mask = (1 << board.width) - 1
    row_mask |= swap_halves(row_mask)
    stones.fill(0)
    interior_points.fill(0)
    workspace.open_points.fill(0)
    for row in range(1, board.width + 1):
        stones[row] = pack_row(board, row)
    for row in range(1, board.width + 1):
        workspace.region_points[row] = row_mask & ~stones[row]
        interior_points[row] = workspace.region_points[row] & ~dilate_row(stones, row)
    for row in range(1, board.width + 1):
        empty_interior_points = interior_points[row] & ~swap_halves(stones[row])
        workspace.open_points[row] = empty_interior_points & dilate_row(interior_points, row)
    flood_fill(workspace.open_points, workspace.region_points, board.width)


@jit
def _collect_regions(board: Board, colour: int, workspace: _Workspace, regions: Array) -> int:
    """Fill `regions` with the regions of `colour` that are not open, and return their count."""
    workspace.is_visited.fill(False)
    region_count = 0
    cell_count = 0
    for row in range(1, board.width + 1):
        # Every region has an empty point, because every chain has a liberty.
        points = workspace.region_points[row] & ~workspace.open_points[row]
        points &= ~swap_halves(workspace.stones[row])
        points = points >> (colour - BLACK) * HALF_WIDTH & (1 << HALF_WIDTH) - 1
        while points:
            cell = get_cell(row - 1, find_lowest_bit(points))
            points &= points - 1
            if not workspace.is_visited[cell]:
                region = regions[region_count]
                region.start = cell_count
                _trace_region(board, colour, cell, workspace, region)
                cell_count = region.end
                region_count += 1
    return region_count


@jit
def _trace_region(
    board: Board, colour: int, first_cell: int, workspace: _Workspace, region: _Region
) -> None:
    """Fill `region`, whose `start` is set, by breadth-first search from the empty `first_cell`."""
    heads = region.vital_heads
    for index, offset in enumerate(NEIGHBOUR_OFFSETS):
        head = board.chain_head[first_cell + offset] * (board.stones[first_cell + offset] == colour)
        for earlier_index in range(index):
            head *= heads[earlier_index] != head
        heads[index] = head
    region.interior_count = 0
    region.has_stones = False
    region.is_enclosed = True
    workspace.cells[region.start] = first_cell
    workspace.is_visited[first_cell] = True
    position = region.start
    end = position + 1
    while position < end:
        cell = workspace.cells[position]
        is_interior = True
        for offset in NEIGHBOUR_OFFSETS:
            neighbour = cell + offset
            stone = board.stones[neighbour]
            is_interior &= stone != colour
            workspace.cells[end] = neighbour
            end += (stone != colour) & (stone != BORDER) & (not workspace.is_visited[neighbour])
            workspace.is_visited[neighbour] = True
        region.interior_count += is_interior
        if board.stones[cell] != EMPTY:
            region.has_stones = True
        elif cell != first_cell:
            for index in range(len(heads)):
                heads[index] *= is_adjacent_to_chain(board, cell, heads[index])
        position += 1
    region.end = end


@jit
def _find_alive_chains(board: Board, colour: int, workspace: _Workspace, regions: Array) -> bool:
    """Run Benson's iteration, and return whether `colour` has a pass-alive chain.

    Afterwards, a chain is pass-alive if its `workspace.vital_counts` is at least 2.
    """
    vital_counts = workspace.vital_counts
    vital_counts.fill(0)
    alive_count = 0
    for region in regions:
        for head in region.vital_heads:
            vital_counts[head] += 1
            alive_count += (head != NO_CHAIN) & (vital_counts[head] == _MIN_VITAL_REGIONS)
    previous_count = 0
    while 0 < alive_count != previous_count:
        previous_count = alive_count
        for region in regions:
            if region.is_enclosed and _borders_unsettled_chain(board, colour, workspace, region):
                region.is_enclosed = False
                for head in region.vital_heads:
                    alive_count -= (head != NO_CHAIN) & (vital_counts[head] == _MIN_VITAL_REGIONS)
                    vital_counts[head] -= 1
    return alive_count > 0


@jit
def _borders_unsettled_chain(
    board: Board, colour: int, workspace: _Workspace, region: _Region
) -> bool:
    for position in range(region.start, region.end):
        is_found = False
        for offset in NEIGHBOUR_OFFSETS:
            neighbour = workspace.cells[position] + offset
            vital_count = workspace.vital_counts[board.chain_head[neighbour]]
            is_found |= (board.stones[neighbour] == colour) & (vital_count < _MIN_VITAL_REGIONS)
        if is_found:
            return True
    return False


@jit
def _mark_area(board: Board, colour: int, workspace: _Workspace, regions: Array) -> None:
    for cell in range(STRIDE, (board.width + 1) * STRIDE):
        is_alive = workspace.vital_counts[board.chain_head[cell]] >= _MIN_VITAL_REGIONS
        board.pass_alive_area[cell] |= board.stones[cell] * (
            is_alive & (board.stones[cell] == colour)
        )
    for region in regions:
        if region.is_enclosed and region.interior_count <= 1:
            for position in range(region.start, region.end):
                cell = workspace.cells[position]
                board.pass_alive_area[cell] = colour | HAS_DEAD_STONES * region.has_stones
