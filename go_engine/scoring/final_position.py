"""The result of a game if it ended now, and the moves that could still change it."""

import functools
import math
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.rules.board import BLACK, EMPTY, WHITE, Board, cell_to_move, get_opponent
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.symmetry import get_move_table
from go_engine.scoring.cell_sets import (
    Cells,
    find_cells,
    find_connected,
    get_neighbours,
    merge_cells,
)
from go_engine.scoring.fights import find_fights
from go_engine.scoring.life_and_death import LifeAndDeath, classify_chains
from go_engine.scoring.local_search import refine_ownership
from go_engine.scoring.playouts import Ownership, estimate_ownership
from go_engine.scoring.tactics import NO_CELL, is_playable, is_self_atari
from go_engine.scoring.territory import Territory

_PLAYOUT_COUNT = 800
_MIN_PLAYOUT_COUNT = 24
_LOCAL_SEARCH_BUDGET = 1_500_000
_NODE_BUDGET = 100_000
_WARM_UP_EFFORT = 0.02
_MAX_INVADABLE_OWNERSHIP = 0.6
_CERTAIN_SECURITY = 0.98
_COLOUR_TABLES = (np.array([EMPTY, BLACK, WHITE]), np.array([EMPTY, WHITE, BLACK]))


class FinalPosition(NamedTuple):
    """The status of each point. Leads are Black's before komi, and keys are colours."""

    dead_stones: frozenset[int]
    seki_stones: frozenset[int]
    certain_points: frozenset[int]  # one colour secures them in nearly every playout
    area_lead: int
    lead_without_false_territory: int  # leaves out eyes in seki and forced connections
    open_moves: dict[int, frozenset[int]]  # moves on points or groups that are still undecided
    cleanup_moves: dict[int, frozenset[int]]  # moves in the regions of dead opposing stones

    def get_margin(self, game: Game) -> float:
        """Return Black's lead under the rules and komi of `game`, which has this position."""
        has_territory_scoring = game.rules.has_territory_scoring
        lead = self.lead_without_false_territory if has_territory_scoring else self.area_lead
        return lead - game.area_komi


def analyze_final_position(game: Game, effort: float = 1.0) -> FinalPosition:
    """Return the status of each point of `game`.

    The result depends only on the stones and on `effort`, the fraction of the usual playouts and
    search nodes. Rotating, reflecting or inverting the position transforms the result likewise.
    """
    stones = game.stones.ravel()
    _, points, colours = min(
        (
            (colours[stones[points]].tobytes(), points, colours)
            for points in get_move_table(game.size)[:, :-1]
            for colours in _COLOUR_TABLES
        ),
        key=lambda variant: variant[0],
    )
    canonical = _analyze_stones(tuple(colours[stones[points]].tolist()), effort)
    return _transform_position(canonical, points, colours)


def load_scoring_kernels() -> None:
    """Load or compile the kernels, by analyzing a small position that needs every search."""
    rows = ("...OX", "OOOOX", "XXXXX", ".X.X.", "X.X.X")
    _analyze_stones(tuple(".XO".index(symbol) for symbol in "".join(rows)), _WARM_UP_EFFORT)


def _transform_position(position: FinalPosition, points: Array, colours: Array) -> FinalPosition:
    """Return `position` with each point and colour replaced by its entry in the tables."""

    def transform(source_points: frozenset[int]) -> frozenset[int]:
        return frozenset(points[list(source_points)].tolist())

    def transform_by_colour(moves: dict[int, frozenset[int]]) -> dict[int, frozenset[int]]:
        return {int(colours[colour]): transform(moves[colour]) for colour in moves}

    sign = 1 if colours[BLACK] == BLACK else -1
    return FinalPosition(
        dead_stones=transform(position.dead_stones),
        seki_stones=transform(position.seki_stones),
        certain_points=transform(position.certain_points),
        area_lead=sign * position.area_lead,
        lead_without_false_territory=sign * position.lead_without_false_territory,
        open_moves=transform_by_colour(position.open_moves),
        cleanup_moves=transform_by_colour(position.cleanup_moves),
    )


@functools.lru_cache(maxsize=8)
def _analyze_stones(stones: tuple[int, ...], effort: float) -> FinalPosition:
    setup = [Move(colour, point) for point, colour in enumerate(stones) if colour != EMPTY]
    board = Game(math.isqrt(len(stones)), setup=setup).board
    ownership = estimate_ownership(board, max(_MIN_PLAYOUT_COUNT, int(effort * _PLAYOUT_COUNT)))
    fights = find_fights(board, ownership)
    ownership = refine_ownership(ownership, fights, int(effort * _LOCAL_SEARCH_BUDGET))
    status = classify_chains(board, ownership, fights, int(effort * _NODE_BUDGET))
    return _summarize_analysis(board, status, ownership)


def _summarize_analysis(board: Board, status: LifeAndDeath, ownership: Ownership) -> FinalPosition:
    def to_points(cells: Cells) -> frozenset[int]:
        return frozenset(cell_to_move(board, cell) for cell in cells)

    territory = Territory(board, status, ownership)
    area_lead = false_territory_lead = 0
    dead_stones: Cells = frozenset()
    open_moves, cleanup_moves = {}, {}
    for colour, sign in ((BLACK, 1), (WHITE, -1)):
        enclosed = territory.enclosed[colour]
        prisoners = territory.dead[get_opponent(colour)] & enclosed
        connections = territory.find_forced_connections(colour)
        dead_stones |= prisoners
        area_lead += sign * len(territory.living[colour] | enclosed)
        false_territory_lead += sign * len(connections | (enclosed & territory.seki))
        open_cells = _find_open_cells(board, colour, territory, ownership)
        open_moves[colour] = to_points(open_cells | connections | status.vital_points[colour])
        cleanup_moves[colour] = to_points(find_connected(prisoners, enclosed) - prisoners)
    return FinalPosition(
        dead_stones=to_points(dead_stones),
        seki_stones=to_points(territory.seki & merge_cells(territory.living.values())),
        certain_points=to_points(find_cells(ownership.secure[BLACK:].max(0) > _CERTAIN_SECURITY)),
        area_lead=area_lead,
        lead_without_false_territory=area_lead - false_territory_lead,
        open_moves=open_moves,
        cleanup_moves=cleanup_moves,
    )


def _find_open_cells(
    board: Board, colour: int, territory: Territory, ownership: Ownership
) -> Cells:
    """Return the neutral points outside seki and the invasions that `colour` can safely play."""
    opponent = get_opponent(colour)
    invadable = find_cells(ownership.owned[opponent] < _MAX_INVADABLE_OWNERSHIP)
    invasions = (territory.enclosed[opponent] & invadable) - territory.seki
    board.to_move = colour
    return frozenset(
        cell
        for cell in (territory.neutral - get_neighbours(territory.seki)) | invasions
        if is_playable(board, cell, NO_CELL) and not is_self_atari(board, cell)
    )
