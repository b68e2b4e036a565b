"""Selects a consistent set of dead chains from the proofs and the survival rates.

Where those leave a group in doubt, the players' behaviour decides. They fill the neutral points
around a group that they consider alive, and leave a dead group's outside liberties open.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from go_engine.rules.board import BLACK, EMPTY, WHITE, Board
from go_engine.scoring.cell_sets import (
    Cells,
    find_cells,
    find_connected,
    get_neighbours,
    split_components,
)
from go_engine.scoring.chains import Chain, get_stones, touches_opponent
from go_engine.scoring.playouts import Ownership

_MIN_CLEAR_SURVIVAL = 0.88  # and a chain is clearly dead below its complement
_THRESHOLDS_BY_NEUTRAL_COUNT = (0.25, 0.4, 0.5, 0.6, 0.7)
_MIN_FINISHED_DECISIVENESS = 0.7
_NEUTRAL_COUNT_SCALE = 4  # this many unfilled neutral points elsewhere halve the players' weight


class _Group(NamedTuple):
    chains: list[Chain]
    threshold: float  # they are dead if their mean survival is lower


def select_dead_chains(
    board: Board, ownership: Ownership, proofs: dict[Chain, bool | None]
) -> list[Chain]:
    """Return the dead chains. `proofs` tells for each chain whether it is capturable, if known."""
    alive: list[Chain] = []
    doubtful: list[Chain] = []
    capturable: list[Chain] = []
    for chain, is_capturable in proofs.items():
        survival = chain.survival if is_capturable is None else 1 - is_capturable
        if survival >= _MIN_CLEAR_SURVIVAL:
            alive.append(chain)
        else:
            (doubtful if survival > 1 - _MIN_CLEAR_SURVIVAL else capturable).append(chain)
    dead = _exclude_sacrifices(capturable, alive + doubtful)
    alive += [chain for chain in capturable if chain not in dead]
    decisiveness = abs(ownership.owned[BLACK] - ownership.owned[WHITE]).sum() / board.area
    empty = find_cells(board.stones == EMPTY)
    while True:
        alive += [chain for chain in doubtful if touches_opponent(chain, dead)]
        doubtful = [chain for chain in doubtful if chain not in alive and chain not in dead]
        group = _find_weakest_dead_group(doubtful, alive, empty | get_stones(dead), decisiveness)
        if not group:
            return dead
        dead += group


def _exclude_sacrifices(capturable: list[Chain], others: list[Chain]) -> list[Chain]:
    """Return `capturable` without the chains, such as a nakade, whose sacrifice kills another."""
    dead: list[Chain] = []
    for chain in sorted(
        capturable, key=lambda chain: (not touches_opponent(chain, others), chain.survival)
    ):
        if not touches_opponent(chain, dead):
            dead.append(chain)
    return dead


def _find_weakest_dead_group(
    doubtful: list[Chain], alive: list[Chain], vacant: Cells, decisiveness: float
) -> list[Chain]:
    """Return the group of `doubtful` whose survival is furthest below its threshold, if any is."""

    def get_deficit(group: _Group) -> float:
        sizes = [len(chain.cells) for chain in group.chains]
        survival = np.average([chain.survival for chain in group.chains], weights=sizes)
        return group.threshold - float(survival)

    groups = _generate_groups(doubtful, alive, vacant, decisiveness)
    weakest = max(groups, key=get_deficit, default=None)
    return weakest.chains if weakest and get_deficit(weakest) > 0 else []


def _generate_groups(
    doubtful: list[Chain], alive: list[Chain], vacant: Cells, decisiveness: float
) -> Iterator[_Group]:
    """Yield the chains of `doubtful`: together if the opponent encloses them, and else singly."""
    neutral = _find_reached(alive + doubtful, BLACK, vacant)
    neutral &= _find_reached(alive + doubtful, WHITE, vacant)
    undisputed = neutral - find_connected(get_stones(doubtful), vacant)
    is_finished = decisiveness > _MIN_FINISHED_DECISIVENESS
    weight = is_finished / (1 + len(undisputed) / _NEUTRAL_COUNT_SCALE)
    # Early in a game few points have a likely owner, and only a clear result makes a chain dead.
    base_threshold = min(0.5, decisiveness)
    for colour in (BLACK, WHITE):
        for region in split_components(vacant | get_stones(doubtful, colour)):
            chains = [chain for chain in doubtful if chain.cells <= region]
            if not chains or get_neighbours(region) & get_stones(alive, colour):
                yield from (_Group([chain], base_threshold) for chain in chains)
            else:
                index = min(len(region & neutral), len(_THRESHOLDS_BY_NEUTRAL_COUNT) - 1)
                shift = weight * (_THRESHOLDS_BY_NEUTRAL_COUNT[index] - base_threshold)
                yield _Group(chains, base_threshold + shift)


def _find_reached(chains: list[Chain], colour: int, vacant: Cells) -> Cells:
    return find_connected(get_stones(chains, colour), vacant) & vacant
