"""Tests of pass-alive area, and of the move filter that uses it."""

import numpy as np
import pytest

from evaluator.external import GtpPlayer
from go_engine.rules.board import BLACK, EMPTY, WHITE
from go_engine.rules.coordinates import to_gtp
from go_engine.rules.game import Game, to_grid
from go_engine.rules.move_mask import MoveFilter
from go_engine.rules.pass_alive import OWNER_MASK, update_pass_alive_area
from tests.support import tactics
from tests.support.boards import get_move_mask, parse_diagram, sample_random_positions
from tests.support.programs import require_program

PASS_ALIVE_FILTER = MoveFilter(keep_eyes=False, pass_after=2, skip_pass_alive=True)
SETTLED = """. X O . O
             X X O O O
             . X O . X
             . X O O O
             X X O . ."""


def get_owners(game):
    update_pass_alive_area(game.board)
    return to_grid(game.board.pass_alive_area & OWNER_MASK, game.size)


@pytest.mark.parametrize(("size", "game_count"), [(5, 40), (9, 12), (19, 1)])
def test_area_and_move_mask_match_reference(size, game_count):
    owned_count = 0
    for game in sample_random_positions(size, game_count, interval=size):
        position = tactics.to_position(game)
        expected_owners = np.zeros((size, size))
        expected_mask = get_move_mask(game)[:-1].reshape(size, size)
        for colour in (BLACK, WHITE):
            stones, regions = tactics.find_pass_alive_area(position, colour)
            for points in (stones, *regions):
                needs_capture = colour == game.to_move and any(map(position.get, points))
                for point in points:
                    expected_owners[point] = colour
                    expected_mask[point] &= needs_capture
        assert (get_owners(game) == expected_owners).all(), game
        assert (get_move_mask(game, PASS_ALIVE_FILTER)[:-1] == expected_mask.ravel()).all(), game
        owned_count += np.count_nonzero(expected_owners)
    assert owned_count > 100


def test_gnugo_agrees_on_every_owned_point():
    statuses = {BLACK: {"black_territory"}, WHITE: {"white_territory"}}
    owned_count = 0
    with GtpPlayer([require_program("gnugo"), "--mode", "gtp"]) as gnugo:
        for game in sample_random_positions(9, 4, interval=17):
            gnugo.synchronize_board(game)
            owners = get_owners(game).ravel()
            for point in np.flatnonzero(owners):
                stone = game.stones.flat[point]
                expected = {"alive" if stone == owners[point] else "dead"}
                status = gnugo.send_command(f"unconditional_status {to_gtp(point, 9)}")
                assert status in (expected if stone else statuses[owners[point]]), game
                owned_count += 1
    assert owned_count > 100


def test_settled_board_gives_dead_stone_to_enclosing_side():
    assert (get_owners(parse_diagram(SETTLED)) == [BLACK, BLACK, WHITE, WHITE, WHITE]).all()


def test_filter_allows_only_capture_of_dead_stones_or_else_pass():
    for colour, expected in ((WHITE, [13]), (BLACK, [25])):
        mask = get_move_mask(parse_diagram(SETTLED, colour), PASS_ALIVE_FILTER)
        assert np.flatnonzero(mask).tolist() == expected


def test_cached_area_follows_moves_and_undo():
    game = parse_diagram(SETTLED)
    get_owners(game)
    game.play("A5")  # fills one of Black's two eyes
    assert BLACK not in get_owners(game)
    game.undo()
    assert EMPTY not in get_owners(game)


def test_empty_board_has_no_area():
    assert not get_owners(Game(19)).any()
