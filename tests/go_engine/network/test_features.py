"""Tests of the network's input planes."""

import numpy as np
import pytest

from go_engine.network import features
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.symmetry import get_move_table
from tests.support import tactics
from tests.support.boards import (
    encode_game,
    get_move_mask,
    get_symmetries,
    parse_diagram,
    play_random_game,
    sample_random_positions,
)


def get_set_points(plane):
    return np.flatnonzero(plane).tolist()


def get_stone_points(planes, stone_plane):
    """Return the points of all stones, then of those with 1, 2 and 3 liberties."""
    return [get_set_points(plane) for plane in planes[stone_plane : stone_plane + 4]]


def test_tactical_planes_of_example_position():
    diagram = """O X . X .
                 . . . . X
                 . . . . .
                 . . . . .
                 . . . . ."""
    game = parse_diagram(diagram, WHITE, komi=6.5)
    game.play("C1")
    game.play("pass")
    planes = encode_game(game)
    assert (planes[features.ONES] == 1).all()
    assert (planes[features.KOMI] == 13).all()
    assert planes[features.AFTER_PASS].all()
    assert get_set_points(planes[features.LAST_MOVE]) == []
    assert get_set_points(planes[features.MOVE_BEFORE_LAST]) == [22]
    assert get_stone_points(planes, features.OWN_STONES) == [[0, 22], [0], [], [22]]
    assert get_stone_points(planes, features.OPPONENT_STONES) == [[1, 3, 9], [], [1], [3, 9]]
    assert get_set_points(planes[features.MASKED_MOVE]) == [4]
    assert get_set_points(planes[features.RISKS_SELF_ATARI]) == [2]
    assert get_set_points(planes[features.CAPTURES]) == []

    game.play("pass")
    planes = encode_game(game)
    assert get_set_points(planes[features.CAPTURES]) == [5]
    assert (planes[features.KOMI] == -13).all()


def test_history_planes_hold_last_eight_positions_for_player_to_move():
    game = Game(5)
    history = [np.zeros((5, 5))] * 8
    for _, point in play_random_game(5, 45).moves:
        game.play(point)
        history = [game.stones, *history[:7]]
        colours = (BLACK, WHITE) if game.to_move == BLACK else (WHITE, BLACK)
        expected = [stones == colour for stones in history for colour in colours]
        planes = encode_game(game, 17)
        assert (planes[:16] == expected).all()
        assert (planes[16] == (game.to_move == BLACK)).all()


@pytest.mark.parametrize("plane_count", [16, 17])
def test_symmetry_transforms_all_planes_consistently(plane_count):
    game = play_random_game(7, 41)
    actual = {encode_game(game, plane_count, symmetry).tobytes() for symmetry in range(8)}
    expected = {planes.tobytes() for planes in get_symmetries(encode_game(game, plane_count))}
    assert actual == expected
    assert len(actual) == 8


@pytest.mark.parametrize("komi", [-1000, -64, 7.5, 63.5, 64, 400.5, 1000])
def test_extended_planes_hold_tactical_planes_and_exact_komi(komi):
    game = play_random_game(5, 11)
    game.komi = komi
    planes = encode_game(game, features.EXTENDED_PLANE_COUNT)
    assert (planes[: features.TACTICAL_PLANE_COUNT] == encode_game(game)).all()
    assert planes[features.KOMI, 0, 0] + planes[features.KOMI_EXCESS].sum() == 2 * komi
    assert planes[features.KOMI_EXCESS].any() == (abs(komi) > 63.5)


def test_ladder_and_area_planes_match_reference():
    for game in sample_random_positions(7, 2, interval=7):
        position = tactics.to_position(game)
        allowed_moves = {divmod(move, 7) for move in get_set_points(get_move_mask(game)[:-1])}
        expected = list(tactics.read_ladders(position, game.to_move, allowed_moves))
        for colour in (game.to_move, BLACK + WHITE - game.to_move):
            stones, regions = tactics.find_pass_alive_area(position, colour)
            expected.append(stones.union(*regions))
        planes = encode_game(game, features.EXTENDED_PLANE_COUNT)[features.LADDERED_STONES :]
        assert [{divmod(p, 7) for p in get_set_points(plane)} for plane in planes] == expected
        assert np.isin(planes, (0, 1)).all()


@pytest.mark.parametrize(("size", "game_count"), [(9, 4), (19, 1)])
def test_extended_planes_are_equivariant_and_independent_of_stone_order(size, game_count):
    """Replay rebuilds a board from its stones in raster order, which changes the chain heads."""
    for game in sample_random_positions(size, game_count, interval=size):
        for symmetry, move_table in enumerate(get_move_table(size)):
            stones = [Move(colour, move_table[point]) for colour, point in game.placed_stones()]
            rebuilt = Game(size, setup=sorted(stones, key=lambda stone: stone.point))
            rebuilt.to_move = game.to_move
            move_mask = get_move_mask(game)[np.argsort(move_table)]
            expected = encode_game(game, features.EXTENDED_PLANE_COUNT, symmetry)
            actual = np.empty_like(expected)
            features.encode_features(rebuilt.board, move_mask, 0, actual.reshape(len(actual), -1))
            assert (actual[features.OWN_STONES :] == expected[features.OWN_STONES :]).all()
