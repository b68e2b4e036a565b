import numpy as np
import pytest

from evaluator.external import GtpPlayer
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.coordinates import from_gtp
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.symmetry import get_move_table
from go_engine.scoring.final_position import analyze_final_position
from kosumi.bench.finished_games import RULES, parse_margin
from tests.support.boards import play_random_game, swap_colours
from tests.support.final_positions import FINAL_POSITIONS, build_final_position
from tests.support.programs import require_program


@pytest.mark.parametrize("name", FINAL_POSITIONS)
def test_dead_stones_and_seki_match_labels(name):
    game, dead_stones, seki_stones = build_final_position(FINAL_POSITIONS[name])
    position = analyze_final_position(game)
    assert (position.dead_stones, position.seki_stones) == (dead_stones, seki_stones)


@pytest.mark.slow
@pytest.mark.parametrize("name", FINAL_POSITIONS)
def test_score_matches_gnu_go(name):
    game, _, _ = build_final_position(FINAL_POSITIONS[name])
    position = analyze_final_position(game)
    for game.rules in RULES:
        options = f"--mode gtp --level 1 --seed 1 --{game.rules.sgf_name.lower()}-rules"
        with GtpPlayer([require_program("gnugo"), *options.split()]) as gnugo:
            gnugo.synchronize_board(game)
            expected = parse_margin(gnugo.send_command("final_score"))
        # GNU Go first fills the neutral points, and may add a needless protective move.
        assert position.get_margin(game) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("name", "area_lead", "territory_lead"),
    [
        ("seki: one eye each", 6, 6),
        ("seki: no eye between two groups with one", 17, 15),  # eyes in seki are not territory
        ("alive: forced connection", -6, -4),  # Black must connect at D1
        ("dead: bulky five", 9, 9),
    ],
)
def test_margin_follows_rules(name, area_lead, territory_lead):
    game, _, _ = build_final_position(FINAL_POSITIONS[name], komi=0)
    position = analyze_final_position(game)
    margins = [position.get_margin(game) for game.rules in ("chinese", "japanese")]
    assert margins == [area_lead, territory_lead]


def test_result_is_equivariant_under_symmetries_and_colour_swap():
    game = play_random_game(9, max_moves=70)  # unfinished, so that most statuses are in doubt
    original = analyze_final_position(game)
    assert original.dead_stones
    for move_table in get_move_table(9):
        stones = [Move(colour, move_table[point]) for colour, point in game.placed_stones()]
        position = analyze_final_position(swap_colours(Game(9, setup=stones)))
        assert position.dead_stones == set(move_table[list(original.dead_stones)])
        assert position.open_moves[BLACK] == set(move_table[list(original.open_moves[WHITE])])
        assert position.area_lead == -original.area_lead


@pytest.mark.parametrize("size", [9, 19])
@pytest.mark.parametrize("vertices", ["", "C3", "C3 D4", "C3 D4 D3 C4 B2"])
def test_opening_has_no_dead_stones_or_seki(size, vertices):
    game = Game(size)
    for vertex in vertices.split():
        game.play(vertex)
    position = analyze_final_position(game, effort=0.1)
    assert not position.dead_stones
    assert not position.seki_stones


def test_gap_in_wall_does_not_void_territory():
    game, _, _ = build_final_position(
        "...XO.... .X.XO.O.. ...XO.... .X.XO.O.. ...XO.... .X.XO.O.. ..XXO.... .X..O.O.. ..XXO...."
    )
    position = analyze_final_position(game)
    assert from_gtp("D2", 9) in position.open_moves[BLACK]
    assert -11 <= position.area_lead <= -9


@pytest.mark.parametrize("size", [5, 7])
def test_random_positions_give_consistent_results(size):
    for seed in range(10):
        game = play_random_game(size, max_moves=size * size // 2 + 4 * seed, seed=seed)
        position = analyze_final_position(game, effort=0.05)
        stones = set(np.flatnonzero(game.stones))
        assert position.dead_stones | position.seki_stones <= stones
        assert not position.dead_stones & position.seki_stones
        assert abs(position.area_lead) <= size * size
        for moves in (*position.open_moves.values(), *position.cleanup_moves.values()):
            assert not moves & (stones - position.dead_stones)
