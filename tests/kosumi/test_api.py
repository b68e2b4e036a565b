import copy
import math
import re

import numpy as np
import pytest

from go_engine.rules.game import MAX_GAME_MOVES
from go_engine.search.searcher import MoveRestriction
from go_engine.search.settings import MAX_VISITS
from kosumi.api import (
    BLACK,
    EMPTY,
    WHITE,
    Engine,
    Game,
    IllegalMoveError,
    KosumiError,
    Move,
    from_gtp,
    load,
    load_sgf,
    to_gtp,
)
from tests.support.boards import play_random_game

NON_NUMBERS = [True, np.True_, b"1", [1], 1j, np.ones((2, 2))]
NON_INTEGERS = [*NON_NUMBERS, 1.0, 9.0, np.float32(9), math.nan]
INVALID_SIZES = [*NON_INTEGERS, None, "9", 0, 4, 20, 10**5000]
INVALID_KOMIS = [*NON_NUMBERS, None, "7.5", 7.25, -1000.5, math.nan, math.inf, 10**400]
INVALID_COLOURS = [*NON_INTEGERS, "b", EMPTY, 3, -1, 10**9]
OFF_BOARD_MOVES = [-1, 82, 180, 10**9, 10**30]


@pytest.fixture(scope="module")
def engine():
    return load(backend="int8", seed=1)


def get_state(game):
    return game.board.tobytes(), game.history.tobytes(), game.moves


def assert_rejected(call, name, values):
    """Assert that `call` rejects each of `values` with one line that names the parameter."""
    for value in values:
        with pytest.raises(KosumiError, match=rf"^[^\n]*{re.escape(name)} must be .+, not .+$"):
            call(value)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("model", [1, True, b"model", ["model"]]),
        ("backend", [None, 1, "gpu", "", ["cpu"]]),
        ("threads", [*NON_INTEGERS, None, "1", 0, -1, 1025]),
        ("seed", [*NON_INTEGERS, "1", -1]),
    ],
)
def test_load_rejects_invalid_arguments(name, values):
    assert_rejected(lambda value: load(**{name: value}), name, values)


def test_load_rejects_unreadable_paths(tmp_path):
    for path in (tmp_path, tmp_path / "missing", tmp_path / ("x" * 5000), "null\0byte"):
        with pytest.raises(KosumiError):
            load(path)
    assert_rejected(Engine, "model", [None, "model.kosumi"])


def test_game_rejects_invalid_arguments():
    assert_rejected(Game, "size", INVALID_SIZES)
    assert_rejected(lambda komi: Game(9, komi), "komi", INVALID_KOMIS)
    assert_rejected(lambda setup: Game(setup=setup), "setup", [None, 3, np.array(3)])
    assert_rejected(lambda entry: Game(setup=[entry]), "setup[0]", [None, 3, (BLACK,), (1, 2, 3)])
    assert_rejected(
        lambda value: Game(setup=[(value, 0)]), "setup[0].colour", [*INVALID_COLOURS, None]
    )
    points = [*NON_INTEGERS, *OFF_BOARD_MOVES, None, "D4", 81, 0]
    assert_rejected(
        lambda value: Game(setup=[(BLACK, 0), (WHITE, value)]), "setup[1].point", points
    )


def test_rejected_calls_leave_the_game_unchanged():
    game = Game()
    game.play("E5")
    expected = get_state(game)
    assert_rejected(lambda value: setattr(game, "komi", value), "komi", INVALID_KOMIS)
    assert_rejected(
        lambda value: setattr(game, "to_move", value), "to_move", [*INVALID_COLOURS, None]
    )
    assert_rejected(lambda value: game.play(0, value), "colour", INVALID_COLOURS)
    assert_rejected(
        lambda value: game.play(value, BLACK), "move", [*NON_INTEGERS, *OFF_BOARD_MOVES, None]
    )
    assert_rejected(lambda value: game.play(0, BLACK, superko=value), "superko", [None, "no"])
    assert_rejected(game.is_legal, "move", [*NON_INTEGERS, None])
    assert get_state(game) == expected


def test_is_legal_agrees_with_play():
    game = Game()
    game.play("E5")
    assert all(game.is_legal(move) is True for move in (0, 81, "d4", "pass", np.int8(80)))
    assert all(game.is_legal(move) is False for move in (40, "E5", "T19", *OFF_BOARD_MOVES))
    for move in OFF_BOARD_MOVES:
        with pytest.raises(IllegalMoveError):
            game.play(move)
    with pytest.raises(KosumiError, match="not a vertex"):
        game.is_legal("centre")


def test_attributes_cannot_corrupt_the_board():
    game = Game()
    game.play("E5")
    expected = get_state(game)
    for name in ("size", "pass_move", "setup", "moves"):
        with pytest.raises(AttributeError):
            setattr(game, name, 19)
    game.moves.append(Move(BLACK, 10**9))
    copy.copy(game).play("D4")
    assert get_state(game) == expected


def test_coordinates_reject_invalid_arguments():
    assert_rejected(
        lambda value: to_gtp(value, 9), "move", [*NON_INTEGERS, *OFF_BOARD_MOVES, None, "D4"]
    )
    assert_rejected(lambda value: from_gtp(value, 9), "vertex", [None, 3, b"D4"])
    assert_rejected(lambda value: to_gtp(0, value), "size", INVALID_SIZES)
    assert_rejected(lambda value: from_gtp("pass", value), "size", INVALID_SIZES)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("game", [None, "E5", np.zeros((9, 9))]),
        ("visits", [*NON_INTEGERS, "1", -1, 0, MAX_VISITS + 1]),
        ("seconds", [*NON_NUMBERS, "1", -0.001, math.nan, -math.inf]),
    ],
)
def test_rejected_searches_keep_the_tree(engine, name, values):
    expected = engine.search(Game(), 8)
    assert_rejected(lambda value: engine.search(**{"game": Game(7), name: value}), name, values)
    assert engine.get_results() == expected


def test_engine_rejects_invalid_games_and_restrictions(engine):
    def search_without(colour, move):
        return engine.search(Game(), restrictions=[MoveRestriction(colour, [move])])

    assert_rejected(engine.evaluate, "game", [None, "E5"])
    assert_rejected(lambda colour: search_without(colour, 0), "colour", INVALID_COLOURS)
    assert_rejected(lambda move: search_without(BLACK, move), "moves", [-1, 82])
    with pytest.raises(KosumiError, match="earlier search"):
        engine.fork().get_results()


@pytest.mark.parametrize(
    ("visits", "seconds"), [(1, None), (None, 0), (MAX_VISITS, 0.0), (2, math.inf)]
)
def test_search_accepts_boundary_values(engine, visits, seconds):
    game = Game()
    best = engine.search(game, visits, seconds=seconds)[0]
    assert game.is_legal(best.move)
    assert math.isfinite(best.value + best.score)


def test_numpy_scalars_are_accepted_without_overflow():
    engine = load(backend="int8", threads=np.int8(1), seed=np.uint64(1))
    game = Game(np.int8(19), np.float16(6.5), np.array([[BLACK, 0], [WHITE, 127]], np.int8))
    game.to_move = np.uint8(WHITE)
    game.komi = np.int8(100)
    game.play(np.uint8(255), np.int64(BLACK))
    assert (game.pass_move, game.komi, game.moves) == (361, 100, [Move(BLACK, 255)])
    assert from_gtp(to_gtp(np.uint8(255), np.int8(19)), np.int8(19)) == 255
    assert game.is_legal(engine.search(game, np.int8(4), seconds=np.float32(5))[0].move)


@pytest.mark.parametrize("pass_count", [2, MAX_GAME_MOVES])
def test_finished_games_can_be_analyzed(engine, pass_count):
    game = Game(5)
    for _ in range(pass_count):
        game.play("pass")
    assert game.is_legal("C3") == (pass_count < MAX_GAME_MOVES)
    assert engine.evaluate(game).policy.sum() == pytest.approx(1)
    assert all(math.isfinite(move.value + move.score) for move in engine.search(game, 200))


def test_evaluate_reports_a_non_finite_output():
    engine = load()
    backend = engine.backend
    engine.backend = lambda planes: backend(planes)._replace(value=np.full(len(planes), np.nan))
    with pytest.raises(KosumiError, match="NaN or infinity for value"):
        engine.evaluate(Game())


def test_evaluate_batch_matches_single_evaluations_in_order(engine):
    games = [play_random_game(size, count) for count in range(10) for size in (5, 9)]
    for game, evaluation in zip(games, engine.evaluate_batch(iter(games)), strict=True):
        for actual, expected in zip(evaluation, engine.evaluate(game), strict=True):
            assert actual == pytest.approx(expected, abs=1e-3)
    [one_symmetry] = engine.evaluate_batch(games[-1:], symmetry_count=1)
    assert one_symmetry.policy == pytest.approx(evaluation.policy, abs=0.3)
    assert engine.evaluate_batch([]) == engine.search_batch([]) == []


@pytest.mark.parametrize("threads", [1, 2])
def test_search_batch_returns_root_moves_in_order(threads):
    games = [play_random_game(size, count) for count in range(6) for size in (5, 9)]
    results = load(backend="int8", threads=threads, seed=1).search_batch(games, 30)
    for game, root_moves in zip(games, results, strict=True):
        assert sum(candidate.visits for candidate in root_moves) == 29
        assert all(game.is_legal(candidate.move) for candidate in root_moves)
    if threads == 1:
        assert load(backend="int8", seed=1).search_batch(games, 30) == results


def test_batch_calls_reject_invalid_arguments(engine):
    for call in (engine.evaluate_batch, engine.search_batch):
        assert_rejected(call, "games", [None, Game()])
        assert_rejected(call, "games[1]", [[Game(), None]])
    assert_rejected(lambda visits: engine.search_batch([], visits), "visits", [None, 0, 1.0])
    assert_rejected(
        lambda count: engine.evaluate_batch([], symmetry_count=count), "symmetry_count", [0, 9]
    )


def test_load_sgf_reads_rules_and_moves_and_names_an_invalid_file(tmp_path):
    path = tmp_path / "game.sgf"
    path.write_text("(;SZ[9]KM[6.5]RU[Japanese];B[ee];W[cg])")
    game = load_sgf(str(path))
    assert (game.komi, game.rules.sgf_name) == (6.5, "Japanese")
    assert game.moves == [Move(BLACK, from_gtp("E5", 9)), Move(WHITE, from_gtp("C3", 9))]
    assert load_sgf(path, before_move=2).moves == game.moves[:1]
    assert_rejected(load_sgf, "path", [None, 3])
    with pytest.raises(KosumiError, match=r"missing\.sgf: there is no such file"):
        load_sgf(tmp_path / "missing.sgf")
