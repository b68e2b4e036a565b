"""Reviews a game record: searches every position, and measures what each move lost."""

import contextlib
import itertools
from typing import NamedTuple

from go_engine.analysis.positions import resume_if_unsettled
from go_engine.common.progress import ProgressTracker
from go_engine.play.engine import Engine
from go_engine.rules.board import BLACK
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.scoring import format_result
from go_engine.search.batch_search import search_games
from go_engine.search.results import Candidate
from go_engine.search.statistics import get_winrate

_MIN_POINTS_LOST = 0.5
_MIN_WINRATE_LOST = 0.02


class Estimate(NamedTuple):
    """The value of a position for Black, if the side to move plays the search's best move."""

    winrate: float
    lead: float | None  # None if the model predicts no score

    def __str__(self) -> str:
        text = f"Black's win rate is {self.winrate:.0%}"
        if self.lead is None:
            return text
        return f"{text}, and the expected result is {format_result(round(self.lead, 1))}"


class ReviewedMove(NamedTuple):
    number: int  # counting from 1
    colour: int
    point: int
    best_line: list[int]  # the principal variation of the position before the move
    points_lost: float | None  # not negative; None if the model predicts no score
    winrate_lost: float  # not negative
    estimate: Estimate  # after the move


class GameReview(NamedTuple):
    final_position: Game
    initial_estimate: Estimate
    moves: list[ReviewedMove]

    def find_worst_moves(self, colour: int, max_count: int) -> list[ReviewedMove]:
        """Return the mistakes of `colour`, by descending points lost, or else win rate lost."""
        mistakes = [move for move in self.moves if move.colour == colour and _is_mistake(move)]
        mistakes.sort(key=lambda move: (move.points_lost or 0, move.winrate_lost), reverse=True)
        return mistakes[:max_count]


def review_game(
    engine: Engine,
    positions: list[tuple[Game, Move | None]],
    visits: int,
    track_progress: ProgressTracker,
) -> GameReview:
    """Review `positions`: each game with the move that was played there, and the last with None."""
    games = [resume_if_unsettled(engine, game) for game, _ in positions]
    with contextlib.closing(search_games(engine.scheduler, games, visits)) as results:
        best_moves = [moves[0] for moves in track_progress(results, "Reviewing", len(games))]
    has_score = engine.spec.network.predicts_ownership
    estimates = list(map(_estimate_position, games, best_moves, itertools.repeat(has_score)))
    moves = [
        _review_move(index + 1, move, best_moves[index], estimates[index], estimates[index + 1])
        for index, (_, move) in enumerate(positions)
        if move
    ]
    return GameReview(positions[-1][0], estimates[0], moves)


def _estimate_position(game: Game, best: Candidate, has_score: bool) -> Estimate:
    sign = 1 if game.to_move == BLACK else -1
    return Estimate(get_winrate(sign * best.value), sign * best.score if has_score else None)


def _review_move(
    number: int, move: Move, best: Candidate, before: Estimate, after: Estimate
) -> ReviewedMove:
    # After the best move, a change in the estimate only shows that the search saw further.
    sign = 0 if move.point == best.move else 1 if move.colour == BLACK else -1
    points_lost = None
    if before.lead is not None and after.lead is not None:
        points_lost = max(0.0, sign * (before.lead - after.lead))
    winrate_lost = max(0.0, sign * (before.winrate - after.winrate))
    return ReviewedMove(number, *move, best.line, points_lost, winrate_lost, after)


def _is_mistake(move: ReviewedMove) -> bool:
    if move.points_lost is None:
        return move.winrate_lost >= _MIN_WINRATE_LOST
    return move.points_lost >= _MIN_POINTS_LOST
