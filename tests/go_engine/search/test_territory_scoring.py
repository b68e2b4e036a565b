"""The search under territory scoring, with a network that was trained on area scoring."""

import pytest

from go_engine.play.engine import Engine
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.game import Game
from go_engine.search.searcher import MoveRestriction
from tests.support.boards import parse_diagram
from tests.support.search import create_searcher, get_paths, run_search

# Black has 24 points of territory and the dead white stone at A2. White has 7 points.
SETTLED_POSITION = """
    . X . X . X O . O
    . X . X . X O . O
    . X . X . X O . O
    . X . X . X O . O
    . X . X . X O O O
    . X . X . X O . O
    . X . X . X O . O
    O X . X . X O . O
    X X X X X X O O O
"""


def create_settled_game(to_move):
    game = parse_diagram(SETTLED_POSITION, to_move)
    game.rules = "japanese"
    return game


def search_move(engine, game, move):
    others = [other for other in range(game.pass_move + 1) if other != move]
    return engine.search(game, 30, restrictions=[MoveRestriction(game.to_move, others)])[0]


def test_final_pass_counts_dead_stones_as_dead(small_model):
    game = create_settled_game(WHITE)
    game.play("pass")
    result = search_move(Engine(small_model, seed=0), game, game.pass_move)
    assert result.line == [game.pass_move]
    assert result.score == pytest.approx(24 + 1 - 7 - 0.5, abs=2)


def test_pass_has_a_minimum_prior_although_dead_stones_remain(small_model):
    game = create_settled_game(BLACK)
    game.play_moves([(BLACK, "pass"), (WHITE, "pass")] * 20)  # the move mask forbids an early pass
    game.play("A3", WHITE)
    engine = Engine(small_model, seed=0)
    engine.search(game, visits=1)
    priors = {result.move: result.prior for result in engine.get_results(min_move_count=82)}
    assert priors[game.pass_move] > 0.08 * max(priors.values())


def test_score_is_shifted_by_stones_placed_and_by_half_a_neutral_point(small_model):
    engine = Engine(small_model)
    territory_game = Game(9, 6.5, rules="japanese")
    area_game = Game(9, 7.0)
    for vertex in ("E5", "C4", "G4"):
        assert engine.evaluate(territory_game)[1:3] == engine.evaluate(area_game)[1:3]
        territory_game.play(vertex)
        area_game.play(vertex)


def test_tree_is_reused_under_the_same_rules_only():
    searcher = create_searcher(visits=60)
    tree = searcher.get_tree(0)
    game = Game(5, 0.5, rules="japanese")
    game.play(run_search(searcher, game), BLACK)
    searcher.set_position(0, game)
    assert tree.nodes[0].visits > 0
    assert tree.root.board.komi == game.area_komi == 1.5
    game.rules = "chinese"
    searcher.set_position(0, game)
    assert (tree.nodes[0].visits, tree.root.board.komi) == (0, 0.5)


@pytest.mark.parametrize("cache_evaluations", [False, True])
def test_search_does_not_continue_after_two_passes(cache_evaluations):
    searcher = create_searcher(visits=300, leaves_per_tree=4, cache_evaluations=cache_evaluations)
    game = Game(5, 0.5, rules="japanese")
    game.play("pass")
    run_search(searcher, game)
    tree = searcher.get_tree(0)
    [index] = [index for index, path in get_paths(tree).items() if path[:1] == (game.pass_move,)]
    assert tree.nodes[index].visits > 1
    assert tree.nodes[0].visits == 300
