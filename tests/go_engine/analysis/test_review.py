"""Tests of `kosumi review`. sgfmill, which the product does not use, reads its output."""

import json

import pytest
from sgfmill import sgf

from go_engine.common.errors import KosumiError
from tests.support.programs import MODEL_WITHOUT_OWNERSHIP, invoke_cli

COMMENT = "Très bien: [a] [b] \\ 囲碁"
# Black plays A9, and lets three white stones escape from atari at E7.
RECORD = r"""(;GM[1]SZ[9]KM[7.5]RU[Chinese]CA[UTF-8]PB[Kim \[3d\]{escape}[2J]XY[private][values]
AB[dd][de][df][fd][fe][ff][eg][cc][gc]AW[ed][ee][ef][cg][gg]PL[B]C[Root\
 comment]
(;B[aa]C[Très bien: [a\] [b\] \\ 囲碁]LB[aa:x\:y];W[ec]TE[1];C[No move];B[eh])
(;B[ec]C[Original variation](;W[eb])(;W[bb])))""".format(escape="\x1b")


def run_review(path, *options):
    return invoke_cli("review", path, "--visits", 40, "--threads", 1, "--seed", 1, *options)


def assert_contains_tree(copy, original):
    """Assert that every node, property and comment of `original` is in the same position."""
    stack = [(copy, original)]
    while stack:
        copy, original = stack.pop()
        for name in set(original.properties()) - {"C", "CA", "SBKV"}:
            assert copy.get_raw_list(name) == original.get_raw_list(name)
        if original.has_property("C"):
            assert copy.get("C").startswith(original.get("C"))
        assert len(copy) >= len(original)
        stack += zip(copy, original, strict=False)


@pytest.fixture
def record_path(tmp_path):
    path = tmp_path / "game.sgf"
    path.write_text(RECORD, encoding="utf-8")
    return path


def test_review_finds_the_blunder_and_keeps_the_original_content(record_path):
    review = json.loads(run_review(record_path, "--json"))
    assert [move["move"] for move in review["moves"]] == ["A9", "E7", "E2"]
    blunder = review["moves"][0]
    assert blunder in review["worst_moves"]["black"]
    assert blunder["points_lost"] > 3

    root = sgf.Sgf_game.from_bytes(record_path.with_name("game-review.sgf").read_bytes()).root
    assert_contains_tree(root, sgf.Sgf_game.from_bytes(RECORD.encode()).root)
    played, _, variation = root
    assert played.get("C").startswith(f"{COMMENT}\n\nKosumi: ")
    assert played.get("C").endswith(f"Better: {blunder['best_move']}.")
    assert played.get("BM") == 1
    assert float(played.get("SBKV")) == pytest.approx(100 * blunder["black_winrate"], abs=0.06)
    colour, (row, column) = variation.get_move()
    assert (colour, f"{'ABCDEFGHJ'[column]}{row + 1}") == ("b", blunder["best_move"])


def test_model_without_score_reports_only_win_rates(record_path):
    record_path.write_text("(;SZ[5];B[aa];W[cc];B[ab];W[])")
    options = ("--model", MODEL_WITHOUT_OWNERSHIP)
    review = json.loads(run_review(record_path, *options, "--json"))
    assert [(move["points_lost"], move["black_lead"]) for move in review["moves"]] == [
        (None, None)
    ] * 4
    assert "Worst moves of White" in run_review(record_path, *options)


def test_review_prints_graph_and_never_overwrites_a_file(record_path):
    existing_path = record_path.with_name("game-review.sgf")
    existing_path.write_text("notes")
    output = run_review(record_path)
    assert " 50% |" in output
    assert "Worst moves of Black (Kim [3d][2J)" in output
    assert output.endswith("game-review-2.sgf\n")
    for path in (record_path, existing_path):
        with pytest.raises(KosumiError, match="already exists"):
            run_review(record_path, "--out", path)
    assert existing_path.read_text() == "notes"
    assert record_path.read_text(encoding="utf-8") == RECORD


@pytest.mark.parametrize(
    "text", ["(;SZ[9])", "(;SZ[9]B[aa];W[ab]B[bb];W[];B[];AE[aa];W[aa])", "(;SZ[5];B[cc];B[bb])"]
)
def test_unusual_records_keep_their_moves(record_path, text):
    record_path.write_text(text)
    run_review(record_path)
    root = sgf.Sgf_game.from_bytes(record_path.with_name("game-review.sgf").read_bytes()).root
    assert_contains_tree(root, sgf.Sgf_game.from_string(text).root)


@pytest.mark.parametrize(
    ("text", "message"),
    [("(;SZ[9];B[aa];W[aa])", "move 2"), ("(;SZ[9](;B[aa])(;B[bb]C[trunc", "truncated")],
)
def test_invalid_record_names_the_file_and_writes_nothing(record_path, text, message):
    record_path.write_text(text)
    with pytest.raises(KosumiError, match=rf"game\.sgf.*{message}"):
        run_review(record_path)
    assert list(record_path.parent.iterdir()) == [record_path]
