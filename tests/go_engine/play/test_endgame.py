import contextlib
import json

import pytest

from evaluator.external import GtpPlayer
from go_engine.model_io.conversion import create_random_model
from go_engine.rules.board import BLACK
from go_engine.rules.colours import COLOUR_LETTERS, COLOURS_BY_GTP_NAME
from go_engine.rules.coordinates import from_gtp, to_gtp
from go_engine.rules.game import Game
from go_engine.rules.move_mask import MoveFilter
from go_engine.rules.moves import Move
from go_engine.rules.symmetry import SYMMETRY_COUNT, get_move_table
from tests.support.boards import ALPHAGO, create_small_spec, parse_diagram, swap_colours
from tests.support.final_positions import FINAL_POSITIONS, build_final_position
from tests.support.programs import get_external_data_directory, require_program

# Black leads by 9 before komi, after the dead stone at A5 is removed.
SETTLED_DIAGRAM = """. . . X X O . . .
             . X . . X O . O .
             . . X . X O O . .
             X X . X X O . O .
             O . X . X O . . O
             X X . . X O O O .
             . . X . X O . . .
             . X . X X O . O .
             . . X . X O . . ."""
parametrize_settled_position = pytest.mark.parametrize(
    ("game", "colour", "opponent"),
    [
        (parse_diagram(SETTLED_DIAGRAM, komi=7.5), "b", "w"),
        (swap_colours(parse_diagram(SETTLED_DIAGRAM, komi=7.5)), "w", "b"),
    ],
    ids=["black", "white"],
)


def get_dead_stones_and_score(client):
    return client.send_command("final_status_list dead"), client.send_command("final_score")


@parametrize_settled_position
def test_chinese_rules_pass_and_score_without_dead_stones(client, game, colour, opponent):
    client.send_position(game)
    expected = ("A5", f"{colour.upper()}+1.5")
    assert get_dead_stones_and_score(client) == expected
    assert client.send_command(f"genmove {colour}") == "pass"
    assert client.send_command(f"genmove {opponent}") == "pass"
    assert get_dead_stones_and_score(client) == expected
    assert len(client.send_command("final_status_list alive").split()) == len(game.setup) - 1


@parametrize_settled_position
@pytest.mark.parametrize(
    ("rules", "command"), [("tromp-taylor", "genmove"), ("chinese", "kgs-genmove_cleanup")]
)
@pytest.mark.parametrize("extra_lead", [0, 20])
def test_dead_stones_are_captured_before_passing_if_every_stone_counts(
    create_client, game, colour, opponent, rules, command, extra_lead
):
    client = create_client(rules=rules, visits=200)
    client.send_position(game)
    client.send_command(f"komi {game.komi + (-extra_lead if colour == 'b' else extra_lead)}")
    assert any(
        client.send_command(f"play {opponent} pass", f"{command} {colour}") == "pass"
        for _ in range(20)
    )
    assert client.session.game.stones[4, 0] != COLOURS_BY_GTP_NAME[opponent]
    assert client.send_command("kgs-rules tromp-taylor", "final_score").startswith(colour.upper())


@pytest.mark.parametrize("rules", ["chinese", "tromp-taylor"])
def test_draw_is_reported_as_zero(create_client, rules):
    client = create_client(rules=rules)
    client.send_position(parse_diagram(SETTLED_DIAGRAM.replace("O . X . X", ". . X . X"), komi=9))
    assert client.send_command("final_score") == "0"


@parametrize_settled_position
@pytest.mark.parametrize("visits", [1, 32])
def test_japanese_rules_answer_pass_without_filling_territory(
    create_client, game, colour, opponent, visits
):
    client = create_client(rules="japanese", visits=visits)
    client.send_position(game)
    assert client.send_command(f"play {opponent} pass", f"genmove {colour}") == "pass"


@pytest.mark.parametrize("rules", ["japanese", "chinese", "tromp-taylor"])
@pytest.mark.parametrize("name", ["seki: no eyes", "seki: two-point eye each"])
def test_seki_is_listed_and_left_alone(create_client, rules, name):
    game, _, seki_stones = build_final_position(FINAL_POSITIONS[name])
    client = create_client(rules=rules, resign=False)
    client.send_position(game)
    assert client.send_command("play w pass", "genmove b") == "pass"
    listed = {
        status: {from_gtp(vertex, 9) for vertex in client.send_command(command).split()}
        for status in ("alive", "dead", "seki")
        for command in [f"final_status_list {status}"]
    }
    alive_stones = {point for _, point in game.setup} - seki_stones
    assert listed == {"alive": alive_stones, "dead": set(), "seki": seki_stones}


@pytest.mark.parametrize("network", [{}, ALPHAGO], ids=["ownership", "no ownership"])
def test_untrained_model_finishes_and_scores_game(create_client, network):
    spec = create_small_spec(9, **network).model_copy(
        update={"candidates": MoveFilter(skip_pass_alive=True)}
    )
    client = create_client(
        create_random_model(spec, seed=0), rules="japanese", visits=4, resign=False
    )
    diagram = SETTLED_DIAGRAM.replace(". . X . X O . . .", ". . X X . O . . .", 1)
    client.send_position(parse_diagram(diagram, komi=0.5))
    moves = [client.send_command("play w pass", "genmove b") for _ in range(2)]
    assert moves == ["E3", "pass"]
    assert client.send_command("final_status_list dead") == "A5"


def test_early_pass_is_not_answered_with_pass(client):
    client.send_command("play b E5", "play w C4", "play b G4", "play w pass")
    assert client.send_command("genmove b") != "pass"
    # Passing would win here if every stone counted.
    assert client.send_command("clear_board", "play b pass", "genmove w") != "pass"


def test_last_neutral_point_is_taken_before_passing(create_client):
    client = create_client(visits=200)
    client.send_position(
        parse_diagram(
            SETTLED_DIAGRAM.replace(". . X . X O . . .", ". . X X . O . . .", 1), komi=7.5
        )
    )
    assert client.send_command("genmove w") != "pass"


LOWER_SIDE = "OOOOOOOOO XXXXXXXXX .X....... ....X..X. ........."
# Rows from the top, and the move that GNU Go 3.8 generates for either colour.
URGENT_POSITIONS = {
    "six-point eye": (f"X..XO.... ...XO.O.. X.XXO.... XXXXO.O.. {LOWER_SIDE}", "B8"),
    "bulky five": (f"...XO.... ..XXO.O.. XXXXO.... OOOOO.O.. {LOWER_SIDE}", "B9"),
    "straight three": (f"...XO.... XXXXO.O.. OOOOO.... ......O.. {LOWER_SIDE}", "B9"),
    "kill": (
        ".O..O.O.. ...O...O. OOOOOOOOO XXXXXXXXX ..X...X.. .X..X..X. XXXXX.... OOOOX.X.. ...OX....",
        "B1",
    ),
    "cut": (
        "...XO.... ...XO.O.. .X.XO.... ...XOOO.. ....XXO.. ..XXOOO.. ...XO.... .X.XO.O.. ...XO....",
        "D5",
    ),
}


def build_urgent_position(name, colour="b", komi=7.5, symmetry=0):
    """Return the position for `colour` to play, and the expected vertex."""
    rows, vertex = URGENT_POSITIONS[name]
    move_table = get_move_table(9)[symmetry]
    stones = parse_diagram("\n".join(rows.split())).setup
    game = Game(9, komi, [Move(stone.colour, move_table[stone.point]) for stone in stones])
    expected = to_gtp(move_table[from_gtp(vertex, 9)], 9)
    return (game if colour == "b" else swap_colours(game)), expected


@pytest.mark.parametrize("symmetry", range(SYMMETRY_COUNT))
@pytest.mark.parametrize("colour", "bw")
def test_vital_point_is_played_instead_of_first_pass(client, colour, symmetry):
    game, expected = build_urgent_position("six-point eye", colour, symmetry=symmetry)
    client.session.start_game(game, komi=game.komi)
    assert client.send_command(f"genmove {colour}") == expected


@pytest.mark.parametrize("name", URGENT_POSITIONS)
@pytest.mark.parametrize("komi", [7.5, -30.5], ids=["close", "won regardless"])
@pytest.mark.parametrize(("colour", "opponent"), ["bw", "wb"])
def test_pass_is_answered_with_urgent_move(create_client, name, komi, colour, opponent):
    client = create_client(visits=400, resign=False)
    game, expected = build_urgent_position(name, colour, komi)
    client.send_position(game)
    assert client.send_command(f"play {opponent} pass", f"genmove {colour}") == expected


def test_short_search_defends_against_best_reply_to_pass(client):
    game, _ = build_urgent_position("straight three", komi=-30.5)
    client.session.start_game(game, komi=game.komi)
    assert client.send_command("play w pass", "genmove b") != "pass"


@parametrize_settled_position
def test_pass_is_answered_with_no_time_left(create_client, game, colour, opponent):
    client = create_client(visits=None)
    client.send_position(game)
    client.send_command(f"play {opponent} pass", f"time_left {colour} 0 0")
    assert client.send_command(f"genmove {colour}") == "pass"


@pytest.mark.parametrize("resign", [True, False])
def test_lost_game_is_resigned_only_if_enabled(create_client, resign):
    client = create_client(resign=resign, visits=300)
    client.send_position(
        parse_diagram(". X . X . X . . O\nX X X X X X . O .\n" * 4 + ". X . X . X . . .", komi=7.5)
    )
    assert (client.send_command("genmove w") == "resign") == resign


def query_dead_points(engine, game):
    engine.send_command(f"boardsize {game.size}")
    engine.send_command("clear_board")
    for colour, point in game.setup:
        engine.send_command(f"play {COLOUR_LETTERS[colour]} {to_gtp(point, game.size)}")
    vertices = engine.send_command("final_status_list dead").split()
    return {from_gtp(vertex, game.size) for vertex in vertices}


def count_correctly_classified_stones(engine):
    """Return the correct and total stone counts on labelled final positions from online-go.com."""
    correct_count = 0
    total_count = 0
    for path in sorted(get_external_data_directory("dead-stones").glob("*.json")):
        example = json.loads(path.read_text())
        game = parse_diagram("\n".join(example["board"]).translate(str.maketrans("bW ", "XO.")))
        owners = "".join(example["correct_ownership"])
        dead_points = query_dead_points(engine, game)
        for colour, point in game.setup:
            if owners[point] != "*":
                is_labelled_dead = owners[point] == ("W" if colour == BLACK else "B")
                correct_count += (point in dead_points) == is_labelled_dead
                total_count += 1
    return correct_count, total_count


@pytest.mark.slow
def test_dead_stone_accuracy_is_at_least_that_of_gnu_go(client):
    command = [require_program("gnugo"), "--mode", "gtp", "--chinese-rules", "--seed", "1"]
    with contextlib.closing(GtpPlayer(command)) as gnugo:
        kosumi_count, total_count = count_correctly_classified_stones(client)
        gnugo_count, _ = count_correctly_classified_stones(gnugo)
    print(f"Correct of {total_count} stones: Kosumi {kosumi_count}, GNU Go {gnugo_count}")
    assert kosumi_count >= gnugo_count
