import numpy as np
import pytest

from go_engine.common.errors import KosumiError
from go_engine.inference.factory import load_backend
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.game import Game
from go_engine.search.cache import (
    MAX_CACHE_BYTES,
    compute_cache_key,
    compute_position_key,
    create_cache,
)
from go_engine.search.searcher import MoveRestriction
from go_engine.search.tree import ROOT
from tests.support.boards import get_move_mask, play_random_game, predict_uniform
from tests.support.search import create_searcher, get_paths, predict_from_position, run_search


def get_statistics(searcher):
    """Return the visits, utility and prior of every node, keyed by its path."""
    tree = searcher.get_tree(0)
    statistics = tree.nodes[["visits", "utility_sum", "prior"]]
    return {path: statistics[index].item() for index, path in get_paths(tree).items()}


def get_key(game, move_mask=None):
    move_mask = get_move_mask(game) if move_mask is None else move_mask
    position_key = np.uint64(compute_position_key(game.board, move_mask))
    return compute_cache_key(position_key, game.board.last_move, np.uint64(0))


def create_game(vertices, komi=7.5):
    game = Game(5, komi)
    for vertex in vertices.split():
        game.play(vertex)
    return game


@pytest.mark.parametrize("entry_count", [7, 10_000], ids=["collisions", "no-collisions"])
@pytest.mark.parametrize("move_count", [4, 20, 35])
def test_cache_saves_evaluations_without_changing_the_tree(entry_count, move_count):
    game = play_random_game(5, move_count)
    reference = create_searcher(predict_from_position, visits=600)
    searcher = create_searcher(predict_from_position, visits=600, cache_evaluations=True)
    searcher.cache = create_cache(entry_count, 5)
    for turn in range(4):
        restrictions = [MoveRestriction(game.to_move, range(12), depth=3)] if turn == 1 else []
        for player in (reference, searcher):
            player.set_position(0, game, restrictions)
            player.begin_search(0)
            while player.step():
                pass
        assert get_statistics(searcher) == get_statistics(reference)
        game.play(searcher.select_move(0))
    if entry_count > 600:
        assert searcher.evaluation_count < 0.95 * reference.evaluation_count


def test_key_ignores_move_order_except_for_the_last_move():
    key = get_key(create_game("A1 B2 C3 D4"))
    assert key == get_key(create_game("C3 B2 A1 D4"))
    assert key != get_key(create_game("A1 D4 C3 B2"))


def test_key_depends_on_komi_player_passes_and_move_mask():
    game = create_game("A1 B2")
    move_mask = get_move_mask(game)
    white_to_move = game.copy()
    white_to_move.to_move = WHITE
    after_pass = game.copy()
    after_pass.board.consecutive_pass_count = 1
    games = [game, white_to_move, after_pass, create_game("A1 B2", -7.5)]
    keys = {get_key(game, move_mask) for game in games}
    move_mask[0] = False
    assert len(keys | {get_key(game, move_mask)}) == 5


def test_clear_cache_discards_evaluations_of_previous_weights():
    searcher = create_searcher(predict_from_position, visits=1, cache_evaluations=True)

    def get_root_utility():
        searcher.set_position(0, Game(5), [MoveRestriction(BLACK, [0])])  # prevents tree reuse
        searcher.begin_search(0)
        searcher.step()
        return searcher.get_tree(0).nodes[ROOT].raw_utility

    previous_utility = get_root_utility()
    searcher.backend = predict_uniform
    assert get_root_utility() == previous_utility != 0
    searcher.clear_cache()
    assert get_root_utility() == 0


def test_non_finite_evaluations_are_not_cached():
    def predict_nan(planes):
        return predict_uniform(planes)._replace(value=np.full(len(planes), np.nan, np.float32))

    searcher = create_searcher(predict_nan, visits=1, cache_evaluations=True)
    with pytest.raises(KosumiError):
        run_search(searcher, Game(5))
    assert not searcher.cache.entries["key"].any()


def test_successive_games_do_not_repeat(small_model):
    searcher = create_searcher(load_backend(small_model), 9, visits=8, cache_evaluations=True)
    move_sequences = set()
    for _ in range(4):
        game = Game(9)
        for _ in range(20):
            game.play(run_search(searcher, game))
        move_sequences.add(tuple(game.moves))
    assert len(move_sequences) == 4


def test_cache_memory_is_bounded():
    assert sum(array.nbytes for array in create_cache(10**9, 19)) <= MAX_CACHE_BYTES
