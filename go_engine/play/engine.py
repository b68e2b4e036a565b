"""`Engine`, which evaluates and searches positions for GTP, the terminal and the Python API."""

import copy
import functools
import math
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from go_engine.common.errors import KosumiError
from go_engine.common.validation import check_duration, check_integer, check_type
from go_engine.inference.backend import BackendName
from go_engine.inference.factory import load_backend, resolve_backend, runs_on_cpu
from go_engine.model_io.model_file import Model
from go_engine.play.evaluation import Evaluation, evaluate_games, predict_games
from go_engine.rules.colours import check_colour
from go_engine.rules.game import Game
from go_engine.rules.rule_sets import RuleSet
from go_engine.rules.symmetry import SYMMETRY_COUNT
from go_engine.search.batch_search import search_games
from go_engine.search.results import Candidate
from go_engine.search.scheduler import SearchScheduler
from go_engine.search.searcher import (
    MAX_SIMULATIONS_PER_LEAF,
    MoveRestriction,
    Searcher,
    get_leaves_per_tree,
)
from go_engine.search.settings import MAX_VISITS, SearchSettings
from go_engine.search.statistics import SearchAnalysis
from go_engine.search.tree import ROOT, begin_search, get_node_bytes

TREE_BYTES = 256 * 2**20
"""The memory limit of a search without a visit limit. A larger `visits` gets a larger tree."""

_ASSUMED_VISITS = 100  # makes a search without a visit limit start with two leaves per batch
_EVALUATION_ROWS_PER_THREAD = 64
_GPU_EQUIVALENT_THREADS = 8  # a GPU gets the batch size of this many CPU threads


class Engine:
    """A model, its inference backend and one search tree. It is not thread-safe."""

    def __init__(
        self, model: Model, backend: BackendName = "auto", threads: int = 1, seed: int | None = None
    ) -> None:
        check_type("model", model, Model, "a Model (use load() for a path)")
        seed = None if seed is None else check_integer("seed", seed, 0)
        self.spec = model.spec
        self.backend = load_backend(model, backend, threads)
        self._thread_count = int(threads) if runs_on_cpu(backend) else _GPU_EQUIVALENT_THREADS
        self._model = model
        self._backend_name = resolve_backend(backend)
        self._entropy = np.random.SeedSequence(seed).entropy
        self._searcher: Searcher | None = None
        self._searcher_key: tuple[int, float, RuleSet, int] | None = None

    def fork(self) -> "Engine":
        """Return an engine that shares this one's backend and has its own search tree."""
        forked = copy.copy(self)
        forked._searcher = None
        forked._searcher_key = None
        return forked

    def discard_tree(self) -> None:
        """Make the next search start from an empty tree."""
        if self._searcher is not None:
            self._searcher.discard_position(0)

    @functools.cached_property
    def scheduler(self) -> SearchScheduler:
        """The queue for searches of many positions, which use the engine's backend and threads."""
        # Only this backend can evaluate several batches at once, each on one thread.
        has_workers = self._backend_name == "int8" and self._thread_count > 1
        serial_backend = load_backend(self._model, "int8") if has_workers else None
        seed = np.random.SeedSequence(self._entropy)
        return SearchScheduler(self.spec, self.backend, self._thread_count, serial_backend, seed)

    def evaluate(self, game: Game) -> Evaluation:
        """Return the network's output for `game`, averaged over the eight symmetries."""
        self._check_game(game)
        return self.evaluate_batch([game])[0]

    def evaluate_batch(
        self, games: Iterable[Game], *, symmetry_count: int = SYMMETRY_COUNT
    ) -> list[Evaluation]:
        """Return the network's output for each of `games`, averaged over `symmetry_count`."""
        games = self._check_games(games)
        symmetry_count = check_integer("symmetry_count", symmetry_count, 1, SYMMETRY_COUNT)
        batch_size = _EVALUATION_ROWS_PER_THREAD * self._thread_count // symmetry_count
        return evaluate_games(self.backend, self.spec, games, symmetry_count, batch_size)

    def predict_score_deviation(self, game: Game) -> float | None:
        """Return the standard deviation of the final score, or None without score heads."""
        self._check_game(game)
        if not self.spec.network.predicts_score:
            return None
        return float(predict_games(self.backend, self.spec, [game], SYMMETRY_COUNT).score[0, 1])

    def search_batch(self, games: Iterable[Game], visits: int = 400) -> list[list[Candidate]]:
        """Search each of `games` from a new tree, and return its visited root moves, best first."""
        games = self._check_games(games)
        visits = check_integer("visits", visits, 1, MAX_VISITS)
        return list(search_games(self.scheduler, games, visits))

    def search(
        self,
        game: Game,
        visits: int | None = 400,
        *,
        seconds: float | None = None,
        restrictions: Sequence[MoveRestriction] = (),
        should_continue: Callable[[], bool] = lambda: True,
    ) -> list[Candidate]:
        """Search `game` until a limit is reached or the tree is full.

        Args:
            game: The position to search.
            visits: The limit on root visits, including those reused from earlier searches.
            seconds: The time limit. The root is evaluated even if this is 0.
            restrictions: Moves to exclude from the search.
            should_continue: Called after each batch. The search stops if it returns False.

        Returns:
            The visited root moves, best first. The list is never empty.
        """
        self._check_game(game)
        visits = None if visits is None else check_integer("visits", visits, 1, MAX_VISITS)
        seconds = math.inf if seconds is None else check_duration("seconds", seconds)
        _check_restrictions(restrictions, game)
        now = time.monotonic()
        deadline = now + seconds
        searcher = self._get_searcher(game, visits or 0)
        searcher.set_position(0, game, restrictions)
        while self._search_one_batch(searcher, visits):
            batch_start, now = now, time.monotonic()
            next_batch_end = now + (now - batch_start)
            if next_batch_end > deadline or not should_continue():
                break
        return self.get_results()

    def get_results(self, min_move_count: int = 1) -> list[Candidate]:
        """Return the root moves of the latest search, which may still be running, best first.

        Unvisited moves are appended, by prior, if fewer than `min_move_count` have been visited.
        """
        return self._get_latest_searcher().get_root_moves(0, min_move_count)

    def get_analysis(self, min_move_count: int = 1) -> SearchAnalysis:
        """Return the moves of `get_results` with their ownership, and the root's statistics."""
        return self._get_latest_searcher().get_analysis(0, min_move_count)

    def _get_latest_searcher(self) -> Searcher:
        if self._searcher is None:
            raise KosumiError("search results require an earlier search()")
        return self._searcher

    def _check_game(self, game: Game, name: str = "game") -> None:
        check_type(name, game, Game, "a Game")
        self.spec.check_size(game.size)

    def _check_games(self, games: Iterable[Game]) -> list[Game]:
        check_type("games", games, Iterable, "an iterable of Game")
        games = list(games)
        for index, game in enumerate(games):
            self._check_game(game, f"games[{index}]")
        return games

    def _search_one_batch(self, searcher: Searcher, visits: int | None) -> bool:
        """Evaluate one batch of leaves. Return False if `visits` is reached or the tree is full."""
        tree = searcher.get_tree(0)
        root = tree.nodes[ROOT]
        initial_visits = int(root.visits)
        remaining_visits = (visits or MAX_VISITS) - initial_visits
        if remaining_visits <= 0:
            return False
        expected_visits = initial_visits + (visits or _ASSUMED_VISITS)
        leaf_count = get_leaves_per_tree(1, expected_visits, self._thread_count)
        # The first batch of a new tree evaluates only the root.
        simulation_count = min(MAX_SIMULATIONS_PER_LEAF * leaf_count, remaining_visits)
        begin_search(tree, simulation_count if initial_visits else 0)
        searcher.step(leaf_count)
        return bool(root.visits != initial_visits)

    def _get_searcher(self, game: Game, visits: int) -> Searcher:
        """Return the cached searcher, unless board size, komi, rules or capacity has changed."""
        # A searcher allocates two nodes per visit, to have capacity for a reused subtree.
        max_visits = min(max(visits, TREE_BYTES // get_node_bytes(game.size) // 2), MAX_VISITS)
        key = (game.size, game.komi, game.rules, max_visits)
        if self._searcher is None or self._searcher_key != key:
            settings = SearchSettings.for_play(
                visits=max_visits, policy_temperature=self.spec.play_temperature
            )
            self._searcher = Searcher(
                self.backend,
                self.spec,
                settings,
                board_size=game.size,
                leaves_per_tree=get_leaves_per_tree(1, MAX_VISITS, self._thread_count),
                seed=np.random.SeedSequence(self._entropy),
                stores_ownership=True,
            )
            self._searcher_key = key
        return self._searcher


def _check_restrictions(restrictions: Sequence[MoveRestriction], game: Game) -> None:
    """Check the colours and moves of `restrictions`, which index an array of the search tree."""
    for index, restriction in enumerate(restrictions):
        check_colour(f"restrictions[{index}].colour", restriction.colour)
        for move in restriction.moves:
            check_integer(f"each of restrictions[{index}].moves", move, 0, game.pass_move)
