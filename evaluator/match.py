"""Games between two players from random openings, each opening played with both colours."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np

from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.colours import COLOURS_BY_LETTER
from go_engine.rules.game import Game
from go_engine.rules.handicap import get_fixed_handicap_points
from go_engine.rules.moves import IllegalMoveError, Move
from go_engine.rules.scoring import format_result

MAX_GAMES = 20_000
RESIGN = -1
_MIN_OPENING_LENGTH = 2


class Player(Protocol):
    """One side of a match. `Searcher` implements this protocol."""

    def select_moves(self, games: dict[int, Game]) -> dict[int, int]:
        """Return a move or `RESIGN` for each game, keyed like `games`.

        A key is a slot index, and a game keeps its slot until it ends.
        """


class GameSpec(NamedTuple):
    """One scheduled game of a match."""

    game_index: int
    game: Game  # holds the opening at first; `play_games` appends the remaining moves
    first_player_colour: int


class GameResult(NamedTuple):
    """One finished game of a match."""

    spec: GameSpec
    sgf_result: str  # the SGF property RE, such as "B+2.5", "W+R" or "0"

    @property
    def points(self) -> float:
        """The first player receives 1 for a win, 0.5 for a draw and 0 for a loss."""
        winner = COLOURS_BY_LETTER.get(self.sgf_result[0])
        return 0.5 if winner is None else float(winner == self.spec.first_player_colour)


class MatchScore(NamedTuple):
    """The totals of a match, from the first player's perspective."""

    wins: int = 0
    losses: int = 0
    draws: int = 0
    duplicates: int = 0  # games that repeat another move for move, and so add no information

    @classmethod
    def from_results(cls, results: Iterable[GameResult]) -> Self:
        results = list(results)
        points = [result.points for result in results]
        distinct_games = {(spec.first_player_colour, *spec.game.moves) for spec, _ in results}
        return cls(
            wins=points.count(1),
            losses=points.count(0),
            draws=points.count(0.5),
            duplicates=len(results) - len(distinct_games),
        )

    @property
    def game_count(self) -> int:
        return self.wins + self.losses + self.draws

    @property
    def points(self) -> float:
        return self.wins + self.draws / 2


def get_move_cap(board_size: int) -> int:
    """Return the number of moves at which a match game is stopped and scored."""
    return 4 * board_size * board_size


def generate_openings(
    game_count: int, board_size: int, komi: float, rng: np.random.Generator, handicap: int = 0
) -> Iterator[GameSpec]:
    """Yield `game_count` games, in pairs that share an opening and swap the colours.

    The openings are distinct sequences of random moves off the first line. They have two
    moves, or more if two moves give fewer than `game_count` sequences. With a `handicap`, the
    second player is always Black with that many stones, and each opening is played once.
    """
    handicap_points = get_fixed_handicap_points(board_size, handicap)
    colours = (WHITE,) if handicap else (BLACK, WHITE)
    game_index = 0
    openings = _sample_distinct_openings(game_count, board_size, handicap_points, rng)
    while game_index < game_count:
        opening = next(openings)
        try:
            games = [_play_opening(opening, board_size, komi, handicap_points) for _ in colours]
        except IllegalMoveError:
            continue
        for game, colour in zip(games[: game_count - game_index], colours, strict=False):
            yield GameSpec(game_index, game, colour)
            game_index += 1


def _sample_distinct_openings(
    min_count: int, board_size: int, occupied_points: list[int], rng: np.random.Generator
) -> Iterator[tuple[int, ...]]:
    """Yield distinct move sequences of the shortest length that has `min_count` of them."""
    interior_points = [
        row * board_size + column
        for row, column in itertools.product(range(1, board_size - 1), repeat=2)
        if row * board_size + column not in occupied_points
    ]
    length = _MIN_OPENING_LENGTH
    while math.perm(len(interior_points), length) < min_count:
        length += 1
    seen: set[tuple[int, ...]] = set()
    while True:
        opening = tuple(rng.choice(interior_points, length, replace=False).tolist())
        if opening not in seen:
            seen.add(opening)
            yield opening


def _play_opening(
    moves: Iterable[int], board_size: int, komi: float, handicap_points: list[int]
) -> Game:
    game = Game(board_size, komi, [Move(BLACK, point) for point in handicap_points])
    game.to_move = WHITE if handicap_points else BLACK
    for move in moves:
        game.play(move)
    return game


def play_games(
    first_player: Player, second_player: Player, openings: Iterator[GameSpec], slot_count: int
) -> Iterator[GameResult]:
    """Play up to `slot_count` games concurrently, and yield each result as its game ends."""
    active_games: dict[int, GameSpec] = {}
    while True:
        free_slots = [slot for slot in range(slot_count) if slot not in active_games]
        active_games.update(zip(free_slots, openings, strict=False))
        if not active_games:
            return
        for player, is_first_player in ((first_player, True), (second_player, False)):
            games = {
                slot: spec.game
                for slot, spec in active_games.items()
                if (spec.game.to_move == spec.first_player_colour) == is_first_player
            }
            for slot, move in player.select_moves(games).items():
                if (sgf_result := _apply_move(games[slot], move)) is not None:
                    yield GameResult(active_games.pop(slot), sgf_result)


def _apply_move(game: Game, move: int) -> str | None:
    """Play `move`, and return the SGF result if it ends the game."""
    if move == RESIGN:
        return "W+R" if game.to_move == BLACK else "B+R"
    game.play(move)
    has_ended = game.is_over or len(game.moves) >= get_move_cap(game.size)
    return format_result(game.margin()) if has_ended else None
