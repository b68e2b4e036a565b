"""Plays each level against the one below, and the lower levels against GNU Go.

A level's games are searched in one batch, with the search settings and mistakes of `kosumi gtp`.
The search alone decides when to pass, and every stone then counts as alive.
"""

from collections.abc import Iterator

import numpy as np

from evaluator.external import GtpPlayer, get_engine_command
from evaluator.match import RESIGN, MatchScore, Player, generate_openings, get_move_cap, play_games
from go_engine.common.progress import ProgressTracker
from go_engine.model_io.model_file import Model
from go_engine.play.engine import Engine
from go_engine.play.levels import MAX_LEVEL, Level
from go_engine.play.move_search import DEFAULT_VISITS
from go_engine.rules.game import Game
from go_engine.search.searcher import Searcher
from go_engine.search.settings import SearchSettings

_SLOT_COUNT = 32
_RESIGN_VALUE_THRESHOLD = -0.8  # earlier than in real games, to save time
_MIN_VISITS_TO_RESIGN = 30  # lower levels play on, because their opponents make mistakes


class _LevelPlayer:
    """A `Player` that plays up to `_SLOT_COUNT` games at once at one level."""

    def __init__(self, engine: Engine, number: int, board_size: int, seed: int) -> None:
        self._engine = engine
        self._level = Level(number, seed)
        settings = SearchSettings.for_play(
            visits=self._level.limit_visits(DEFAULT_VISITS),
            reuse_tree=self._level.is_full_strength,
            policy_temperature=engine.spec.play_temperature,
        )
        self._searcher = Searcher(
            engine.backend,
            engine.spec,
            settings,
            board_size=board_size,
            slot_count=_SLOT_COUNT,
            move_cap=get_move_cap(board_size),
            seed=np.random.SeedSequence(seed),
        )

    def select_moves(self, games: dict[int, Game]) -> dict[int, int]:
        return {
            slot: RESIGN
            if self._should_resign(slot)
            else self._level.select_move(self._engine, games[slot], move)
            for slot, move in self._searcher.select_moves(games).items()
        }

    def _should_resign(self, slot: int) -> bool:
        return (
            self._searcher.settings.visits >= _MIN_VISITS_TO_RESIGN
            and self._searcher.get_root_moves(slot)[0].value < _RESIGN_VALUE_THRESHOLD
        )


def benchmark_levels(
    model: Model,
    board_size: int,
    game_count: int,
    gnugo_game_count: int,
    seed: int,
    track_progress: ProgressTracker,
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield the title and the metrics of each match.

    GNU Go plays each level from 1 up to the first that wins most of `gnugo_game_count` games.
    """
    gnugo_command = get_engine_command("gnugo") if gnugo_game_count else None
    engine = Engine(model, seed=seed)
    rng = np.random.default_rng(seed)

    def create_player(number: int) -> Player:
        return _LevelPlayer(engine, number, board_size, int(rng.integers(2**32)))

    def play_match(title: str, first: Player, second: Player, count: int) -> MatchScore:
        openings = generate_openings(count, board_size, model.spec.komi, rng)
        slot_count = 1 if isinstance(second, GtpPlayer) else _SLOT_COUNT
        results = play_games(first, second, openings, slot_count)
        return MatchScore.from_results(track_progress(results, title, count))

    for number in range(2, MAX_LEVEL + 1) if game_count else ():
        title = f"Level {number} against level {number - 1}"
        score = play_match(title, create_player(number), create_player(number - 1), game_count)
        yield title, _get_metrics(score)
    if gnugo_command is None:
        return
    with GtpPlayer([*gnugo_command, "--seed", str(seed + 1)]) as gnugo:  # 0 seeds from the time
        for number in range(1, MAX_LEVEL + 1):
            title = f"Level {number} against GNU Go"
            score = play_match(title, create_player(number), gnugo, gnugo_game_count)
            yield title, _get_metrics(score)
            if score.wins > score.losses:
                return


def _get_metrics(score: MatchScore) -> dict[str, float]:
    return {
        "games": score.game_count,
        "wins": score.wins,
        "win_rate": score.wins / score.game_count,
    }
