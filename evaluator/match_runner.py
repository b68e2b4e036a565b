"""A match between two named players, run on several threads."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from evaluator.external import GtpPlayer, get_engine_command
from evaluator.match import GameResult, GameSpec, Player, generate_openings, play_games
from evaluator.players import RandomPlayer, TimedPlayer, create_search_player
from go_engine.common.errors import KosumiError
from go_engine.inference.backend import BackendName
from go_engine.inference.factory import runs_on_cpu
from go_engine.model_io.model_file import Model
from go_engine.network.spec import ModelSpec
from go_engine.play.engine import Engine
from go_engine.rules.board import BLACK
from go_engine.rules.game import Game
from go_engine.rules.handicap import get_max_fixed_handicap
from go_engine.rules.sgf_writer import write_sgf
from go_engine.search.searcher import get_leaves_per_tree
from go_engine.search.settings import SearchSettings

_HANDICAP_KOMI = 0.5
_MAX_DEFAULT_THREADS = 8
_MAX_CPU_SLOTS = 16
_MAX_GPU_SLOTS = 256
_MAX_NODES_PER_PLAYER = 200_000  # summed over its trees; a single tree may exceed it


def is_model_name(name: str) -> bool:
    """Return whether the player `name` is a path, rather than `random` or an external engine."""
    return name != "random" and get_engine_command(name) is None


class _SharedOpenings:
    """An iterator over `openings` that several threads may advance."""

    def __init__(self, openings: Iterator[GameSpec]) -> None:
        self._openings = openings
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[GameSpec]:
        return self

    def __next__(self) -> GameSpec:
        with self._lock:
            return next(self._openings)


class _InterruptiblePlayer:
    """Wraps `player`, and raises `InterruptedError` on its next turn once `stop_event` is set."""

    def __init__(self, player: Player, stop_event: threading.Event) -> None:
        self._player = player
        self._stop_event = stop_event

    def select_moves(self, games: dict[int, Game]) -> dict[int, int]:
        if self._stop_event.is_set():
            raise InterruptedError
        return self._player.select_moves(games)


class MatchRunner:
    """Plays a match on a thread pool, which scales because search and inference release the GIL."""

    def __init__(
        self,
        player_names: tuple[str, str],
        load_model: Callable[[Path], Model],
        *,
        board_size: int | None = None,
        komi: float | None = None,
        handicap: int = 0,
        visits: int = 400,
        seconds_per_move: float | None = None,
        backend: BackendName = "auto",
    ) -> None:
        """Resolve the two `player_names`.

        A name is `random`, `gnugo`, `gtp:COMMAND` or a path for `load_model`. `board_size`
        and `komi` default to those of the first model. The second player gets `handicap` stones,
        and `komi` then defaults to 0.5. Models search for `seconds_per_move` if that is given,
        and otherwise for `visits` visits.

        Raises:
            KosumiError: if a player is not found, or does not support the board size.
        """
        self._player_names = player_names
        self._handicap = handicap
        self._visits = visits
        self._seconds_per_move = seconds_per_move
        self._backend = backend
        self._engines: list[GtpPlayer] = []  # of the match in progress
        self._engine_commands = {
            name: command for name in player_names if (command := get_engine_command(name))
        }
        self._models = {
            name: load_model(Path(name)) for name in player_names if is_model_name(name)
        }
        spec = next((model.spec for model in self._models.values()), ModelSpec())
        if komi is None:
            komi = _HANDICAP_KOMI if handicap else spec.komi
        # Constructing a game validates the board size and the komi.
        game = Game(spec.size if board_size is None else board_size, komi)
        if handicap > (max_handicap := get_max_fixed_handicap(game.size)):
            raise KosumiError(
                f"handicap must be at most {max_handicap} on a board of size {game.size}, "
                f"not {handicap}"
            )
        self.board_size = game.size
        self.komi = game.komi
        for name, model in self._models.items():
            if not model.spec.supports_size(game.size):
                raise KosumiError(
                    f"{name} plays only on a board of size {model.spec.size}, not {game.size}"
                )

    def play_match(
        self, game_count: int, thread_count: int | None, seed: int | None
    ) -> Generator[GameResult, None, None]:
        """Play `game_count` games on `thread_count` threads, and yield each as it ends.

        `thread_count` defaults to the number of cores, up to 8.
        Closing the generator stops the threads.
        """
        thread_count = min(
            game_count, thread_count or min(os.cpu_count() or 1, _MAX_DEFAULT_THREADS)
        )
        slot_count = self._get_slot_count(game_count // thread_count)
        opening_seed, *thread_seeds = np.random.SeedSequence(seed).spawn(1 + thread_count)
        opening_rng = np.random.default_rng(opening_seed)
        openings = _SharedOpenings(
            generate_openings(game_count, self.board_size, self.komi, opening_rng, self._handicap)
        )
        stop_event = threading.Event()
        results: queue.SimpleQueue[GameResult | BaseException] = queue.SimpleQueue()

        def run_thread(thread_seed: np.random.SeedSequence) -> None:
            try:
                with self._open_players(slot_count, thread_seed, stop_event) as (first, second):
                    for result in play_games(first, second, openings, slot_count):
                        results.put(result)
            except BaseException as error:
                results.put(error)

        with ThreadPoolExecutor(thread_count) as pool:
            try:
                pool.map(run_thread, thread_seeds)
                for _ in range(game_count):
                    if isinstance(result := results.get(), BaseException):
                        raise result
                    yield result
            finally:
                stop_event.set()
                while self._engines:  # a thread may be waiting for an engine that hangs
                    self._engines.pop().kill()

    def to_sgf(self, result: GameResult, names: tuple[str, str]) -> bytes:
        """Return the game of `result` as an SGF file. `names` starts with the first player's."""
        is_first_player_black = result.spec.first_player_colour == BLACK
        black, white = names if is_first_player_black else names[::-1]
        properties = {"PB": black, "PW": white, "RE": result.sgf_result}
        return write_sgf(result.spec.game, properties)

    def _get_slot_count(self, games_per_thread: int) -> int:
        """Return the number of games that each thread plays concurrently."""
        if self._engine_commands or self._seconds_per_move:
            return 1  # `GtpPlayer` and `TimedPlayer` play one game at a time
        max_slots = _MAX_CPU_SLOTS if runs_on_cpu(self._backend) else _MAX_GPU_SLOTS
        return max(1, min(max_slots, games_per_thread, _MAX_NODES_PER_PLAYER // self._visits))

    @contextlib.contextmanager
    def _open_players(
        self, slot_count: int, seed: np.random.SeedSequence, stop_event: threading.Event
    ) -> Iterator[list[Player]]:
        """Provide one thread's two players, and close their engine processes afterwards."""
        with contextlib.ExitStack() as stack:
            players: list[Player] = []
            for name, player_seed in zip(self._player_names, seed.spawn(2), strict=True):
                player = self._create_player(name, slot_count, player_seed)
                if isinstance(player, GtpPlayer):
                    self._engines.append(stack.enter_context(player))
                players.append(_InterruptiblePlayer(player, stop_event))
            yield players

    def _create_player(self, name: str, slot_count: int, seed: np.random.SeedSequence) -> Player:
        if name in self._engine_commands:
            return GtpPlayer(self._engine_commands[name])
        if name == "random":
            return RandomPlayer(seed)
        model = self._models[name]
        if self._seconds_per_move:
            engine = Engine(model, self._backend, seed=int(seed.generate_state(1)[0]))
            return TimedPlayer(engine, self._seconds_per_move)
        settings = SearchSettings.for_play(
            visits=self._visits, policy_temperature=model.spec.play_temperature
        )
        return create_search_player(
            model,
            settings,
            board_size=self.board_size,
            backend=self._backend,
            slot_count=slot_count,
            leaves_per_tree=get_leaves_per_tree(slot_count, self._visits),
            seed=seed,
        )
