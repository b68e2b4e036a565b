"""Builds the positions that analysis searches."""

import threading
from typing import NamedTuple

from go_engine.play.engine import Engine
from go_engine.rules.board import BLACK
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.rule_sets import RuleSet

_MAX_SETTLED_SCORE_ERROR = 3


class InitialPosition(NamedTuple):
    size: int
    komi: float
    setup: list[Move]
    rules: RuleSet
    to_move: int

    def create_game(self) -> Game:
        game = Game(self.size, self.komi, self.setup, rules=self.rules)
        game.to_move = self.to_move
        return game


class GameReplay:
    """The positions of a game, built on demand to save memory. It is thread-safe.

    It caches the latest position, so reading the turns in ascending order plays each move once.
    """

    def __init__(
        self, start: InitialPosition, moves: list[Move], previous: "GameReplay | None"
    ) -> None:
        """Take the cached position of `previous` if it is in this game, or else create turn 0.

        Clients send a game as one query per turn, which would otherwise take quadratic time.
        """
        self._start = start
        self._moves = moves
        self._lock = threading.Lock()
        shared_game = previous._copy_cached_position(start, moves) if previous else None
        self._game: Game | None = shared_game or start.create_game()

    def get_position(self, turn: int) -> Game:
        """Return the position after `turn` moves, or raise `IllegalMoveError`."""
        with self._lock:
            if self._game is None or turn < len(self._game.moves):
                self._game = self._start.create_game()
            move_count = len(self._game.moves)
            self._game.play_moves(self._moves[move_count:turn], move_count + 1)
            return self._game.copy()

    def clear_cache(self) -> None:
        with self._lock:
            self._game = None

    def _copy_cached_position(self, start: InitialPosition, moves: list[Move]) -> Game | None:
        with self._lock:
            if self._game is None or start != self._start:
                return None
            played_moves = self._game.moves
            return self._game.copy() if played_moves == moves[: len(played_moves)] else None


def resume_if_unsettled(engine: Engine, game: Game) -> Game:
    """Return `game`, or a copy without its final passes if they would distort the search's score.

    Under area scoring, the search counts every stone as alive after two passes. If the rules remove
    dead stones, it would then credit the player who has more of them with ending the game.
    """
    rules = game.rules
    if not game.board.consecutive_pass_count:
        return game
    if rules.has_territory_scoring or not rules.removes_dead_stones:
        return game
    resumed_game = game.copy()
    resumed_game.board.consecutive_pass_count = 0
    expected_score = engine.evaluate(resumed_game).score
    counted_score = game.margin() if game.to_move == BLACK else -game.margin()
    is_settled = (
        expected_score is not None
        and abs(expected_score - counted_score) <= _MAX_SETTLED_SCORE_ERROR
    )
    return game if is_settled else resumed_game
