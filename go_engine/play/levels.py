"""Playing levels, which weaken the engine by a visit limit and by overlooked moves.

A level that overlooks the best move plays the next one in the policy's order, unless it overlooks
that too. Only the order is used, so a level does not depend on the entropy of a model's policy.
"""

from collections.abc import Iterator

import numpy as np

from go_engine.common.validation import check_integer
from go_engine.play.engine import Engine
from go_engine.rules.board import EMPTY, move_to_cell
from go_engine.rules.game import Game

MAX_LEVEL = 10

# The visit limit, and the probability of overlooking a move. Check with `kosumi bench levels`.
_PARAMETERS_BY_LEVEL: dict[int, tuple[int | None, float]] = {
    1: (1, 0.9),
    2: (1, 0.78),
    3: (1, 0.62),
    4: (1, 0.43),
    5: (1, 0.21),
    6: (1, 0.0),
    7: (8, 0.0),
    8: (36, 0.0),
    9: (150, 0.0),
    MAX_LEVEL: (None, 0.0),
}


class Level:
    """A playing strength, from 1, for beginners, to `MAX_LEVEL`, which changes nothing."""

    def __init__(self, number: int = MAX_LEVEL, seed: int | None = None) -> None:
        self.number = check_integer("level", number, 1, MAX_LEVEL)
        self._max_visits, self._overlook_probability = _PARAMETERS_BY_LEVEL[self.number]
        self._rng = np.random.default_rng(seed)

    @property
    def is_full_strength(self) -> bool:
        return self.number == MAX_LEVEL

    def limit_visits(self, visits: int | None) -> int | None:
        """Return the lower of `visits` and this level's limit. None means no limit."""
        return min(filter(None, (visits, self._max_visits)), default=None)

    def select_move(self, engine: Engine, game: Game, best_move: int) -> int:
        """Return `best_move` or a plausible mistake, for the side to move in `game`.

        A pass and the reply to a pass are never changed, so every level ends a game correctly.
        """
        is_ending = best_move == game.pass_move or game.board.consecutive_pass_count > 0
        if is_ending or not self._sample_overlook():
            return best_move
        for move in _generate_plausible_moves(engine, game):
            if move != best_move and not self._sample_overlook():
                return move
        return best_move

    def _sample_overlook(self) -> bool:
        return self._rng.random() < self._overlook_probability


def _generate_plausible_moves(engine: Engine, game: Game) -> Iterator[int]:
    """Yield moves by descending policy, except self-ataris and moves in an eye or a territory."""
    policy = engine.evaluate(game).policy[: game.pass_move]
    moves = np.flatnonzero((policy > 0) & (game.owners().ravel() == EMPTY))
    for move in moves[np.argsort(-policy[moves])].tolist():
        if not _is_self_atari(game, move):
            yield move


def _is_self_atari(game: Game, move: int) -> bool:
    successor = game.copy()
    successor.play(move)
    board = successor.board
    return bool(board.liberties[board.chain_head[move_to_cell(board, move)]] == 1)
