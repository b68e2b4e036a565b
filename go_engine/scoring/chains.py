"""Chains as sets of cells, with their results in playouts."""

from collections.abc import Iterable
from typing import NamedTuple

from go_engine.rules.board import BLACK, WHITE, Board, get_opponent
from go_engine.scoring.cell_sets import (
    Cells,
    find_cells,
    get_neighbours,
    merge_cells,
    split_components,
)
from go_engine.scoring.playouts import Ownership


class Chain(NamedTuple):
    colour: int
    cells: Cells
    neighbours: Cells
    survival: float  # the fraction of playouts in which the opponent did not own its points
    security: float  # the fraction in which they were in its colour's pass-alive area


def find_chains(board: Board, ownership: Ownership) -> list[Chain]:
    chains = []
    for colour in (BLACK, WHITE):
        for cells in split_components(find_cells(board.stones == colour)):
            survival = 1 - ownership.owned[get_opponent(colour), list(cells)].mean()
            security = ownership.secure[colour, list(cells)].mean()
            chains.append(Chain(colour, cells, get_neighbours(cells), survival, security))
    return chains


def get_stones(chains: Iterable[Chain], colour: int | None = None) -> Cells:
    """Return the cells of `chains`, or of those that have `colour`."""
    return merge_cells(chain.cells for chain in chains if colour in (None, chain.colour))


def touches_opponent(chain: Chain, others: Iterable[Chain]) -> bool:
    return any(other.colour != chain.colour and other.cells & chain.neighbours for other in others)
