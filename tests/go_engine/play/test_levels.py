"""Playing levels. The plausibility of a move is checked with sgfmill's board."""

import itertools

import pytest
from sgfmill import boards

from go_engine.common.errors import KosumiError
from go_engine.play.engine import Engine
from go_engine.play.levels import MAX_LEVEL, Level
from go_engine.play.move_selection import select_move
from go_engine.play.session import GameSession, SessionOptions
from go_engine.rules.board import BLACK
from go_engine.rules.game import Game
from go_engine.rules.rule_sets import CHINESE, JAPANESE, TROMP_TAYLOR
from kosumi.model_loading import load_model
from tests.support.programs import ROOT

# Random weights, no ownership head, and a move mask that allows filling an eye.
UNTRAINED_MODEL_PATH = ROOT / "tests/compatibility/release-0.18/models/dense-history.kosumi"


@pytest.fixture(scope="module")
def engine(small_model):
    return Engine(small_model, "int8", seed=1)


def create_opening():
    game = Game(9)
    for vertex in ("E5", "C4", "E3", "F7"):
        game.play(vertex)
    return game


def list_neighbours(board, point):
    row, column = point
    points = [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
    return [point for point in points if min(point) >= 0 and max(point) < board.side]


def count_liberties(board, point):
    chain = [point]
    liberties = set()
    for stone in chain:
        for neighbour in list_neighbours(board, stone):
            if board.get(*neighbour) is None:
                liberties.add(neighbour)
            elif board.get(*neighbour) == board.get(*point) and neighbour not in chain:
                chain.append(neighbour)
    return len(liberties)


@pytest.mark.parametrize("model_path", [None, UNTRAINED_MODEL_PATH], ids=["bundled", "untrained"])
def test_mistakes_neither_fill_an_eye_nor_self_atari(model_path):
    engine = Engine(load_model(model_path), "int8", seed=1)
    size = 9 if model_path is None else engine.spec.size
    level = Level(1, seed=1)
    mistake_count = 0
    for _ in range(3):
        game = Game(size)
        board = boards.Board(size)
        while not game.is_over and len(game.moves) < 2 * size * size:
            best_move = engine.search(game, 1)[0].move
            move = level.select_move(engine, game, best_move)
            colour = "b" if game.to_move == BLACK else "w"
            point = divmod(move, size)
            game.play(move)
            if move != game.pass_move:
                neighbours = {board.get(*neighbour) for neighbour in list_neighbours(board, point)}
                board.play(*point, colour)
            if move != best_move:
                mistake_count += 1
                assert move != game.pass_move
                assert neighbours != {colour}
                assert count_liberties(board, point) > 1
    assert mistake_count >= 10


def test_lower_levels_make_more_mistakes_and_search_less(engine):
    game = create_opening()
    best_move = engine.search(game, 1)[0].move
    levels = [Level(number, seed=number) for number in range(1, MAX_LEVEL + 1)]
    counts = [
        sum(level.select_move(engine, game, best_move) == best_move for _ in range(200))
        for level in levels
    ]
    assert counts[-1] == 200
    strengths = zip((level.limit_visits(800) for level in levels), counts, strict=True)
    for lower, higher in itertools.pairwise(strengths):
        assert lower != higher
        assert lower[0] <= higher[0]
        assert lower[1] <= higher[1]


def test_pass_and_reply_to_a_pass_are_never_changed(engine):
    level = Level(1, seed=1)
    game = create_opening()
    assert {level.select_move(engine, game, game.pass_move) for _ in range(20)} == {game.pass_move}
    game.play("pass")
    assert {level.select_move(engine, game, 0) for _ in range(20)} == {0}


def test_visit_limit_is_the_lower_of_the_level_and_the_option():
    assert Level(MAX_LEVEL).limit_visits(None) is None
    assert Level(MAX_LEVEL).limit_visits(5000) == 5000
    assert Level(9).limit_visits(3) == 3
    assert Level(9).limit_visits(5000) == Level(9).limit_visits(None) < 800


@pytest.mark.parametrize("number", [0, 11, 2.5])
def test_invalid_level_is_rejected(number):
    with pytest.raises(KosumiError, match="level"):
        Level(number)


@pytest.mark.parametrize(("size", "rules"), [(5, TROMP_TAYLOR), (9, JAPANESE), (7, CHINESE)])
def test_level_1_finishes_a_game(engine, size, rules):
    options = SessionOptions(rules, resign=False, level=Level(1, seed=1))
    session = GameSession(engine.fork(), options)
    session.start_game(Game(size))
    game = session.game
    while not game.is_over:
        assert len(game.moves) < 4 * size * size
        game.play(select_move(session, game.to_move))
    assert len(game.moves) > size * size / 3


def test_gtp_level_varies_its_moves_and_ignores_earlier_analysis(create_client):
    client = create_client(level=Level(1, seed=1), visits=None)
    engine = client.session.engine
    vertices = set()
    for _ in range(12):
        engine.search(client.session.game, 50)
        vertices.add(client.send_command("genmove b"))
        assert engine.get_analysis().visits == 1
        client.send_command("undo")
    assert len(vertices) > 3
