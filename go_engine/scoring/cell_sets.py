"""Geometry on sets of board cells."""

from collections.abc import Iterable, Set

import numpy as np

from go_engine.common.arrays import Array
from go_engine.rules.board import NEIGHBOUR_OFFSETS

type Cells = frozenset[int]


def find_cells(mask: Array) -> Cells:
    """Return the cells at which the boolean [CELL_COUNT] array `mask` is true."""
    return frozenset(np.flatnonzero(mask).tolist())


def merge_cells(cell_sets: Iterable[Cells]) -> Cells:
    return frozenset[int]().union(*cell_sets)


def get_neighbours(cells: Set[int]) -> Cells:
    """Return the cells outside `cells` that are adjacent to one of them, border cells included."""
    return frozenset(cell + offset for cell in cells for offset in NEIGHBOUR_OFFSETS) - cells


def find_connected(seeds: Cells, allowed: Cells) -> Cells:
    """Return `seeds` and the cells that are connected to them through `allowed`."""
    connected = frontier = seeds
    while frontier := (get_neighbours(frontier) & allowed) - connected:
        connected |= frontier
    return connected


def split_components(cells: Cells) -> list[Cells]:
    """Return the connected components of `cells`, in the order of their first cells."""
    components = []
    while cells:
        components.append(find_connected(frozenset([min(cells)]), cells))
        cells -= components[-1]
    return components
