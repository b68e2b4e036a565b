"""Isolates the zones whose outcome the playouts leave in doubt, so that each can be searched."""

from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.rules.board import BLACK, BORDER, EMPTY, Board, place_stone
from go_engine.scoring.cell_sets import (
    Cells,
    find_cells,
    get_neighbours,
    merge_cells,
    split_components,
)
from go_engine.scoring.chains import Chain, find_chains, get_stones
from go_engine.scoring.playouts import Ownership
from go_engine.scoring.tactics import copy_position

MIN_SAFE_SECURITY = 0.9

_MAX_WEAK_LIBERTIES = 4  # a chain with more is not expected to be captured from inside the zone
_MAX_EMPTY_POINTS = 70  # a larger zone is an unfinished game


class Fight(NamedTuple):
    board: Board  # the position, with a frame of stones around the zone
    zone: Array  # the cells on which moves are searched
    empty_count: int
    stake: float  # the expected number of its points that are not secure for their likely owner


def find_fights(board: Board, ownership: Ownership) -> list[Fight]:
    """Return the connected sets of points in doubt that hold stones, with their liberties."""
    chains = find_chains(board, ownership)
    empty = find_cells(board.stones == EMPTY)
    security = ownership.secure[BLACK:].max(axis=0)
    in_doubt = find_cells((security < MIN_SAFE_SECURITY) & (board.stones != BORDER))
    unsafe_chains = [chain for chain in chains if chain.security < MIN_SAFE_SECURITY]
    liberties = merge_cells(chain.neighbours for chain in unsafe_chains) & empty
    fights = []
    for cells in split_components(in_doubt | get_stones(unsafe_chains) | liberties):
        if cells & (in_doubt - empty) and len(cells & empty) <= _MAX_EMPTY_POINTS:
            zone = cells | _find_weak_boundary(cells, chains, empty)
            framed = _add_stones(board, get_neighbours(zone) & empty, ownership)
            stake = (1 - security[list(cells)]).sum()
            fights.append(Fight(framed, np.array(sorted(zone)), len(zone & empty), stake))
    return fights


def _find_weak_boundary(cells: Cells, chains: list[Chain], empty: Cells) -> Cells:
    """Return the stones and liberties of the chains next to `cells` that have few liberties."""
    return merge_cells(
        chain.cells | (chain.neighbours & empty)
        for chain in chains
        if chain.neighbours & cells and len(chain.neighbours & empty) <= _MAX_WEAK_LIBERTIES
    )


def _add_stones(board: Board, frame: Cells, ownership: Ownership) -> Board:
    """Return a copy of `board` with a stone of the likely owner on each cell of `frame`.

    Without them, a chain that reaches the edge of the zone gains a liberty that no move can fill.
    """
    framed = Board.new()
    copy_position(board, framed)
    for cell in sorted(frame):
        place_stone(framed, cell, BLACK + int(ownership.owned[BLACK:, cell].argmax()))
    return framed
