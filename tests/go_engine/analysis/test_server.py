import contextlib
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from go_engine.analysis.config_file import load_config
from go_engine.analysis.schema import Action, AnalysisQuery, AnalysisSettings
from go_engine.analysis.server import MAX_LINE_BYTES, AnalysisServer
from go_engine.common.errors import KosumiError
from go_engine.play.engine import Engine
from kosumi.api import load
from tests.support.programs import MODEL_WITHOUT_OWNERSHIP

QUERY = {
    "id": "query",
    "rules": "Chinese",
    "boardXSize": 9,
    "boardYSize": 9,
    "moves": [["B", "E5"], ["W", "C3"], ["b", "(6,2)"]],
}
# A report follows every batch, so the search is suspended once the unread output fills its pipe.
PONDER_QUERY = QUERY | {"id": "ponder", "maxVisits": 10**7, "reportDuringSearchEvery": 1e-9}
# Black has the six left columns, in which three white stones are dead.
FINISHED_GAME = QUERY | {
    "initialStones": [
        [player, f"{column}{row}"] for player, column in ("BF", "WG") for row in range(1, 10)
    ]
    + [["W", "A1"], ["W", "A5"], ["W", "A9"]]
    + [["B", vertex] for vertex in ("B1", "B2", "B4", "B5", "B6", "B8", "B9", "C3", "C7")],
    "moves": [["B", "pass"]],
    "komi": 7.5,
    "maxVisits": 100,
    "overrideSettings": {"reportAnalysisWinratesAs": "BLACK"},
}
DEFAULTS = AnalysisSettings(maxVisits=8)


@pytest.fixture(scope="module")
def engine(small_model):
    return Engine(small_model, "int8", seed=1)


def encode_lines(*queries):
    lines = (query if isinstance(query, bytes) else json.dumps(query).encode() for query in queries)
    return b"\n".join(lines) + b"\n"


def run_queries(engine, *queries):
    output = io.BytesIO()
    AnalysisServer(engine, DEFAULTS, output).serve(io.BytesIO(encode_lines(*queries)))
    return [json.loads(line, parse_constant=pytest.fail) for line in output.getvalue().splitlines()]


@contextlib.contextmanager
def connect_pipes(engine, waits_for_queue=True):
    """Yield a function that sends queries, the responses, and the input pipe."""
    server_input, client_output = map(open, os.pipe(), ("rb", "wb"))
    client_input, server_output = map(open, os.pipe(), ("rb", "wb"), (-1, 0))

    def serve():
        with server_input, server_output:
            server = AnalysisServer(engine, DEFAULTS, server_output)
            server.serve(server_input, waits_for_queue=waits_for_queue)

    def send_queries(*queries):
        client_output.write(encode_lines(*queries))
        client_output.flush()

    with ThreadPoolExecutor(1) as executor, client_input, client_output:
        server_result = executor.submit(serve)
        yield send_queries, map(json.loads, client_input), client_output
    server_result.result()


def is_final(response):
    return response.get("isDuringSearch") is False


def test_each_turn_gets_one_response_with_the_requested_fields(engine):
    flags = ("includeOwnership", "includeMovesOwnership", "includePolicy", "includePVVisits")
    options = {"analyzeTurns": [3, 0, 2, 3], "maxVisits": 60, "analysisPVLen": 1}
    responses = run_queries(engine, QUERY | options | dict.fromkeys(flags, True))
    responses.sort(key=lambda response: response["turnNumber"])
    assert [response["turnNumber"] for response in responses] == [0, 2, 3]
    assert [response["rootInfo"]["currentPlayer"] for response in responses] == ["B", "B", "W"]
    response = responses[-1]
    moves = response["moveInfos"]
    assert is_final(response)
    assert response["rootInfo"]["visits"] == 60 == 1 + sum(move["visits"] for move in moves)
    assert [move["order"] for move in moves] == list(range(len(moves)))
    assert len(moves[0]["pv"]) == len(moves[0]["pvVisits"]) == 2
    assert all(move["pv"][0] == move["move"] and len(move["ownership"]) == 81 for move in moves)
    policy = np.array(response["policy"])
    assert np.flatnonzero(policy == -1).tolist() == [2 * 9 + 6, 4 * 9 + 4, 6 * 9 + 2]
    assert policy[policy > 0].sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("perspective", "sign"), [("BLACK", 1), ("white", -1), ("SIDETOMOVE", -1)])
def test_values_follow_the_perspective(engine, perspective, sign):
    overrides = {"overrideSettings": {"reportAnalysisWinratesAs": perspective}}
    options = {"includeOwnership": True, "includeMovesOwnership": True, "moves": []}
    [response] = run_queries(engine, FINISHED_GAME | overrides | options | {"initialPlayer": "W"})
    for info in (response["rootInfo"] | response, response["moveInfos"][0]):
        assert sign * (info["winrate"] - 0.5) > 0.3
        assert sign * info["scoreLead"] > 10
        assert sign * info["utility"] > 0
        ownership = sign * np.reshape(info["ownership"], (9, 9))
        assert ownership[:, :6].mean() > 0.7 > -0.3 > ownership[:, 6:].mean()
    assert sign * (info["lcb"] - info["winrate"]) >= 0  # pessimistic for White, who is to move


@pytest.mark.parametrize(("rules", "expected_lead"), [("chinese", 19.5), ("japanese", 13.5)])
def test_dead_stones_count_as_dead_after_a_pass(engine, rules, expected_lead):
    [response] = run_queries(engine, FINISHED_GAME | {"rules": rules})
    assert response["moveInfos"][0]["scoreLead"] == pytest.approx(expected_lead, abs=6)


def test_restrictions_and_root_noise_change_the_root_moves(engine):
    def get_priors(**fields):
        [response] = run_queries(engine, QUERY | {"maxVisits": 40} | fields)
        return {move["move"]: move["prior"] for move in response["moveInfos"]}

    priors = get_priors()
    restriction = {"player": "W", "moves": list(priors), "untilDepth": 1}
    assert get_priors(avoidMoves=[restriction]).keys().isdisjoint(priors)
    assert get_priors(allowMoves=[restriction | {"moves": ["A1"]}]) == {"A1": 1}
    flat_priors = get_priors(overrideSettings={"wideRootNoise": 5})
    assert max(flat_priors.values()) < max(priors.values()) / 3


def test_consecutive_queries_get_their_own_positions(engine):
    first, second, other = ["B", "A9"], ["W", "B9"], ["W", "C9"]
    variants = [
        ({"moves": [first]}, [0]),
        ({"moves": [first, second]}, [0, 1]),
        ({"moves": [first, other]}, [0, 2]),
        ({"moves": [first, other], "initialStones": [["W", "E9"]]}, [0, 2, 4]),
        ({"moves": [first], "initialStones": [["W", "E9"]]}, [0, 4]),
    ]
    query = QUERY | {"maxVisits": 1, "includePolicy": True}
    responses = run_queries(engine, *(query | fields for fields, _ in variants))
    occupied = [np.flatnonzero(np.less(response["policy"], 0)).tolist() for response in responses]
    assert occupied == [points for _, points in variants]


def test_visit_limits_take_precedence_in_order(engine):
    overrides = {"overrideSettings": {"maxVisits": "5"}}
    variants = [{}, overrides, overrides | {"maxVisits": 3}, {"overrideSettings": {"maxTime": 0}}]
    responses = [run_queries(engine, QUERY | fields)[0] for fields in variants]
    assert [response["rootInfo"]["visits"] for response in responses] == [8, 5, 3, 1]


def test_model_without_ownership_warns_and_refuses_other_sizes():
    engine = load(MODEL_WITHOUT_OWNERSHIP, backend="int8")
    size = engine.spec.size
    fields = {"boardXSize": size, "boardYSize": size, "moves": [], "includeOwnership": True}
    error, warning, response = run_queries(engine, QUERY, QUERY | fields)
    assert (error["field"], warning["field"]) == ("boardXSize", "includeOwnership")
    assert "ownership" not in response
    assert response["rootInfo"]["scoreLead"] == 0


def test_priorities_order_the_turns(engine):
    turns = list(range(100))
    fields = {"moves": [["B", "pass"]] * 99, "maxVisits": 1, "rules": "tromp-taylor"}
    responses = run_queries(engine, QUERY | fields | {"analyzeTurns": turns, "priorities": turns})
    assert [response["turnNumber"] for response in responses] == turns[::-1]


def test_unsupported_fields_get_warnings_and_results(engine):
    fields = {"includeOwnershipStdev": True, "overrideSettings": {"humanSLProfile": "rank_5k"}}
    *warnings, response = run_queries(engine, QUERY | fields | {"komi": 3.75})
    messages = {warning["field"]: warning["warning"] for warning in warnings}
    assert list(messages) == ["includeOwnershipStdev", "overrideSettings", "komi"]
    assert "humanSLProfile" in messages["overrideSettings"]
    assert is_final(response)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("boardXSize", 29, "19"),
        ("boardYSize", 13, "square"),
        ("rules", "stone_scoring", "stone_scoring"),
        ("rules", None, "required"),
        ("moves", [["B", "E5"], ["W", "E5"]], "Illegal move 2"),
        ("moves", [["B", "K10"]], "off the 9x9 board"),
        ("moves", [["X", "E5"]], "moves[0][0]"),
        ("initialStones", [["B", "A1"], ["W", "A2"], ["W", "B1"]], "no liberties"),
        ("analyzeTurns", [4], "from 0 to 3"),
        ("priorities", [1, 2], "2 elements"),
        ("maxVisits", 0, "not 0"),
        ("komi", "7.5", "not '7.5'"),
        ("avoidMoves", [{"player": "B", "moves": ["Z1"], "untilDepth": 1}], "Z1"),
        ("overrideSettings", {"maxTime": -1}, "maxTime"),
        ("action", "explode", "terminate"),
    ],
)
def test_invalid_field_gets_an_error_and_the_next_query_works(engine, field, value, message):
    error, response = run_queries(engine, QUERY | {"id": "bad", field: value}, QUERY)
    assert (error["id"], error["field"]) == ("bad", field)
    assert message in error["error"]
    assert is_final(response)


def test_malformed_and_oversized_lines_get_one_error_each(engine):
    lines = [b"{", b"[]", b"{}", b"\xff", b"[" * 10**5, b'{"id":NaN}', b"x" * 3 * MAX_LINE_BYTES]
    query_with_bom = b"\xef\xbb\xbf" + json.dumps(QUERY).encode() + b"\r"
    *errors, response = run_queries(engine, *lines, b" \r", query_with_bom)
    assert ["error" in error for error in errors] == [True] * len(lines)
    assert str(MAX_LINE_BYTES) in errors[-1]["error"]
    assert is_final(response)


def test_actions_are_echoed(engine):
    actions = [
        {"id": name, "action": name, "extra": [1]} for name in ("clear_cache", "query_version")
    ]
    cleared, version = run_queries(engine, *actions)
    assert cleared == actions[0]
    assert version.items() > actions[1].items()
    assert [*map(int, version["version"].split("."))] >= [1, 12, 0]  # for Ogatak's early report


def test_terminate_ends_running_and_queued_turns(engine):
    queued = QUERY | {"id": "queued", "analyzeTurns": [0, 1]}
    terminate_turn = {"id": "1", "action": "terminate", "terminateId": "queued", "turnNumbers": [1]}
    terminate_ponder = {"id": "2", "action": "terminate", "terminateId": "ponder"}
    with connect_pipes(engine) as (send_queries, responses, client_output):
        full_batch = {"boardXSize": 19, "boardYSize": 19, "analyzeTurns": [0, 1, 2, 3]}
        send_queries(PONDER_QUERY | full_batch)
        assert [next(responses)["isDuringSearch"] for _ in range(8)] == [True] * 8
        send_queries(queued, terminate_turn, terminate_ponder)
        client_output.close()
        responses = list(responses)
    assert terminate_turn in responses
    assert terminate_ponder in responses
    finals = [(r["id"], r["turnNumber"], "noResults" in r) for r in responses if is_final(r)]
    expected_finals = [("ponder", turn, False) for turn in range(4)]
    assert sorted(finals) == [*expected_finals, ("queued", 0, False), ("queued", 1, True)]


@pytest.mark.parametrize(("name", "limit"), [("MAX_PENDING_TURNS", 4), ("MAX_PENDING_BYTES", 300)])
def test_full_queue_refuses_queries_until_it_drains(engine, monkeypatch, name, limit):
    monkeypatch.setattr(f"go_engine.analysis.server.{name}", limit)
    query = QUERY | {"analyzeTurns": [0, 1, 2, 3]}
    with connect_pipes(engine) as (send_queries, responses, _):
        send_queries(PONDER_QUERY, query, {"id": "stop", "action": "terminate_all"})
        error = next(response for response in responses if response["id"] == "query")
        assert f" {limit} " in error["error"]
        assert next(filter(is_final, responses))["id"] == "ponder"
        send_queries(query)
        assert [next(filter(is_final, responses))["id"] for _ in range(4)] == ["query"] * 4


def test_quit_without_waiting_terminates_at_the_end_of_input(engine):
    with connect_pipes(engine, waits_for_queue=False) as (send_queries, responses, client_output):
        send_queries(PONDER_QUERY)
        assert next(responses)["isDuringSearch"]
        client_output.close()
        assert [is_final(response) for response in responses].count(True) == 1


def test_closed_output_ends_the_server(engine):
    with pytest.raises(BrokenPipeError), connect_pipes(engine) as (send_queries, _, _):
        send_queries(PONDER_QUERY)


def test_config_file_and_overrides_set_the_defaults(tmp_path):
    path = tmp_path / "analysis.cfg"
    text = "# maxTime = 1\r\nmaxVisits = 50 # few\r\nnnMaxBatchSize = 96\r\nwideRootNoise=0.5\r\n"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_bytes(text.encode(encoding))
        config = load_config([path], ["homeDataDir=/home/a, b,wideRootNoise=0.25", "threads=3"])
        assert (config.max_visits, config.wide_root_noise, config.threads) == (50, 0.25, 3)
        assert config.max_time == np.inf
    with pytest.raises(KosumiError, match=r"maxVisits .* not 'many'"):
        load_config([], ["maxVisits=many"])


def get_field_names(*models):
    return st.sampled_from(
        [field.alias for model in models for field in model.model_fields.values()]
    )


WORDS = ["B", "W", "pass", "A1", "T19", "(0,0)", "japanese", "terminate", "query", "N", "\ud800"]
SCALARS = (
    st.sampled_from([None, True, 0, 1, 2, 5, 19, -1, 2**31, 2**64, 10**400, 1e-320, *WORDS])
    | st.floats()
    | st.text(max_size=3)
)
NESTED_KEYS = get_field_names(AnalysisSettings) | st.sampled_from(["ko", "scoring", "suicide"])
JSON_VALUES = SCALARS | st.recursive(
    SCALARS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(NESTED_KEYS, values, max_size=2),
    max_leaves=4,
)
PLAYERS = st.sampled_from("BW")
VERTICES = st.sampled_from(["pass", "A1", "A2", "B1", "B2", "C1", "A3", "J9"])
MOVES = st.lists(st.tuples(PLAYERS, VERTICES), max_size=6)
MOVE_LISTS = st.lists(
    st.fixed_dictionaries({"player": PLAYERS, "moves": st.lists(VERTICES), "untilDepth": SCALARS}),
    max_size=2,
)
MUTATIONS = st.one_of(
    st.dictionaries(get_field_names(AnalysisQuery, Action), JSON_VALUES, min_size=1, max_size=2),
    st.dictionaries(st.sampled_from(["moves", "initialStones"]), MOVES, min_size=1),
    st.dictionaries(st.sampled_from(["avoidMoves", "allowMoves"]), MOVE_LISTS, min_size=1),
)


@settings(max_examples=200)
@given(MUTATIONS.map(lambda fields: QUERY | fields) | JSON_VALUES | st.binary(max_size=20))
def test_no_line_crashes_or_hangs_the_server(engine, line):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("go_engine.analysis.queries.get_max_visits", lambda board_size: 8)
        responses = run_queries(engine, line, QUERY | {"id": "last"})
    assert [is_final(response) for response in responses if response.get("id") == "last"] == [True]
    assert len(responses) > 1 or isinstance(line, bytes)
    assert not any("error" in response and is_final(response) for response in responses)
