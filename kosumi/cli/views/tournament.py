"""A tournament's ratings and cross table, as text or JSON."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from evaluator.bradley_terry import PairResult
from evaluator.match import MatchScore
from evaluator.pairing import count_games
from evaluator.pool_ratings import PoolRatings
from kosumi.run.tournament_log import TournamentLog

_MAX_WIDTH = 10_000  # characters; a narrower console would truncate the cells

type _CrossTable = Mapping[str, Mapping[str, MatchScore]]  # by player, then by opponent


def print_tournament(log: TournamentLog) -> None:
    results = log.load_results()
    ratings = log.fit_ratings()
    Console(width=_MAX_WIDTH).print(_build_table(ratings, _build_cross_table(results)))
    print("\nA cell has the row's wins and losses against the column. The mean rating is 0.")
    if ratings.separated_players:
        print("* won or lost every game against the rest: the gap may be far larger than shown.")
    print(f"The results of {count_games(results):,} games are in {log.directory}")


def format_tournament_json(log: TournamentLog) -> str:
    results = log.load_results()
    cross_table = _build_cross_table(results)
    ratings = log.fit_ratings()
    rows = [
        {
            "player": player,
            "elo": rating.elo,
            "low": rating.low,
            "high": rating.high,
            "separated": player in ratings.separated_players,
            "games": _count_player_games(cross_table[player]),
            "opponents": {
                opponent: {"wins": score.wins, "losses": score.losses, "draws": score.draws}
                for opponent, score in cross_table[player].items()
            },
        }
        for player, rating in ratings.rank_players().items()
    ]
    fields = {"ratings": rows, "games": count_games(results), "out": str(log.directory)}
    return json.dumps(fields, indent=2)


def _build_cross_table(results: Sequence[PairResult[str]]) -> _CrossTable:
    table: dict[str, dict[str, MatchScore]] = defaultdict(dict)
    for first, second, score in results:
        total = table[first].get(second, MatchScore())
        wins, losses, draws = (old + new for old, new in zip(total[:3], score[:3], strict=True))
        table[first][second] = MatchScore(wins, losses, draws)
        table[second][first] = MatchScore(losses, wins, draws)
    return table


def _count_player_games(scores: Mapping[str, MatchScore]) -> int:
    return sum(score.game_count for score in scores.values())


def _build_table(ratings: PoolRatings, cross_table: _CrossTable) -> Table:
    ranking = ratings.rank_players()
    ranks = [str(rank) for rank in range(1, len(ranking) + 1)]
    table = Table("", "Player", box=None, pad_edge=False)
    for heading in ("Elo", "95%", "Games", *ranks):
        table.add_column(heading, justify="right")
    for rank, (player, rating) in zip(ranks, ranking.items(), strict=True):
        scores = cross_table[player]
        cells = {opponent: f"{score.wins}-{score.losses}" for opponent, score in scores.items()}
        table.add_row(
            rank,
            Text(player),
            f"{rating.elo:+.0f}",
            f"±{rating.high - rating.elo:.0f}{'*' if player in ratings.separated_players else ' '}",
            f"{_count_player_games(scores):,}",
            *(cells.get(opponent, ".") for opponent in ranking),
        )
    return table
