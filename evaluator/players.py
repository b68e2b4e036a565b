"""Match players that run in this process: search by visits, search by time, and random moves."""

import numpy as np

from evaluator.match import Player, get_move_cap
from go_engine.inference.backend import BackendName
from go_engine.inference.factory import load_backend
from go_engine.model_io.model_file import Model
from go_engine.play.engine import Engine
from go_engine.rules.game import Game
from go_engine.rules.move_mask import MoveFilter, fill_move_mask
from go_engine.search.searcher import Searcher
from go_engine.search.settings import SearchSettings


def create_search_player(
    model: Model,
    settings: SearchSettings,
    *,
    board_size: int,
    backend: BackendName = "auto",
    thread_count: int = 1,
    slot_count: int = 1,
    leaves_per_tree: int = 1,
    seed: np.random.SeedSequence | None = None,
) -> Player:
    """Return a player that searches `settings.visits` visits per move with `model`.

    It plays up to `slot_count` games concurrently, and evaluates up to `leaves_per_tree`
    leaves of each in one batch. Its search applies the same move cap as `play_games`.
    """
    return Searcher(
        load_backend(model, backend, thread_count),
        model.spec,
        settings,
        board_size=board_size,
        slot_count=slot_count,
        leaves_per_tree=leaves_per_tree,
        move_cap=get_move_cap(board_size),
        seed=seed,
    )


class TimedPlayer:
    """Searches for `seconds_per_move` on each move, in one game at a time."""

    def __init__(self, engine: Engine, seconds_per_move: float) -> None:
        self._engine = engine
        self._seconds_per_move = seconds_per_move

    def select_moves(self, games: dict[int, Game]) -> dict[int, int]:
        return {
            slot: self._engine.search(game, None, seconds=self._seconds_per_move)[0].move
            for slot, game in games.items()
        }


class RandomPlayer:
    """Plays uniformly among the legal moves outside its own eyes, and passes if there are none."""

    def __init__(self, seed: np.random.SeedSequence) -> None:
        self._rng = np.random.default_rng(seed)
        self._move_filter = MoveFilter(keep_eyes=True).to_record()

    def select_moves(self, games: dict[int, Game]) -> dict[int, int]:
        return {slot: self._select_move(game) for slot, game in games.items()}

    def _select_move(self, game: Game) -> int:
        move_mask = np.empty(game.pass_move + 1, np.bool_)
        fill_move_mask(game.board, game.history, self._move_filter, move_mask)
        allowed_points = np.flatnonzero(move_mask[:-1])
        return int(self._rng.choice(allowed_points)) if len(allowed_points) else game.pass_move
