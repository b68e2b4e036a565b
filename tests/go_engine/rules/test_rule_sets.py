"""Rule sets: their names, and their effect on legality, prisoners, handicap and the score."""

import contextlib
import itertools
import json
import random

import pytest
from sgfmill import boards

from go_engine.common.errors import KosumiError
from go_engine.rules.board import BLACK, EMPTY, WHITE
from go_engine.rules.game import Game
from go_engine.rules.komi import normalize_komi
from go_engine.rules.moves import IllegalMoveError, Move
from go_engine.rules.rule_sets import RuleSet, parse_rules

SUICIDE_MOVES = [(BLACK, "A1"), (WHITE, "A2"), (WHITE, "B2"), (WHITE, "C1"), (BLACK, "B1")]


@pytest.mark.parametrize(
    ("names", "expected_sgf_name"),
    [
        (["Chinese", "chinese-ogs", "chinese_kgs", "cn", "中国"], "Chinese"),
        (
            ["JAPANESE", "jp", '{"scoring": "TERRITORY", "ko": "SIMPLE", "suicide": false}'],
            "Japanese",
        ),
        (["korean"], "Korean"),
        (["aga", "BGA", "koSITUATIONALscoreAREAtaxNONEsui0whbN-1fpok1"], "AGA"),
        (["NZ", "new_zealand", "new-zealand", "New Zealand"], "NZ"),
        (["ing", "GOE"], "GOE"),
        (["Tromp-Taylor", "tromp_taylor", "koPOSITIONALscoreAREAtaxNONEsui1"], "Tromp-Taylor"),
    ],
)
def test_spellings_select_the_same_rules(names, expected_sgf_name):
    assert {parse_rules(name).sgf_name for name in names} == {expected_sgf_name}


def test_every_combination_survives_json_and_sgf_names():
    booleans = (False, True)
    for territory, suicide, compensation, ko_rule in itertools.product(
        booleans, booleans, ("0", "N-1", "N"), ("SIMPLE", "POSITIONAL", "SITUATIONAL")
    ):
        rules = RuleSet("", territory, territory or suicide, compensation, suicide, ko_rule)
        parsed_rules = parse_rules(json.dumps(rules.to_json()))
        assert parsed_rules == parse_rules(parsed_rules.sgf_name) == rules


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("stone_scoring", "'stone_scoring' rules are not implemented"),
        ("aga-button", "'aga-button' rules are not implemented"),
        ({"tax": "ALL"}, "not implemented: rules.tax"),
        ({"hasButton": True}, "not implemented: rules.hasButton"),
        ({"ko": ["SIMPLE"]}, "rules.ko must be"),
        ({"suicide": "yes"}, "rules.suicide must be"),
        ({"colour": 1}, "not 'colour'"),
        ('{"ko": ', "JSON object"),
        (7, "not 7"),
    ],
)
def test_unsupported_rules_are_refused_by_name(rules, cause):
    with pytest.raises(KosumiError, match=cause):
        parse_rules(rules)


@pytest.mark.parametrize("rules", ["new-zealand", "ing", "tromp-taylor"])
def test_suicide_of_several_stones_is_accepted_and_undone(rules):
    game = Game(5, rules=rules)
    game.play_moves(SUICIDE_MOVES)
    assert (game.stones == BLACK).sum() == 0
    assert game.count_prisoners(WHITE) == 2
    game.play("B1", WHITE)
    with pytest.raises(IllegalMoveError, match="A1 is suicide"):
        game.play("A1", BLACK, superko=False)
    game.undo()
    game.undo()
    assert game.stones[4, :2].tolist() == [BLACK, EMPTY]


@pytest.mark.parametrize("options", [{}, {"rules": "chinese"}, {"rules": "japanese"}])
def test_suicide_is_refused_with_its_move_number(options):
    with pytest.raises(IllegalMoveError, match="move 5: B1 is suicide"):
        Game(5, **options).play_moves(SUICIDE_MOVES)


@pytest.mark.parametrize("seed", range(3))
def test_territory_score_with_suicides_agrees_with_a_count_on_sgfmill(seed):
    rng = random.Random(seed)
    game = Game(5, 6.5, rules=parse_rules({"scoring": "TERRITORY", "suicide": True}))
    board = boards.Board(5)
    losses = {"b": 0, "w": 0}

    def count_stones(letter):
        return sum(stone == letter for stone, _ in board.list_occupied_points())

    for _ in range(400):
        colour, letter = rng.choice([(BLACK, "b"), (WHITE, "w")])
        point = rng.randrange(25)
        with contextlib.suppress(IllegalMoveError):
            game.play(point, colour, superko=False)
            counts = {other: count_stones(other) + (other == letter) for other in "bw"}
            board.play(*divmod(point, 5), letter)
            losses = {other: losses[other] + counts[other] - count_stones(other) for other in "bw"}
        territory_lead = board.area_score() - count_stones("b") + count_stones("w")
        assert game.margin() == territory_lead + losses["w"] - losses["b"] - 6.5
    assert (game.count_prisoners(BLACK), game.count_prisoners(WHITE)) == (losses["w"], losses["b"])
    assert game.replace_stones(game.placed_stones()).margin() == game.margin()


@pytest.mark.parametrize(
    ("setup", "moves", "expected_handicap"),
    [
        ("", "B", 0),
        ("", "BBBWB", 3),
        ("BB", "W", 2),
        ("BB", "WBWW", 2),
        ("BB", "ww", 2),
        ("BB", "WW", 0),
        ("", "BBBWWB", 0),
        ("", "BwB", 0),
        ("", "WBB", 0),
        ("BBW", "", 0),
    ],
)
def test_handicap_is_inferred_from_the_first_stones(setup, moves, expected_handicap):
    """Each letter is a stone of that colour, or a pass if it is in lower case."""
    points = itertools.count(step=2)
    stones = [
        Move(BLACK if letter in "Bb" else WHITE, next(points) if letter.isupper() else 81)
        for letter in setup + moves
    ]
    game = Game(9, 0.5, stones[: len(setup)], rules="chinese")
    game.play_moves(stones[len(setup) :])
    assert (game.handicap, game.area_komi) == (expected_handicap, 0.5 + expected_handicap)


@pytest.mark.parametrize(
    ("komi", "expected_komi"),
    [
        *[(komi, 7.5) for komi in (7.5, 3.75, 375, 750, 7.3, 7.75)],
        *[(komi, komi) for komi in (0, -7, 6.5, 150, 400, -375)],
        (325, 6.5),
        (-0.1, -0.5),
        (1e30, 1000),
    ],
)
def test_komi_is_normalized(komi, expected_komi):
    assert normalize_komi(komi) == expected_komi
