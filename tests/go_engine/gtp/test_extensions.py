"""Rules, komi and KataGo's extension commands, as LizzieYzy, Sabaki and gtp2ogs send them."""

import json

import numpy as np
import pytest

from go_engine.search.tree import ROOT


def get_root_visits(client):
    """Return the visits of the root's moves after a search for Black that is limited to one."""
    client.send_command("kata-set-param maxVisits 1")
    words = client.send_command("lz-genmove_analyze b 9999").split()
    return sum(int(words[index + 1]) for index, word in enumerate(words) if word == "visits")


@pytest.mark.parametrize(
    ("command", "expected_score"),
    [
        ("kata-set-rules chinese-ogs", "B+75.5"),
        ("kgs-rules aga", "B+76.5"),
        ("kata-set-rules ing", "B+75.5"),
        ("kgs-rules new_zealand", "B+80.5"),
        ("kgs-rules tromp-taylor", "B+80.5"),
        ("kata-set-rules korean", "B+75.5"),
        ('kata-set-rules {"scoring": "AREA", "whiteHandicapBonus": "N-1"}', "B+76.5"),
        ("kata-set-rule whiteHandicapBonus 0", "B+80.5"),
    ],
)
def test_handicap_is_compensated_by_the_rules_in_search_and_score(client, command, expected_score):
    client.send_command("komi 0.5", "fixed_handicap 5", "reg_genmove w", command, "reg_genmove w")
    assert client.send_command("final_score") == expected_score
    assert client.send_command("get_komi") == "0.5"
    root_board = client.session.engine._searcher.get_tree(0).root.board
    assert f"B+{81 - root_board.komi}" == expected_score


def test_rules_object_round_trips_and_changes_by_key(client):
    japanese_rules = client.send_command("kata-set-rules japanese", "kata-get-rules")
    assert json.loads(japanese_rules)["tax"] == "SEKI"
    client.send_command("kata-set-rule scoring area", "kata-set-rule suicide true")
    rules = json.loads(client.send_command("kata-get-rules"))
    assert (rules["scoring"], rules["tax"], rules["suicide"]) == ("AREA", "NONE", True)
    client.send_command(f"kata-set-rules {japanese_rules}", "clear_board")
    assert "RU[Japanese]" in client.send_command("printsgf")


def test_rules_of_a_record_apply_to_that_game_only(create_client, tmp_path):
    client = create_client(rules="aga")
    (tmp_path / "japanese.sgf").write_text("(;SZ[9]RU[Japanese])")
    (tmp_path / "plain.sgf").write_text("(;SZ[9])")
    for command in ("clear_board", f"loadsgf {tmp_path}/plain.sgf"):
        assert "RU[Japanese]" in client.send_command(f"loadsgf {tmp_path}/japanese.sgf", "printsgf")
        assert "RU[AGA]" in client.send_command(command, "printsgf")


def test_suicide_is_accepted_only_where_the_rules_allow_it(client):
    client.send_command("play b A1", "play w A2", "play w B2", "play w C1")
    assert client.send_unchecked("play b B1") == "? illegal move"
    client.send_command("kgs-rules new_zealand", "play b B1", "play w A1", "genmove b")


def test_handicap_played_as_moves_follows_undo(client):
    client.send_command("komi 0.5", "play b C3", "play b G7", "play b E5")
    assert client.send_command("final_score") == "B+77.5"
    assert client.send_command("undo", "final_score") == "B+78.5"
    assert client.send_command("undo", "final_score") == "B+80.5"


@pytest.mark.parametrize("komi", ["3.75", "375", "750", "7.3"])
def test_komi_is_normalized(client, komi):
    assert client.send_command(f"komi {komi}", "get_komi") == "7.5"


@pytest.mark.parametrize("command", ["boardsize 7 7", "boardsize 7:7", "rectangular_boardsize 7 7"])
def test_square_board_may_be_given_as_width_and_height(client, command):
    assert "SZ[7]" in client.send_command(command, "printsgf")


@pytest.mark.parametrize(
    "time_settings",
    [
        "time_settings 6000 0 0",
        "kgs-time_settings byoyomi 0 600 5",
        "kata-time_settings fischer-capped 6000 10 9000 -1",
    ],
)
def test_time_settings_keep_the_tree_and_clear_cache_discards_it(client, time_settings):
    client.send_command("reg_genmove b", time_settings, "time_left b 500 0", time_settings)
    assert get_root_visits(client) == 31
    client.send_command("undo", "kata-set-param maxVisits", "reg_genmove b", "clear_cache")
    assert get_root_visits(client) == 0


def test_parameters_limit_the_search(client):
    assert client.send_command("kata-get-param playoutDoublingAdvantage") == "0"
    client.send_command("kata-set-param analysisWideRootNoise 0.04", "stop")
    assert client.send_command("kata-get-param analysisWideRootNoise") == "0.04"

    client.send_command("kata-set-param maxPlayouts 9", "reg_genmove b")
    assert client.session.engine._searcher.get_tree(0).nodes[ROOT].visits == 9
    client.send_command("kata-set-param maxPlayouts 1125899906842624")
    assert client.session.options.visits == 32
    assert " visits 0 " in client.send_command("kata-set-param maxTime 0", "lz-genmove_analyze w")


def test_raw_evaluation_is_from_whites_perspective(client):
    for vertex in ("C3", "G7", "C7", "G3", "E5"):
        client.send_command(f"play b {vertex}")
    for command in ("play b pass", "play w pass"):
        lines = client.send_command("komi -30", command, "kata-raw-nn 3").splitlines()
        fields = dict(line.split() for line in lines if len(line.split()) == 2)
        assert fields["symmetry"] == "3"
        assert float(fields["whiteWin"]) < 0.1 < 0.9 < float(fields["whiteLoss"])
        assert float(fields["whiteLead"]) < -20
        policy = np.loadtxt(lines[lines.index("policy") + 1 :][:9])
        assert policy.sum() + float(fields["policyPass"]) == pytest.approx(1, abs=1e-3)
        assert np.loadtxt(lines[lines.index("whiteOwnership") + 1 :])[4, 4] < 0
