"""Tests of the ladder reader."""

import numpy as np
import pytest

from evaluator.external import GtpPlayer
from go_engine.rules import ladders
from go_engine.rules.board import BLACK, CELL_COUNT, WHITE
from go_engine.rules.coordinates import from_gtp, to_gtp
from go_engine.rules.game import Game, to_grid
from go_engine.rules.moves import Move
from tests.support import tactics
from tests.support.boards import get_move_mask, parse_diagram, sample_random_positions
from tests.support.programs import require_program

FLAGS = (
    ladders.LADDERED_STONE,
    ladders.LADDER_ATTACK,
    ladders.LADDER_ESCAPE,
    ladders.FAILED_ESCAPE,
    ladders.ATARI,
)


def get_flags(game):
    flags = np.full(CELL_COUNT, 255, np.uint8)
    ladders.mark_ladders(game.board, get_move_mask(game), flags)
    return to_grid(flags, game.size)


def get_vertices(game, flag):
    return {to_gtp(point, game.size) for point in np.flatnonzero(get_flags(game) & flag)}


def to_point_set(grid):
    return set(map(tuple, np.argwhere(grid).tolist()))


def create_ladder(black=(), white=()):
    """Return a 19x19 game in which Black's D5 starts a ladder on D4 towards the top right."""
    vertices = {BLACK: ["C4", "D3", "E3", *black], WHITE: ["D4", *white]}
    setup = [Move(colour, from_gtp(v, 19)) for colour in vertices for v in vertices[colour]]
    return Game(19, setup=setup)


@pytest.mark.parametrize(("size", "game_count"), [(5, 15), (9, 4), (19, 1)])
def test_flags_match_reference(size, game_count):
    for game in sample_random_positions(size, game_count, interval=size * size // 8):
        allowed_moves = to_point_set(get_move_mask(game)[:-1].reshape(size, size))
        expected = tactics.read_ladders(tactics.to_position(game), game.to_move, allowed_moves)
        flags = get_flags(game)
        assert tuple(to_point_set(flags & flag) for flag in FLAGS) == expected, game


@pytest.mark.parametrize(
    ("black", "white", "is_captured"),
    [([], [], True), ([], ["Q16"], False), (["K10"], ["Q16"], True), ([], ["Q4"], True)],
)
def test_ladder_across_board_depends_on_first_stone_in_its_path(black, white, is_captured):
    game = create_ladder(black, white)
    assert get_vertices(game, ladders.ATARI) == {"D5", "E4"}
    assert get_vertices(game, ladders.LADDER_ATTACK) == ({"D5"} if is_captured else set())
    game.play("D5")
    assert get_vertices(game, ladders.LADDERED_STONE) == ({"D4"} if is_captured else set())
    assert get_vertices(game, ladders.FAILED_ESCAPE if is_captured else ladders.LADDER_ESCAPE) == {
        "E4"
    }
    assert not get_vertices(game, ladders.LADDER_ESCAPE if is_captured else ladders.FAILED_ESCAPE)


def test_gnugo_agrees_on_every_ladder_breaker():
    escape_count = 0
    with GtpPlayer([require_program("gnugo"), "--mode", "gtp"]) as gnugo:
        for breaker in [f"{column}{row}" for column in "OQ" for row in range(8, 20)]:
            game = create_ladder(white=[breaker])
            gnugo.synchronize_board(game)
            if get_vertices(game, ladders.LADDER_ATTACK):
                assert gnugo.send_command("attack D4") != "0"
            game.play("D5")
            gnugo.synchronize_board(game)
            can_escape = gnugo.send_command("defend D4") != "0"
            assert bool(get_vertices(game, ladders.LADDER_ESCAPE)) == can_escape, breaker
            escape_count += can_escape
    assert 8 <= escape_count <= 16


def test_capture_is_no_escape_while_ko_forbids_it():
    diagram = """. . . . .
                 O . . . .
                 . O . . .
                 O X X . .
                 . O X . ."""
    game = parse_diagram(diagram, BLACK)
    game.play("A1")
    assert get_vertices(game, ladders.LADDER_ESCAPE) == {"A3"}
    game.play("E5")
    game.play("E4")
    assert get_vertices(game, ladders.LADDER_ESCAPE) == {"A3", "B1"}
