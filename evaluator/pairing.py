"""Chooses a tournament's next match from its results so far."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from evaluator.bradley_terry import PairResult
from evaluator.pool_ratings import PoolRatings

MIN_MATCH_GAMES = 2  # one opening, with both colours
_MAX_MATCH_GAMES = 64  # which bounds the work that an interruption loses
_MATCHES_PER_PLAYER = 4  # longer matches fill larger batches, and shorter ones adapt sooner


class Pairing(NamedTuple):
    pair: tuple[str, str]
    game_count: int


def count_games(results: Sequence[PairResult[str]]) -> int:
    return sum(result.score.game_count for result in results)


def find_unplayed_neighbours(
    players: Sequence[str], results: Sequence[PairResult[str]]
) -> tuple[str, str] | None:
    """Return the first two consecutive `players` without a match. None means all are connected."""
    played_pairs = {(first, second) for first, second, _ in results}
    return next((pair for pair in itertools.pairwise(players) if pair not in played_pairs), None)


def select_pairing(
    players: Sequence[str], results: Sequence[PairResult[str]], total_game_count: int
) -> Pairing | None:
    """Return the next match, or None once `results` has `total_game_count` games.

    Each player first meets the next one in `players`, so that all are on one scale.
    """
    even_share = total_game_count // (2 * _MATCHES_PER_PLAYER * len(players)) * 2
    game_count = min(max(even_share, MIN_MATCH_GAMES), _MAX_MATCH_GAMES)
    if pair := find_unplayed_neighbours(players, results):
        return Pairing(pair, game_count)
    if (games_left := total_game_count - count_games(results)) <= 0:
        return None
    pair = PoolRatings(players, results).find_most_informative_pair()
    return Pairing(pair, min(game_count, games_left))
