import contextlib
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluator.external import GtpPlayer
from go_engine.common.errors import KosumiError
from go_engine.gtp.protocol import MAX_LINE_BYTES
from go_engine.rules.board import BLACK, WHITE
from tests.support.boards import ALPHAGO
from tests.support.games import create_small_model
from tests.support.gtp import InProcessClient
from tests.support.programs import require_program

# After these moves, White at B1 would repeat an earlier position without retaking a ko.
SUPERKO_MOVES = ["b A2", "b B2", "w C2", "w D1", "w B1", "b J9", "w A1", "b C1"]


def test_framing_handles_ids_comments_control_characters_and_long_lines(client):
    client.write_line(b"\n# a comment\n  \r\n7\tpro\x01tocol_version # why\r\n")
    assert client.read_response() == "=7 2"
    assert client.send_unchecked("8 nonsense") == "?8 unknown command"
    assert client.send_unchecked("PLAY b d4") == "? unknown command"
    assert client.send_unchecked("play BLACK d4") == "="
    assert client.send_unchecked(b"\xff\xfe\n") == "? unknown command"
    assert "at most" in client.send_unchecked("play b " + "e" * 3 * MAX_LINE_BYTES)
    assert client.send_unchecked("name") == "= Kosumi"


def test_all_specification_commands_are_known(client):
    required = """protocol_version name version known_command list_commands quit boardsize
        clear_board komi fixed_handicap place_free_handicap set_free_handicap play genmove undo
        time_settings time_left final_score final_status_list loadsgf reg_genmove showboard"""
    assert set(required.split()) <= set(client.send_command("list_commands").split())
    assert client.send_command("known_command undo") == "true"
    assert client.send_command("known_command redo") == "false"


def test_version_and_initial_board_size_meet_lizzie_requirements(create_client):
    client = create_client(board_size=None)
    assert int(client.send_command("version").split(".")[1]) >= 15
    client.send_command("play b T19")


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("boardsize 4", "unacceptable size"),
        ("boardsize 25", "unacceptable size"),
        ("boardsize 9:13", "unacceptable size"),
        ("rectangular_boardsize 11 7", "unacceptable size"),
        ("boardsize 9 9 9", "syntax error"),
        ("boardsize nine", "syntax error"),
        ("play b C1", "illegal move"),
        ("play b B1", "illegal move"),
        ("play b K1", "illegal move"),
        ("play b I1", "syntax error"),
        ("play green A1", "syntax error"),
        ("play b", "syntax error"),
        ("komi nan", "syntax error"),
        ("fixed_handicap 2", "board not empty"),
        ("loadsgf /no/such/file", "cannot load file"),
        ("loadsgf /dev/zero", "cannot load file"),
        ("printsgf /no/such/directory/game.sgf", "cannot write file"),
        ("printsgf .", "cannot write file"),
        ("kgs-rules stone-scoring", "'stone-scoring' rules are not implemented"),
        ("kata-set-rule tax ALL", "these rules are not implemented: rules.tax"),
        ("kata-set-param maxVisits 0", "maxVisits must be at least 1"),
        ("kata-get-param cpuct", "unknown parameter 'cpuct'"),
        ("kata-raw-nn 8", "syntax error"),
        ("kata-time_settings fischer-capped 60 5", "syntax error"),
        ("time_settings 1 2", "syntax error"),
        ("lz-analyze b avoid b Z9 1", "syntax error"),
    ],
)
def test_failed_command_returns_standard_error_and_keeps_state(client, line, error):
    client.send_command("play w B1", "play w C2", "play w D1")
    expected_state = client.get_state()
    assert client.send_unchecked(line).startswith(f"? {error}")
    assert client.get_state() == expected_state


def test_fixed_size_model_rejects_other_sizes(create_client, tmp_path):
    client = create_client(create_small_model(7, **ALPHAGO), board_size=None)
    assert client.send_unchecked("boardsize 9") == "? unacceptable size"
    (tmp_path / "9.sgf").write_text("(;SZ[9])")
    assert "plays on 7x7" in client.send_unchecked(f"loadsgf {tmp_path}/9.sgf")
    client.send_command("boardsize 7", "genmove b", "play w pass", "genmove b", "final_score")
    assert "scoreLead" not in client.send_command("kata-genmove_analyze w ownership true")


def test_superko_violation_is_accepted_but_never_generated(client):
    client.send_command(*(f"play {move}" for move in SUPERKO_MOVES))
    assert client.send_command("lz-genmove_analyze w allow w B1 1").endswith("play pass")
    client.send_command("undo", "play w B1")


def test_colours_need_not_alternate_and_play_continues_after_passes(client):
    client.send_command(
        "play white d4", "genmove b", "genmove b", "play w pass", "play w pass", "play b A1"
    )
    colours = [colour for colour, _ in client.session.game.moves]
    assert colours == [WHITE, BLACK, BLACK, WHITE, WHITE, BLACK]
    expected_state = client.get_state()
    assert client.send_command("reg_genmove w") != "pass"
    assert client.get_state() == expected_state


def test_undo_stops_at_handicap_stones(client):
    client.send_command("fixed_handicap 2")
    expected_state = client.get_state()
    client.send_command("genmove w", "undo")
    assert client.get_state() == expected_state
    assert client.send_unchecked("undo") == "? cannot undo"


# On 12x12 GNU Go departs from the specification, which places stones on the third line.
@pytest.mark.parametrize("size", [size for size in range(5, 20) if size != 12])
def test_fixed_handicap_matches_gnu_go_and_free_handicap_is_distinct(client, size):
    with contextlib.closing(GtpPlayer([require_program("gnugo"), "--mode", "gtp"])) as gnugo:
        for count in range(11):
            for engine in (client, gnugo):
                engine.send_command(f"boardsize {size}")
            try:
                expected = f"= {gnugo.send_command(f'fixed_handicap {count}')}"
            except KosumiError:
                expected = "? invalid number of stones"
            assert sorted(client.send_unchecked(f"fixed_handicap {count}").split()) == sorted(
                expected.split()
            )
    for count in (2, 11, size * size - 1):
        vertices = client.send_command("clear_board", f"place_free_handicap {count}").split()
        assert len(set(vertices)) == count


@pytest.mark.parametrize("vertices", ["A1", "A1 A1", "A1 pass", "A1 T19"])
def test_set_free_handicap_rejects_invalid_vertices(client, vertices):
    assert client.send_unchecked(f"set_free_handicap {vertices}") == "? bad vertex list"


def test_printsgf_and_loadsgf_round_trip(client, tmp_path):
    client.send_command(
        "komi 0.5", "set_free_handicap C3 G7", "genmove w", "genmove b", "play w pass"
    )
    expected_state = client.get_state()
    client.send_command(f"printsgf {tmp_path}/my game.sgf", "boardsize 13", "komi 3")
    client.send_command(f"loadsgf {tmp_path}/my game.sgf")
    assert client.get_state() == expected_state
    client.send_command(f"loadsgf {tmp_path}/my game.sgf 2")
    assert len(client.session.game.moves) == 1


def test_record_with_unimplemented_variant_loads_but_is_not_scored(client, tmp_path):
    (path := tmp_path / "game.sgf").write_text("(;SZ[9]KM[0]RU[Old Chinese];B[ee])")
    assert "RU[Old Chinese]" in client.send_command(f"loadsgf {path}", "printsgf")
    reply = client.send_unchecked("final_score")
    assert reply == "? cannot score: 'Old Chinese' rules are not implemented"
    assert client.send_command("kgs-rules chinese", "final_score") == "B+81"


def test_pondering_visits_are_reused_for_next_move(create_client):
    client = create_client(ponder=True)
    client.send_command("genmove b")
    root = client.session.engine._searcher.get_tree(0).nodes[0]
    deadline = time.monotonic() + 120
    while root.visits < 200:  # pondering continues until the next command
        assert time.monotonic() < deadline
        time.sleep(0.01)
    client.send_command("kgs-time_settings byoyomi 0 600 5", "time_left w 600 5")
    visits = re.findall(r"visits (\d+)", client.send_command("lz-genmove_analyze w 9999"))
    assert sum(map(int, visits)) >= 199


VALID_COMMANDS = [
    "boardsize 5", "boardsize 6", "clear_board", "komi 0", "komi -999.5", "komi 1000", "undo",
    "genmove b", "genmove w", "kgs-genmove_cleanup b", "final_score", "final_status_list alive",
    "play b pass", "play w pass", "play b A2", "play b B1", "play w A1", "play w C3",
    "place_free_handicap 24", "place_free_handicap 3", "time_settings 1 0 0", "time_left b -1 0",
    "kgs-time_settings none", "kgs-rules tromp-taylor", "lz-analyze 1", "kata-genmove_analyze",
    "kata-set-rules japanese", "kata-set-rules nz", "kata-time_settings fischer 1 0", "clear_cache",
]  # fmt: skip
ARGUMENT_WORDS = (
    "b w A1 pass 0 1 5 -1 1e9 99999999999 true dead avoid allow interval byoyomi ٣ ² # \0 "
    "{} ko fischer maxTime rootInfo"
)


@given(st.data())
def test_random_commands_get_responses_and_failures_keep_state(small_model, data):
    with contextlib.closing(InProcessClient(small_model, 5, visits=4)) as client:
        # Exclude the commands that stop the server or write files.
        names = sorted(set(client.send_command("list_commands").split()) - {"quit", "printsgf"})
        words = st.lists(st.sampled_from(ARGUMENT_WORDS.split(" ")), max_size=5)
        random_commands = st.builds(
            lambda name, arguments: " ".join([name, *arguments]), st.sampled_from(names), words
        )
        commands = st.sampled_from(VALID_COMMANDS) | random_commands
        for line in data.draw(st.lists(commands, min_size=20, max_size=50)):
            expected_state = client.get_state()
            response = client.send_unchecked(line + "\n")  # the empty line ends any analysis
            assert response[0] in "=?"
            assert response[0] == "=" or client.get_state() == expected_state
