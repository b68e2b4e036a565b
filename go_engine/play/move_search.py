"""The searches that choose one move, under a shared deadline."""

import math
import time
from collections.abc import Callable, Sequence, Set

from go_engine.play.session import GameSession
from go_engine.rules.game import Game
from go_engine.search.results import Candidate
from go_engine.search.searcher import MoveRestriction

DEFAULT_VISITS = 800

_MIN_VERIFICATION_VISITS = 32  # with fewer, noise decides between a pass and a move
_FOLLOW_UP_TIME_FRACTION = 0.5  # of the remaining time, so that later steps also get some


class MoveSearch:
    """The position, visit limit, deadline and move restrictions for choosing one move.

    The time for the move starts at construction.
    """

    def __init__(
        self,
        session: GameSession,
        colour: int,
        restrictions: Sequence[MoveRestriction],
        should_continue: Callable[[], bool],
    ) -> None:
        self.game = session.copy_game(to_move=colour)
        self._engine = session.engine
        self._restrictions = restrictions
        self._should_continue = should_continue
        seconds = session.get_move_seconds(colour)
        self._deadline = time.monotonic() + seconds
        visits = session.options.visits or (DEFAULT_VISITS if math.isinf(seconds) else None)
        self._visits = session.options.level.limit_visits(visits)
        if not session.options.level.is_full_strength:
            self._engine.discard_tree()  # pondering or analysis may have exceeded the level's limit

    @property
    def follow_up_seconds(self) -> float:
        """The time limit for one step after the main search."""
        return self._get_remaining_seconds() * _FOLLOW_UP_TIME_FRACTION

    @property
    def predicts_score(self) -> bool:
        """Whether `Candidate.score` is meaningful."""
        return self._engine.spec.network.predicts_ownership

    @property
    def allows_pass(self) -> bool:
        return not any(
            restriction.colour == self.game.to_move and self.game.pass_move in restriction.moves
            for restriction in self._restrictions
        )

    def search_all_moves(self, time_fraction: float) -> list[Candidate]:
        """Return the root moves, best first, using `time_fraction` of the remaining time."""
        seconds = self._get_remaining_seconds() * time_fraction
        return self._search_main_tree(seconds, self._restrictions)

    def search_without_pass(self) -> list[Candidate]:
        """Return the root moves other than the pass, best first, or the pass if there are none."""
        no_pass = MoveRestriction(self.game.to_move, [self.game.pass_move])
        return self._search_main_tree(self.follow_up_seconds, [*self._restrictions, no_pass])

    def search_among(self, moves: Set[int]) -> Candidate:
        """Return the best of `moves`, or the pass if none of them is allowed."""
        other_moves = [other for other in range(self.game.pass_move + 1) if other not in moves]
        restriction = MoveRestriction(self.game.to_move, other_moves)
        return self.search_separate_tree(self.game, [*self._restrictions, restriction])

    def search_separate_tree(
        self, position: Game, restrictions: Sequence[MoveRestriction]
    ) -> Candidate:
        """Return the best move in `position`. The main tree, which analysis reports, is kept."""
        return self._engine.fork().search(
            position,
            max(self._visits or DEFAULT_VISITS, _MIN_VERIFICATION_VISITS),
            seconds=self.follow_up_seconds,
            restrictions=restrictions,
            should_continue=self._should_continue,
        )[0]

    def _search_main_tree(
        self, seconds: float, restrictions: Sequence[MoveRestriction]
    ) -> list[Candidate]:
        return self._engine.search(
            self.game,
            self._visits,
            seconds=seconds,
            restrictions=restrictions,
            should_continue=self._should_continue,
        )

    def _get_remaining_seconds(self) -> float:
        return max(0.0, self._deadline - time.monotonic())
