import collections
import contextlib
import dataclasses
import functools

import numpy as np
import pydantic
import pytest
from sgfmill import sgf, sgf_moves

from go_engine.inference.factory import load_backend
from go_engine.rules.board import BLACK
from go_engine.rules.move_mask import MoveFilter
from go_engine.search.settings import SearchSettings
from replay.buffer import ReplayBuffer
from replay.history import add_history_rows
from replay.record import GameRecord
from replay.samples import build_samples, has_history_planes
from replay.settings import ReplaySettings
from replay.window import ReplayWindow
from selfplay.game_batch import GameBatch
from selfplay.restarts import RestartReservoir, plan_invasion
from selfplay.settings import ResignationSettings, SelfPlaySettings, StartSettings
from selfplay.starts import StartSampler
from selfplay.statistics import RECENT_GAME_COUNT, RecentGames, summarize_games
from tests.support.boards import ALPHAGO, create_small_spec, encode_game, get_symmetries
from tests.support.games import create_small_model, generate_games, get_small_games

KINDS = list(StartSettings().get_shares())
ALL_STARTS = StartSettings(**{f"{kind}_share": 0.15 for kind in KINDS})
FAST_SEARCH = SearchSettings(visits=4, gumbel=True, varied_moves=1000)


@functools.cache
def get_varied_games():
    return generate_games(create_small_model(), 100, search=FAST_SEARCH, starts=ALL_STARTS)


def decode_targets(record, plane_count):
    """Return one untransformed sample for each training target of `record`."""
    if has_history_planes(plane_count):
        record = add_history_rows(record)
    window = ReplayWindow(record.size, ReplaySettings(outcome_weight=1, final_score_weight=1))
    window.add(record)
    indices = np.flatnonzero(record.is_target)
    return build_samples(window.ring, indices, np.zeros_like(indices), record.size, plane_count)


def sample_plans(board_size, count, **settings):
    settings = SelfPlaySettings(starts=StartSettings(**settings))
    sampler = StartSampler(create_small_spec(board_size), settings, np.random.default_rng(0))
    return [sampler.sample_start(None) for _ in range(count)]


def test_default_starts_are_standard():
    for record in get_small_games():
        assert (record.start.kind, len(record.all_moves)) == ("standard", len(record.moves))


def test_exported_games_are_legal_and_correctly_scored_under_sgfmill():
    records = get_varied_games()
    assert {record.start.kind for record in records} == {*KINDS, "standard"}
    for record in records:
        game = sgf.Sgf_game.from_bytes(record.to_sgf("game"))
        board, moves = sgf_moves.get_setup_and_moves(game)
        stone_count = len(board.list_occupied_points())
        assert (game.get_handicap() or 0) == stone_count == len(record.start.handicap_stones)
        assert len(moves) == len(record.start.moves) + len(record.moves)
        assert len(record.rows) == len(record.moves) + 1
        colours = "".join(colour for colour, _ in moves)
        assert (("wb" if stone_count else "bw") * len(moves)).startswith(colours)
        seen_positions = {str(board.board)}
        for colour, point in moves:
            if point is not None:
                board.play(*point, colour)
                assert board.get(*point) == colour, "suicide"
                assert str(board.board) not in seen_positions, "superko"
                seen_positions.add(str(board.board))
        assert board.area_score() - game.get_komi() == record.margin


@pytest.mark.parametrize("plane_count", [16, 17, 24])
def test_samples_match_the_replayed_game(plane_count):
    for record in get_varied_games()[::2]:
        samples = decode_targets(record, plane_count)
        game = record.to_game(len(record.start.moves))
        for index, move in enumerate(record.moves.tolist()):
            sign = 1 if game.to_move == BLACK else -1
            assert (samples.planes[index] == encode_game(game, plane_count, 0, MoveFilter())).all()
            assert samples.value[index] == pytest.approx(sign * np.sign(record.margin), abs=1e-6)
            assert samples.score[index] == pytest.approx(samples.ownership[index].sum(), abs=1e-4)
            game.play(move)


@pytest.mark.parametrize("network", [{}, ALPHAGO], ids=["tactical", "history"])
def test_sampled_planes_were_network_inputs_in_self_play(network, tmp_path):
    model = create_small_model(5, **network)
    runner = load_backend(model, "cpu").create_runners(1, 16)[0]
    inputs = set()

    def record_inputs(planes):
        inputs.update(position.tobytes() for position in planes)
        return runner(planes)

    settings = SelfPlaySettings(search=FAST_SEARCH, starts=ALL_STARTS)
    batch = GameBatch(record_inputs, model.spec, settings, 16, np.random.SeedSequence(0))
    games = []
    while len(games) < 50:
        games += batch.play(0.02, 0, None).games
    buffer = ReplayBuffer(tmp_path, model.spec, ReplaySettings(), np.random.SeedSequence(0))
    with contextlib.closing(buffer):
        totals = buffer.add_games(games[:50])
        samples = buffer.sample(2000).decode()
    assert totals.position_count == sum(len(GameRecord.from_bytes(g).moves) for g in games[:50])
    for planes in samples.planes:
        assert any(symmetry.tobytes() in inputs for symmetry in get_symmetries(planes))


def test_restarts_continue_an_earlier_game():
    records = get_varied_games()
    for index, record in enumerate(records):
        if record.start.kind == "restart":
            assert any(
                source.all_moves.tobytes().startswith(record.start.moves.tobytes())
                and np.array_equal(source.start.handicap_stones, record.start.handicap_stones)
                for source in records[:index]
            )


@pytest.mark.parametrize(("field", "jump"), [("utilities", 1), ("scores", 10)])
def test_reservoir_prefers_positions_before_a_large_error(field, jump):
    record = get_small_games()[0]
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.05, len(record.moves)).astype(np.float32)
    accurate = dataclasses.replace(record, komi=1.0, utilities=noise, scores=noise)
    estimates = noise + np.float32(jump) * (np.arange(len(noise)) >= 10)
    inaccurate = dataclasses.replace(accurate, komi=2.0, **{field: estimates})
    reservoir = RestartReservoir(rng)
    move_counts = collections.Counter()
    for _ in range(100):
        for game in (accurate, inaccurate, accurate):
            reservoir.add_game(game)
        plan = reservoir.pop_plan()
        move_counts[plan.komi, len(plan.moves)] += 1
        assert reservoir.pop_plan() is None
    assert sum(move_counts[2.0, move_count] for move_count in (7, 8, 9)) > 80


def test_invasions_target_empty_points_that_the_opponent_finally_owns():
    rng = np.random.default_rng(0)
    plans = [(record, plan_invasion(record, rng)) for record in get_varied_games()]
    plans = [(record, plan) for record, plan in plans if plan is not None]
    assert len(plans) > 20
    for record, plan in plans:
        game = record.to_game(len(plan.moves))
        assert plan.random_colour == game.to_move
        assert all(game.is_legal(point) for point in plan.random_points)
        assert set(record.to_game().owners().flat[plan.random_points]) == {3 - game.to_move}


@pytest.mark.parametrize(("board_size", "max_count"), [(5, 2), (7, 3), (9, 5), (13, 9), (19, 9)])
def test_handicap_is_limited_by_the_board_size(board_size, max_count):
    plans = [plan for _, plan in sample_plans(board_size, 200, handicap_share=1)]
    assert {len(set(plan.handicap_stones)) for plan in plans} == set(range(2, max_count + 1))


def test_kinds_follow_their_shares():
    starts = sample_plans(9, 4000, handicap_share=0.1, opening_share=0.3, compensated_share=0.75)
    counts = collections.Counter((kind, plan.max_fair_komi > 0) for kind, plan in starts)
    expected_counts = {
        ("standard", False): 2400,
        ("opening", True): 900,
        ("opening", False): 300,
        ("handicap", True): 300,
        ("handicap", False): 100,
    }
    assert counts == pytest.approx(expected_counts, rel=0.2)


def test_wide_komi_has_a_long_tail_and_integer_values():
    komis = np.array([plan.komi for _, plan in sample_plans(9, 2000, wide_komi_share=1)])
    assert abs(komis - 7.5).mean() == pytest.approx(9, rel=0.1)
    assert set(komis % 1) == {0, 0.5}
    assert 45 < abs(komis).max() <= 63.5


def test_shares_above_one_in_total_are_rejected():
    with pytest.raises(pydantic.ValidationError, match=r"handicap_share \+ restart_share .* 1\.2"):
        StartSettings(handicap_share=0.6, restart_share=0.6)


@pytest.mark.parametrize("is_compensated", [True, False])
def test_compensation_makes_handicap_games_even(small_model, is_compensated):
    starts = StartSettings(handicap_share=1, max_handicap=2, compensated_share=is_compensated)
    records = generate_games(small_model.with_size(9), 8, starts=starts, move_cap=0.5)
    initial_lead = np.mean([record.scores[0] - record.komi for record in records])
    assert abs(initial_lead) < 4 if is_compensated else initial_lead > 8


def test_only_standard_games_resign_or_calibrate_resignation():
    model = create_small_model()
    resignation = ResignationSettings(enabled=True, played_out_share=0.5)
    settings = SelfPlaySettings(search=FAST_SEARCH, starts=ALL_STARTS, resignation=resignation)
    batch = GameBatch(load_backend(model), model.spec, settings, 8, np.random.SeedSequence(0))
    records = []
    sample_count = 0
    while len(records) < 100:
        output = batch.play(0.02, 0, resign_threshold=1.0)
        records += map(GameRecord.from_bytes, output.games)
        sample_count += len(output.no_resign_samples)
    assert {record.start.kind for record in records if not record.is_scored} == {"standard"}
    assert sample_count == sum(
        record.is_scored and record.start.kind == "standard" for record in records
    )


def test_game_statistics_ignore_varied_starts():
    standard = dataclasses.replace(get_small_games()[0], margin=-1.0)
    restart = dataclasses.replace(
        standard, margin=1.0, start=standard.start._replace(kind="restart")
    )
    recent_games = RecentGames()
    for _ in range(RECENT_GAME_COUNT):
        recent_games.record_games(summarize_games([standard.to_bytes(), restart.to_bytes()]))
    assert recent_games.compute_statistics().black_score == 0
