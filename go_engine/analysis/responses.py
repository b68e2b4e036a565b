"""Converts search results to the fields of KataGo's analysis responses."""

from typing import Any, NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.rules.board import EMPTY
from go_engine.rules.colours import COLOUR_LETTERS
from go_engine.rules.coordinates import get_vertices
from go_engine.rules.game import Game
from go_engine.search.statistics import (
    MoveAnalysis,
    SearchAnalysis,
    compute_winrate_lcb,
    get_winrate,
)

_ILLEGAL_MOVE_POLICY = -1
_OWNERSHIP_DIGITS = 4


class ReportOptions(NamedTuple):
    """The optional fields of a response, and its perspective."""

    perspective: int | None = None  # a colour, or None for the side to move
    include_ownership: bool = False
    include_moves_ownership: bool = False
    include_pv_visits: bool = False


def format_analysis(analysis: SearchAnalysis, game: Game, options: ReportOptions) -> dict[str, Any]:
    """Return `moveInfos`, `rootInfo` and, if requested and predicted, `ownership` for `game`."""
    sign = 1 if options.perspective in (None, game.to_move) else -1
    vertices = get_vertices(game.size)
    fields: dict[str, Any] = {
        "moveInfos": [
            _format_move(move, order, vertices, sign, options)
            for order, move in enumerate(analysis.moves)
        ],
        "rootInfo": {
            "visits": analysis.visits,
            "winrate": get_winrate(sign * analysis.value),
            "utility": sign * analysis.utility,
            **_format_score(sign * analysis.score, analysis.score_deviation),
            "currentPlayer": COLOUR_LETTERS[game.to_move],
        },
    }
    if options.include_ownership and analysis.ownership is not None:
        fields["ownership"] = _format_ownership(sign * analysis.ownership)
    return fields


def format_policy(policy: Array, game: Game) -> list[float]:
    """Return the probabilities `policy`, [area + 1], with -1 for the illegal moves of `game`."""
    is_illegal = np.append(game.stones != EMPTY, False)
    for move in np.flatnonzero((policy == 0) & ~is_illegal).tolist():
        is_illegal[move] = not game.is_legal(move)
    return np.where(is_illegal, _ILLEGAL_MOVE_POLICY, policy).tolist()


def _format_move(
    move: MoveAnalysis, order: int, vertices: tuple[str, ...], sign: int, options: ReportOptions
) -> dict[str, Any]:
    candidate = move.candidate
    mover_winrate = get_winrate(candidate.value)
    lcb_distance = mover_winrate - compute_winrate_lcb(mover_winrate, candidate.visits)
    winrate = get_winrate(sign * candidate.value)
    fields = {
        "move": vertices[candidate.move],
        "visits": candidate.visits,
        "edgeVisits": candidate.visits,
        "winrate": winrate,
        "utility": sign * move.utility,
        **_format_score(sign * candidate.score, move.score_deviation),
        "prior": candidate.prior,
        "lcb": winrate - sign * lcb_distance,
        "utilityLcb": sign * (move.utility - 2 * lcb_distance),
        "order": order,
        "pv": [vertices[point] for point in candidate.line],
    }
    if options.include_pv_visits:
        fields["pvVisits"] = fields["pvEdgeVisits"] = move.line_visits
    if options.include_moves_ownership and move.ownership is not None:
        fields["ownership"] = _format_ownership(sign * move.ownership)
    return fields


def _format_score(score: float, deviation: float | None) -> dict[str, float]:
    """Return the score fields. Clients require them, so they are 0 if the model has no score."""
    if deviation is None:
        score = deviation = 0.0
    return {"scoreMean": score, "scoreStdev": deviation, "scoreLead": score, "scoreSelfplay": score}


def _format_ownership(ownership: Array) -> list[float]:
    return ownership.round(_OWNERSHIP_DIGITS).tolist()
