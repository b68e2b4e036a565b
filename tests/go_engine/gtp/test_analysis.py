import re

import numpy as np

from go_engine.play import engine
from tests.support.boards import parse_diagram
from tests.support.games import create_small_model

VERTEX_PATTERN = r"([A-HJ-T]\d+|pass)"
LZ_ENTRY_PATTERN = (
    rf"move {VERTEX_PATTERN} visits \d+ winrate \d+ prior \d+ lcb \d+ "
    rf"order \d+ pv( {VERTEX_PATTERN})+"
)


def parse_entries(line):
    """Return the key-value pairs of each `info` entry in `line`, without `pv`."""
    entries = []
    for entry in line.partition(" ownership ")[0].split("info ")[1:]:
        words = entry.partition(" pv ")[0].split()
        entries.append(dict(zip(words[::2], words[1::2], strict=True)))
    return entries


def test_lz_analyze_streams_until_next_input_line(client):
    client.write_line("3 lz-analyze 5")
    assert client.read_line() == "=3"
    first = client.read_line()
    while (second := client.read_line()) == first:
        pass
    assert all(re.fullmatch(LZ_ENTRY_PATTERN, entry.strip()) for entry in second.split("info ")[1:])
    visits = [[int(entry["visits"]) for entry in parse_entries(line)] for line in (first, second)]
    assert sum(visits[0]) < sum(visits[1])
    assert visits[1][1:] == sorted(visits[1][1:], reverse=True)  # the first is selected by LCB
    assert [int(entry["order"]) for entry in parse_entries(second)] == list(range(len(visits[1])))
    client.write_line("4 name")
    client.read_response()
    assert client.read_response() == "=4 Kosumi"
    assert client.send_unchecked("lz-analyze B 99999\n") == "="


def test_kata_statistics_are_for_side_to_move(client):
    client.send_position(
        parse_diagram(". X . X . X O . O\n" + ". X . X . X O . O\n" * 7 + "X X X X X X O O O")
    )
    for colour, sign in (("b", 1), ("w", -1)):
        response = client.send_command(f"kata-genmove_analyze {colour} ownership true")
        line, play_line = response.splitlines()[-2:]
        best = parse_entries(line)[0]
        assert sign * (float(best["winrate"]) - 0.5) > 0.3
        assert sign * float(best["scoreLead"]) > 10
        ownership = sign * np.array(line.partition(" ownership ")[2].split(), float).reshape(9, 9)
        assert ownership[:, :6].min() > 0 > ownership[:, 6:].mean()
        assert re.fullmatch(f"play {VERTEX_PATTERN}", play_line)
        client.send_command("undo")


def test_kata_options_add_lists_in_the_order_that_lizzieyzy_parses(client):
    options = "ownership true pvVisits true movesOwnership true rootInfo true ownershipStdev true"
    line = client.send_command(f"kata-genmove_analyze b 9999 {options}").splitlines()[-2]
    moves_text, root_text, ownership_text = re.split(" rootInfo | ownership ", line)
    assert root_text.startswith("visits 32 winrate 0.")
    assert len(ownership_text.split()) == 81
    for entry in moves_text.split("info ")[1:]:
        parts = re.split(" pv | pvVisits | movesOwnership ", entry)
        statistics, variation, visits, ownership = (part.split() for part in parts)
        assert {"scoreMean", "scoreStdev"} < set(statistics)
        assert visits[0] == statistics[statistics.index("visits") + 1]
        assert (len(visits), len(ownership)) == (len(variation), 81)


def test_score_heads_report_deviation_and_certain_result_at_large_komi(create_client):
    client = create_client(create_small_model(heads="score", planes="extended"), visits=8)
    client.send_command("boardsize 19")
    client.send_command("komi 900")
    line = client.send_command("kata-genmove_analyze w").splitlines()[-2]
    best = parse_entries(line)[0]
    assert float(best["winrate"]) > 0.999
    assert 0 < float(best["scoreStdev"]) < 361


def test_genmove_analyze_is_not_interrupted_and_plays_best_move(client):
    client.write_line("lz-genmove_analyze b 1000\nname")
    *_, info, play_line = client.read_response().splitlines()
    assert sum(int(entry["visits"]) for entry in parse_entries(info)) == 31
    assert play_line == f"play {parse_entries(info)[0]['move']}"
    assert client.read_response() == "= Kosumi"
    assert len(client.session.game.moves) == 1


def test_options_restrict_reported_moves(client):
    def get_reported_moves(options):
        response = client.send_command("clear_board", f"lz-genmove_analyze b {options}")
        line = response.splitlines()[-2]
        return [entry["move"] for entry in parse_entries(line)]

    assert set(get_reported_moves("allow b A1,B1 1")) <= {"A1", "B1"}
    assert len(get_reported_moves("minmoves 60")) == 60
    [best] = get_reported_moves("maxmoves 1")
    assert best not in get_reported_moves(f"avoid b {best},pass,resign 1 minmoves 99")


def test_komi_change_discards_search_tree(create_client):
    used_client = create_client()
    fresh_client = create_client()
    used_client.send_command("kata-genmove_analyze b", "undo")
    commands = "komi 0.5", "kata-genmove_analyze b 9999"
    assert used_client.send_command(*commands) == fresh_client.send_command(*commands)


def test_full_tree_keeps_reporting_and_returns_best_move(client, monkeypatch):
    monkeypatch.setattr(engine, "TREE_BYTES", 100_000)
    client.write_line("lz-analyze 2")
    previous_line = client.read_line()
    while (line := client.read_line()) != previous_line:
        previous_line = line
    tree = client.session.engine._searcher.get_tree(0)
    assert tree.root.node_count == len(tree.nodes)
    client.send_unchecked("")
    assert client.send_command("genmove b") == parse_entries(line)[0]["move"]
    client.send_command("genmove w", "genmove b")
