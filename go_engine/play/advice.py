"""Hints and estimates for a person who is playing, at full strength whatever the session's level.

Both search a tree of their own, because the session's engine would reuse the visits.
"""

from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.play.levels import Level
from go_engine.play.move_search import DEFAULT_VISITS
from go_engine.play.move_selection import select_move
from go_engine.play.session import GameSession
from go_engine.rules.board import EMPTY, get_opponent
from go_engine.search.statistics import get_winrate

_OWNERSHIP_THRESHOLD = 0.6


class PositionEstimate(NamedTuple):
    """The expected outcome for the side to move. Without an ownership head, it has no score."""

    win_rate: float
    lead: float | None  # in points, after komi
    owners: Array | None  # [area]: the likely owner of each point, or EMPTY if it is undecided


def suggest_move(session: GameSession) -> int:
    """Return the best move for the side to move, which may be a pass."""
    options = session.options._replace(level=Level(), resign=False)
    advisor = GameSession(session.engine.fork(), options)
    advisor.game = session.game
    move = select_move(advisor, session.game.to_move)
    assert move is not None
    return move


def estimate_position(session: GameSession) -> PositionEstimate:
    game = session.game
    engine = session.engine.fork()
    best = engine.search(game, session.options.visits or DEFAULT_VISITS)[0]
    ownership = engine.get_analysis().ownership
    if ownership is None:
        return PositionEstimate(get_winrate(best.value), None, None)
    owners = np.where(ownership > 0, game.to_move, get_opponent(game.to_move))
    owners[abs(ownership) < _OWNERSHIP_THRESHOLD] = EMPTY
    return PositionEstimate(get_winrate(best.value), best.score, owners)
