import contextlib
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sgfmill import sgf, sgf_moves

from evaluator.external import GtpPlayer
from go_engine.common.errors import KosumiError
from go_engine.rules.board import BLACK, EMPTY, WHITE
from go_engine.rules.coordinates import to_gtp
from go_engine.rules.record_files import MAX_BYTES
from go_engine.rules.sgf_reader import load_game
from go_engine.rules.sgf_tokens import MAX_NESTING
from go_engine.rules.sgf_writer import write_sgf
from tests.support.boards import play_random_game
from tests.support.programs import get_external_data_directory, require_program


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    """Return a function that writes SGF content to a file and calls `load_game` on it."""
    path = tmp_path_factory.mktemp("sgf") / "a game.sgf"

    def read_content(content, before_move=None):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_game(path, before_move)

    return read_content


def read_stones_with_sgfmill(content):
    board, moves = sgf_moves.get_setup_and_moves(sgf.Sgf_game.from_bytes(content))
    for colour, point in moves:
        if point:
            board.play(*point, colour)
    colours = {None: EMPTY, "b": BLACK, "w": WHITE}
    return [[colours[stone] for stone in row] for row in board.board[::-1]]


def test_real_files_load_to_same_position_as_sgfmill():
    paths = sorted(get_external_data_directory("sgf-as-saved").rglob("*.sgf"))
    assert paths
    for path in paths:
        content = path.read_bytes()
        if content.startswith(b"\xff\xfe"):
            content = content.decode("utf-16").encode()
        content = re.sub(rb"CA\[[^]]*\]", b"", content)
        assert load_game(path).stones.tolist() == read_stones_with_sgfmill(content), path.name


@pytest.mark.parametrize(
    ("properties", "expected_komi"),
    [
        ("KM[375]", 7.5),
        ("KM[750]AP[foxwq]", 7.5),
        ("KM[3.75]", 7.5),
        ("KM[6,5]", 6.5),
        ("KM[]", 7.5),
        ("KM[0]", 0),
        ("KM[0]AP[foxwq]RU[Japanese]", 6.5),
        ("KoMi[-1.5]", -1.5),
    ],
)
def test_nonstandard_komi_is_converted_to_points(read_content, properties, expected_komi):
    assert read_content(f"(;SZ[9]{properties};B[aa])").komi == expected_komi


def test_legacy_syntax_and_compressed_point_lists(read_content):
    game = read_content("(;SiZe[9]AB[dd:ef])")
    assert (game.size, game.stones.sum(), game.to_move) == (9, 6, WHITE)
    assert read_content("(;SZ[19];B[tt];W[])").is_over


def test_explicit_and_implied_handicap_stones(read_content):
    game = read_content("(;HA[7]AB[aa:ag][ca:cg]PL[W])")
    assert (game.stones.sum(), game.to_move, game.handicap) == (14, WHITE, 7)
    assert read_content("(;HA[3];W[jj])", 1).stones.sum() == 3


@pytest.mark.parametrize(
    ("value", "expected_rules"),
    [("", "Chinese"), ("jp", "Japanese"), ("New\nZealand", "NZ"), ("AGA (1991)", "AGA")],
)
def test_rules_are_read_and_written(read_content, value, expected_rules):
    game = read_content(f"(;RU[{value}]SZ[9])")
    assert f"RU[{expected_rules}]".encode() in write_sgf(game, {})


def test_prisoners_survive_a_setup_node(read_content):
    game = read_content("(;RU[Japanese]SZ[5]KM[0];W[aa];B[ab];B[ba];AW[ee])")
    assert (game.count_prisoners(BLACK), game.margin()) == (1, 2)


NGF_HEADER = "Title\n19\nwhite 1K\nblack 2K\nsite\n{handicap}\n0\n{komi}\n20200101\n5\nresult\n2\n"
GIB_HEADER = "\\HS\n\\[GAMETAG=S1,G{komi}0,W4,Z0\\]\n\\HE\n\\GS\nINI 0 1 {handicap} &4\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("file_name", "template"),
    [
        ("a.ngf", NGF_HEADER + "PMABWDEED\nPMACBQFFQ\n"),
        ("a.GIB", GIB_HEADER + "STO 0 2 2 2 3\nSTO 0 3 1 15 4\n\\GE\n"),
    ],
)
def test_ngf_and_gib_load_with_handicap_and_korean_rules(tmp_path, file_name, template, newline):
    path = tmp_path / file_name
    path.write_text(template.format(handicap=2, komi=0), newline=newline)
    game = load_game(path)
    assert sorted(to_gtp(point, 19) for _, point in game.setup) == ["D4", "Q16"]
    assert [(colour, to_gtp(point, 19)) for colour, point in game.moves] == [
        (WHITE, "C16"),
        (BLACK, "Q15"),
    ]
    assert (game.handicap, game.komi, game.rules.sgf_name) == (2, 0, "Korean")


@pytest.mark.parametrize(
    ("file_name", "text", "cause"),
    [
        ("a.ngf", NGF_HEADER.format(handicap=0, komi=6) + "PMABBDDDD\nPMACWDDDD", "move 2: C17"),
        ("a.ngf", NGF_HEADER.format(handicap=0, komi=6) + "PMABBZZZZ", "move 1: .* off the board"),
        ("a.ngf", NGF_HEADER.format(handicap=0, komi="x") + "PMABBDDDD", "NGF header"),
        ("a.gib", "STO 0 2 1 30 3", "not valid GIB.*STO 0 2 1 30 3"),
        ("a.gib", "(;SZ[9])", "not valid GIB"),
    ],
)
def test_invalid_ngf_or_gib_names_its_cause(tmp_path, file_name, text, cause):
    (tmp_path / file_name).write_text(text)
    with pytest.raises(KosumiError, match=cause):
        load_game(tmp_path / file_name)


def test_only_main_line_of_first_game_is_read(read_content):
    text = "junk (\n;SZ[5]C[)(;B[ee\\]]\r\n(;B[aa](;W[bb];AE[aa]AB[cc])(;W[dd]))(;B[ee]))(;SZ[9])"
    assert np.flatnonzero(read_content(text).stones).tolist() == [6, 12]
    game = read_content(text, before_move=2)
    assert (np.flatnonzero(game.stones).tolist(), game.to_move) == ([0], WHITE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "shift_jis"])
def test_text_encoding_is_detected(read_content, encoding):
    # In Shift JIS, the last byte of the player name is a backslash.
    charset = "SHIFT_JIS" if encoding == "shift_jis" else encoding.removesuffix("-sig")
    assert read_content(f"(;CA[{charset}]PB[表]SZ[9];B[aa])".encode(encoding)).stones.shape == (
        9,
        9,
    )


def test_deeply_nested_variations_load(read_content):
    assert len(read_content("(;SZ[9]" + "(;B[]" * 3000 + ")" * 3001).moves) == 3000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("hello", "not SGF"),
        ("(;SZ[9];B[aa]", "truncated"),
        ("(;SZ[9];B[aa];W[aa])", "move 2: A9 is occupied"),
        ("(;SZ[9];B[ak])", "move 1: 'ak' is off the board"),
        ("(;SZ[9];B[aa];W[C3])", "move 2: 'C3' is not an SGF point"),
        ("(;SZ[9];B[aab])", "move 1: 'aab' is not an SGF point"),
        ("(;SZ[9];B[aa];AW[b])", "before move 2: 'b' is not an SGF point"),
        ("(;SZ[nine])", "board size 'nine'"),
        ("(;RU[Stone scoring])", "'Stone scoring' rules are not implemented"),
        ("(;KM[nan])", "not a number"),
        ("(;SZ[9:13])", "not square"),
        ("(;SZ[25])", "from 5 to 19"),
        ("(;GM[3])", "other than Go"),
        ("(;KM[lots])", "not a number"),
        pytest.param("(;" * (MAX_NESTING + 1), "nested", id="nesting"),
        pytest.param("(;AB" + "[aa:ss]" * 20_000 + ")", "stones", id="stones"),
        pytest.param("(;C[" + " " * MAX_BYTES + "])", "limit", id="size"),
    ],
)
def test_error_names_its_cause(read_content, text, cause):
    with pytest.raises(KosumiError, match=cause):
        read_content(text)


TOKENS = "( ) ; B W AB AW AE SZ KM HA PL [aa] [ab] [ba] [aa:bb] [] [5] [z] [a:] [99999] [\\ ] [inf]"


@given(st.lists(st.sampled_from(TOKENS.split()), max_size=14))
def test_random_tokens_load_or_raise_kosumi_error(read_content, tokens):
    with contextlib.suppress(KosumiError):
        assert 5 <= read_content("(;" + "".join(tokens) + ")").size <= 19


def test_written_file_with_escaped_names_loads_in_gnu_go_and_sgfmill(tmp_path):
    game = play_random_game(9, 70)
    name = "a]b\\ (;B[aa]) 围棋\n%s\\"
    path = tmp_path / "game.sgf"
    path.write_bytes(write_sgf(game, {"PB": name, "PW": "]"}))
    sgfmill_game = sgf.Sgf_game.from_bytes(path.read_bytes())
    assert sgfmill_game.get_player_name("b") == name.replace("\n", " ")
    assert load_game(path).moves == game.moves
    with contextlib.closing(GtpPlayer([require_program("gnugo"), "--mode", "gtp"])) as gnugo:
        gnugo.send_command(f"loadsgf {path}")
        for colour, colour_name in ((BLACK, "black"), (WHITE, "white")):
            expected = {to_gtp(point, 9) for point in np.flatnonzero(game.stones == colour)}
            assert set(gnugo.send_command(f"list_stones {colour_name}").split()) == expected
