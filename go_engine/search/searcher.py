"""Runs many searches together, so that the network evaluates their leaves in one batch."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from go_engine.common.errors import KosumiError
from go_engine.inference.backend import InferenceFn, Prediction
from go_engine.network.spec import ModelSpec
from go_engine.rules.board import MAX_MOVES, get_opponent
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.rule_sets import RuleSet
from go_engine.search import root
from go_engine.search.cache import clear_cache, create_cache
from go_engine.search.leaves import create_leaf_batch
from go_engine.search.results import DEFAULT_LINE_LENGTH, Candidate, get_root_moves
from go_engine.search.rng import sample_bits
from go_engine.search.settings import SearchSettings
from go_engine.search.simulation import (
    SearchParams,
    incorporate_results,
    select_leaves,
)
from go_engine.search.statistics import SearchAnalysis, analyze_tree
from go_engine.search.tree import (
    ROOT,
    RootState,
    Tree,
    advance_root,
    begin_search,
    create_batched_tree,
    reset_tree,
)

MAX_SIMULATIONS_PER_LEAF = 8  # bounds the time of a batch in which most simulations hit the cache

_BATCH_SIZE_PER_THREAD = 8
_MIN_VISITS_PER_LEAF = 50
_CACHE_ENTRIES_PER_NODE = 4


class MoveRestriction(NamedTuple):
    """Forbids `colour` to play `moves` within `depth` plies of the root.

    A player whose moves are all forbidden may still pass.
    """

    colour: int
    moves: Sequence[int]
    depth: int = 1

    def invert(self, board_size: int) -> "MoveRestriction":
        """Return the restriction that forbids every move except `moves`."""
        return self._replace(moves=sorted(set(range(board_size**2 + 1)) - set(self.moves)))


class _RootPosition(NamedTuple):
    """A snapshot of the game at a tree's root."""

    rules: RuleSet
    initial_area_komi: float
    setup: tuple[Move, ...]
    moves: list[Move]


def get_leaves_per_tree(slot_count: int, visits: int, thread_count: int = 1) -> int:
    """Return how many leaves each of `slot_count` trees should contribute to a batch.

    The batch should keep `thread_count` CPU threads busy, but virtual loss weakens the search
    unless the leaf count is small relative to `visits`.
    """
    efficient_leaf_count = _BATCH_SIZE_PER_THREAD * thread_count // slot_count
    return max(1, min(efficient_leaf_count, visits // _MIN_VISITS_PER_LEAF))


class Searcher:
    """Searches `slot_count` games of one board size at once, with one tree per slot.

    Call `select_moves` for complete searches. For finer control, call `set_position` and
    `begin_search` for each slot, then `step` until it returns 0, then `select_move`.
    """

    def __init__(
        self,
        backend: InferenceFn,
        spec: ModelSpec,
        settings: SearchSettings,
        *,
        board_size: int,
        slot_count: int = 1,
        leaves_per_tree: int = 1,
        move_cap: int = MAX_MOVES,
        seed: np.random.SeedSequence | None = None,
        stores_ownership: bool = False,
    ) -> None:
        """Allocate the trees for boards of `board_size` by `board_size` points.

        A `leaves_per_tree` above 1 fills the batch when there are few slots, at some cost in
        strength. The search treats a game of `move_cap` moves as over. With `stores_ownership`,
        `get_analysis` gives ownership and score deviations if the model predicts ownership.
        """
        spec.check_size(board_size)
        if not spec.network.predicts_ownership:
            settings = settings.model_copy(update={"score_weight": 0.0})
        self.backend = backend
        self.board_size = board_size
        self.settings = settings
        self.params = SearchParams(settings.to_record(), spec.candidates.to_record(), move_cap)
        self.max_reused_nodes = settings.visits if settings.reuse_tree else 0
        capacity = 1 + self.max_reused_nodes + settings.visits
        ownership_size = board_size**2 * (stores_ownership and spec.network.predicts_ownership)
        self.trees = create_batched_tree(
            slot_count,
            capacity,
            board_size,
            settings,
            seed or np.random.SeedSequence(),
            ownership_size,
        )
        entry_count = _CACHE_ENTRIES_PER_NODE * slot_count * capacity
        self.cache = create_cache(
            entry_count if settings.cache_evaluations else 0, board_size, ownership_size
        )
        self.evaluation_count = 0
        self.network_seconds = 0.0
        self._leaves_per_tree = leaves_per_tree
        self._batch = create_leaf_batch(
            slot_count * leaves_per_tree, spec.network.plane_count, board_size
        )
        self._tree_views = [Tree(*fields) for fields in zip(*self.trees, strict=True)]
        self._root_positions: dict[int, _RootPosition] = {}  # of the slots with a reusable tree

    def get_tree(self, slot: int) -> Tree:
        return self._tree_views[slot]

    def set_position(
        self, slot: int, game: Game, restrictions: Sequence[MoveRestriction] = ()
    ) -> None:
        """Move the root of the tree in `slot` to the current position of `game`.

        The subtree is reused if `game` continues the previous position and neither has
        restrictions. Cached evaluations are reused whenever `game` continues that position.
        """
        tree = self.get_tree(slot)
        new_moves = self._get_new_moves(slot, game)
        if new_moves is None and self.settings.cache_evaluations:
            # The random symmetries of fresh evaluations keep a game from repeating another.
            tree.root.cache_salt = sample_bits(tree.root.rng)
        if new_moves is None or restrictions or tree.root.has_restrictions:
            move_count = len(game.moves)
            _set_restrictions(tree.root, restrictions, move_count)
            tree.root.board = game.board
            tree.root.history[: move_count + 1] = game.history[: move_count + 1]
            reset_tree(tree)
        else:
            for move in new_moves:
                advance_root(tree, move.point, self.max_reused_nodes)
        self._root_positions[slot] = _get_root_position(game)

    def discard_position(self, slot: int) -> None:
        """Make the next `set_position` for `slot` reuse neither nodes nor cached evaluations."""
        self._root_positions.pop(slot, None)

    def begin_search(self, slot: int) -> None:
        """Schedule simulations until the root has `settings.visits`, including reused visits."""
        tree = self.get_tree(slot)
        root_visits = max(1, int(tree.nodes[ROOT].visits))  # the root's evaluation is a visit
        begin_search(tree, max(0, self.settings.visits - root_visits))

    def clear_cache(self) -> None:
        """Discard the cached evaluations. Call this whenever the backend's weights change."""
        clear_cache(self.cache)

    def step(self, leaves_per_tree: int | None = None) -> int:
        """Evaluate one batch of leaves and return its size, which is 0 once all searches are done.

        `leaves_per_tree` can lower the constructor's limit for this batch.
        After any exception, call `set_position` for a slot before searching it again.

        Raises:
            KosumiError: if the backend returns NaN or infinity.
        """
        leaf_count = min(leaves_per_tree or self._leaves_per_tree, self._leaves_per_tree)
        batch_size = select_leaves(self.trees, self._batch, self.cache, self.params, leaf_count)
        if batch_size:
            try:
                self._evaluate_leaves(batch_size)
            except BaseException:
                # The trees hold pending leaves or placeholder values, so they must not be reused.
                self._root_positions.clear()
                self.clear_cache()
                raise
        return batch_size

    def select_move(self, slot: int) -> int:
        """Return the move to play after the search in `slot` has completed."""
        return root.select_move(self.get_tree(slot), self.params.search)

    def get_root_moves(self, slot: int, min_count: int = 1) -> list[Candidate]:
        """Return the visited root moves in `slot`, best first, padded to `min_count` by prior."""
        return get_root_moves(self.get_tree(slot), min_count, self.settings.caution)

    def get_analysis(
        self, slot: int, min_move_count: int = 1, max_line_length: int = DEFAULT_LINE_LENGTH
    ) -> SearchAnalysis:
        """Return the statistics of the root in `slot` and of the moves of `get_root_moves`."""
        tree = self.get_tree(slot)
        return analyze_tree(tree, min_move_count, max_line_length, self.settings.caution)

    def select_moves(self, games: dict[int, Game]) -> dict[int, int]:
        """Search each of `games`, keyed by slot, to completion, and return the moves by slot."""
        for slot, game in games.items():
            self.set_position(slot, game)
            self.begin_search(slot)
        while self.step():
            pass
        return {slot: self.select_move(slot) for slot in games}

    def _evaluate_leaves(self, batch_size: int) -> None:
        start_time = time.perf_counter()
        planes = self._batch.planes[:batch_size].reshape(
            batch_size, -1, self.board_size, self.board_size
        )
        prediction = self.backend(planes)
        self.network_seconds += time.perf_counter() - start_time
        self.evaluation_count += batch_size
        is_finite = incorporate_results(
            self.trees, self._batch, self.cache, prediction, self.params.search
        )
        if not all(is_finite):
            names = [Prediction._fields[index] for index in np.flatnonzero(np.invert(is_finite))]
            raise KosumiError(
                f"the network returned NaN or infinity for {' and '.join(names)} on a "
                f"board of size {self.board_size}: its weights are invalid, or inference overflowed"
            )

    def _get_new_moves(self, slot: int, game: Game) -> list[Move] | None:
        """Return the moves from the root in `slot` to the current position of `game`.

        Returns None unless `game` continues the root's game with alternating colours.
        """
        previous = self._root_positions.get(slot)
        if previous is None:
            return None
        move_count = len(previous.moves)
        if previous != _get_root_position(game, move_count):
            return None
        new_moves = game.moves[move_count:]
        to_move = int(self.get_tree(slot).root.board.to_move)
        for move in new_moves:
            if move.colour != to_move:
                return None
            to_move = get_opponent(to_move)
        return new_moves if to_move == game.to_move else None


def _get_root_position(game: Game, move_count: int | None = None) -> _RootPosition:
    """Return a snapshot of `game` with its first `move_count` moves, by default all."""
    return _RootPosition(game.rules, game.initial_area_komi, game.setup, game.moves[:move_count])


def _set_restrictions(
    root_state: RootState, restrictions: Sequence[MoveRestriction], move_count: int
) -> None:
    if root_state.has_restrictions:
        root_state.restricted_until[:] = 0
    root_state.has_restrictions = bool(restrictions)
    # Where restrictions overlap, the deepest is written last.
    for colour, moves, depth in sorted(restrictions, key=lambda restriction: restriction.depth):
        root_state.restricted_until[colour, list(moves)] = min(move_count + depth, MAX_MOVES)
