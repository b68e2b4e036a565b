"""Statistics of self-play: its throughput, and the outcomes of recent games."""

import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from replay.record import GameRecord
from selfplay.game_batch import SelfPlayOutput

RECENT_GAME_COUNT = 300


@dataclass
class SelfPlayThroughput:
    """Totals over intervals of self-play."""

    evaluation_count: int = 0
    seconds: float = 0.0
    network_seconds: float = 0.0

    @property
    def tree_fraction(self) -> float:
        """The fraction of self-play time spent outside the network."""
        return 1 - self.network_seconds / self.seconds if self.seconds else 0.0

    def add(self, other: "SelfPlayThroughput | SelfPlayOutput") -> None:
        self.evaluation_count += other.evaluation_count
        self.seconds += other.seconds
        self.network_seconds += other.network_seconds


class GameStatistics(NamedTuple):
    """Each field is a fraction of the recent games."""

    black_score: float  # a draw counts as half a win
    early_pass: float  # ended by passes with fewer moves than a quarter of the board's points
    move_cap: float
    duplicate: float


class GameSummary(NamedTuple):
    black_score: float
    is_early_pass: bool
    is_capped: bool
    fingerprint: int  # equal for equal games, also between processes


def summarize_games(games: Sequence[bytes]) -> list[GameSummary]:
    """Summarize those of the last `RECENT_GAME_COUNT` serialized games that have a standard start.

    Other starts can be one-sided or short by design, and would hide duplicates.
    """
    return [
        GameSummary(
            black_score=0.5 if game.margin == 0 else float(game.margin > 0),
            is_early_pass=game.ending == "passes" and len(game.moves) < game.size**2 / 4,
            is_capped=game.ending == "move_cap",
            fingerprint=hash((game.komi, zlib.crc32(game.moves))),
        )
        for game in map(GameRecord.from_bytes, games[-RECENT_GAME_COUNT:])
        if game.start.kind == "standard"
    ]


class RecentGames:
    """Holds the last `RECENT_GAME_COUNT` game summaries."""

    def __init__(self) -> None:
        self._games: deque[GameSummary] = deque(maxlen=RECENT_GAME_COUNT)

    def record_games(self, summaries: Sequence[GameSummary]) -> None:
        self._games.extend(summaries)

    def compute_statistics(self) -> GameStatistics | None:
        """Return None until `RECENT_GAME_COUNT` such games have been recorded."""
        games = self._games
        if len(games) < RECENT_GAME_COUNT:
            return None
        return GameStatistics(
            black_score=fmean(game.black_score for game in games),
            early_pass=fmean(game.is_early_pass for game in games),
            move_cap=fmean(game.is_capped for game in games),
            duplicate=1 - len({game.fingerprint for game in games}) / len(games),
        )
