"""Move selection against a real opponent: search on the clock, then play, pass or resign."""

from collections.abc import Callable, Sequence

from go_engine.play.move_search import MoveSearch
from go_engine.play.pass_decision import PassDecision
from go_engine.play.session import GameSession
from go_engine.search.results import Candidate
from go_engine.search.searcher import MoveRestriction

_TIME_FRACTION_BEFORE_LIKELY_PASS = 0.3  # the rest is for scoring and for verifying the pass
_RESIGN_VALUE_THRESHOLD = -0.96  # a 2% win rate
_MIN_VISITS_TO_RESIGN = 30


def select_move(
    session: GameSession,
    colour: int,
    *,
    cleanup: bool = False,
    restrictions: Sequence[MoveRestriction] = (),
    should_continue: Callable[[], bool] = lambda: True,
) -> int | None:
    """Return the move for `colour`, or None to resign. The move is not played.

    Args:
        session: The game, rules, clocks and engine.
        colour: The player, who need not be the side to move.
        cleanup: If True, capture dead stones before passing, and never resign.
        restrictions: Moves to exclude from the search.
        should_continue: Called after each batch. The current search stops if it returns False.
    """
    session.game.check_move_limit()
    search = MoveSearch(session, colour, restrictions, should_continue)
    pass_move = search.game.pass_move
    pass_decision = PassDecision(search, session.game.rules.removes_dead_stones and not cleanup)

    may_pass = pass_decision.is_pass_likely()
    root_moves = search.search_all_moves(_TIME_FRACTION_BEFORE_LIKELY_PASS if may_pass else 1.0)
    if root_moves[0].move == pass_move:
        may_pass = True
        root_moves = search.search_without_pass()

    move = pass_decision.select_move(root_moves[0]) if may_pass else root_moves[0].move
    if move != pass_move and not cleanup and _should_resign(session, root_moves):
        return None
    if cleanup or restrictions:
        return move
    return session.options.level.select_move(session.engine, search.game, move)


def _should_resign(session: GameSession, root_moves: list[Candidate]) -> bool:
    # White starts a handicap game in a lost position, so each stone delays resignation.
    min_moves_per_point = min(0.8, 0.4 + session.game.handicap / 10)
    return (
        session.options.resign
        and len(session.game.moves) >= session.game.pass_move * min_moves_per_point
        and sum(candidate.visits for candidate in root_moves) >= _MIN_VISITS_TO_RESIGN
        and root_moves[0].value < _RESIGN_VALUE_THRESHOLD
    )
