"""The choice between a pass and a move, when the game may be over.

Two sources can show that a move matters, and each covers the other's errors:

1. The analysis of the final position lists neutral points, gaps and unsettled groups. It needs no
   network, so a weak model or a short search still finishes the game.
2. The search compares its best move with a pass, which finds the weaknesses inside a territory.
"""

import functools

from go_engine.play.move_search import MoveSearch
from go_engine.rules.board import get_opponent
from go_engine.scoring.final_position import FinalPosition, analyze_final_position
from go_engine.search.results import Candidate
from go_engine.search.searcher import MoveRestriction

_MIN_STONES_PER_POINT_TO_END = 0.2
_FULL_EFFORT_SECONDS = 1.5  # twice the time that a difficult analysis takes
_SIGNIFICANT_VALUE_GAIN = 0.3  # smaller gains are estimation noise
_SIGNIFICANT_SCORE_GAIN = 3.0
_MIN_SCORE_GAIN = 1.0


class PassDecision:
    """Decides whether to pass in the position of one `MoveSearch`."""

    def __init__(self, search: MoveSearch, removes_dead_stones: bool) -> None:
        """Without `removes_dead_stones`, dead stones must be captured before a pass."""
        self._search = search
        self._game = search.game
        self._removes_dead_stones = removes_dead_stones

    def is_pass_likely(self) -> bool:
        """Return whether the opponent has passed, or a brief analysis finds no move to play."""
        game = self._game
        if game.board.consecutive_pass_count > 0:
            return True
        if game.stones.astype(bool).mean() < _MIN_STONES_PER_POINT_TO_END:
            return False
        return not self._get_required_moves(analyze_final_position(game, effort=0))

    def select_move(self, best: Candidate) -> int:
        """Return a move that matters, or the pass. `best` is the search's best other move."""
        pass_move = self._game.pass_move
        if best.move == pass_move or not self._search.allows_pass:
            return best.move
        effort = min(1.0, self._search.follow_up_seconds / _FULL_EFFORT_SECONDS)
        position = analyze_final_position(self._game, effort)
        if moves := self._get_required_moves(position):
            required = best if best.move in moves else self._search.search_among(moves)
            if required.move != pass_move and not self._is_better(self._pass_result, required):
                return best.move if self._is_better(best, required) else required.move
        return self._verify_pass(best, position)

    def _get_required_moves(self, position: FinalPosition) -> frozenset[int]:
        colour = self._game.to_move
        if self._removes_dead_stones:
            return position.open_moves[colour]
        return position.open_moves[colour] | position.cleanup_moves[colour]

    def _verify_pass(self, best: Candidate, position: FinalPosition) -> int:
        """Return `best` or the opponent's reply to a pass if it is better, or else the pass."""
        if best.move not in position.certain_points and self._is_better(best, self._pass_result):
            return best.move
        # A short search can miss a vital point that the opponent's search finds.
        if threats := set(self._pass_result.line[1:2]) - position.certain_points:
            defence = self._search.search_among(threats)
            if self._is_better(defence, self._pass_result):
                return defence.move
        return self._game.pass_move

    @functools.cached_property
    def _pass_result(self) -> Candidate:
        """The result of a pass.

        If dead stones are removed, the opponent must continue with a move, because the search does
        not know the dead stones at the end of a game.
        """
        pass_move = self._game.pass_move
        if not self._removes_dead_stones:
            return self._search.search_among({pass_move})
        position = self._game.copy()
        position.to_move = get_opponent(self._game.to_move)
        position.board.consecutive_pass_count = 0
        no_pass = MoveRestriction(position.to_move, [pass_move])
        reply = self._search.search_separate_tree(position, [no_pass])
        return reply._replace(
            move=pass_move, value=-reply.value, score=-reply.score, line=[pass_move, *reply.line]
        )

    def _is_better(self, candidate: Candidate, other: Candidate) -> bool:
        """Return whether `candidate` gains significant value or score over `other`."""
        value_gain = candidate.value - other.value
        if not self._search.predicts_score:
            return value_gain > _SIGNIFICANT_VALUE_GAIN
        gains_value = value_gain > _SIGNIFICANT_VALUE_GAIN
        min_score_gain = _MIN_SCORE_GAIN if gains_value else _SIGNIFICANT_SCORE_GAIN
        score_gain = candidate.score - other.score
        return score_gain > min_score_gain and value_gain > -_SIGNIFICANT_VALUE_GAIN
