import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from go_engine.rules.board import BLACK
from go_engine.rules.game import Game
from go_engine.rules.move_mask import MoveFilter
from go_engine.search.tree import MASKED
from replay.encoding import (
    SYMBOL_PROBABILITIES,
    ZERO_PROBABILITY_SYMBOL,
    get_row_bytes,
    get_symbol,
    pack_policy,
)
from replay.samples import build_samples
from replay.settings import ReplaySettings
from replay.window import ReplayWindow
from tests.support.boards import encode_game, get_move_mask, get_symmetries
from tests.support.games import get_small_games


def create_window(records, **settings):
    window = ReplayWindow(5, ReplaySettings(window_limit=1500, **settings))
    for record in records:
        window.add(record)
    return window


def get_newest_indices(window, row_count):
    row_numbers = np.arange(window.total_row_count - row_count, window.total_row_count)
    return row_numbers % len(window.ring.rows)


def decode_last_game(window, record, symmetry=0, plane_count=16):
    """Return one sample per move of `record`, which must be the last game added to `window`."""
    indices = get_newest_indices(window, len(record.rows))[:-1]
    return build_samples(window.ring, indices, np.full(len(indices), symmetry), 5, plane_count)


def stack_spatial_arrays(samples):
    """Return the planes, with the per-point targets appended as three more planes."""
    targets = [
        array[:, :25].reshape(-1, 1, 5, 5)
        for array in (samples.policy, samples.move_mask, samples.ownership)
    ]
    return np.concatenate([samples.planes, *targets], 1, dtype=np.float32)


@pytest.mark.parametrize("plane_count", [16, 17, 18])
def test_decoded_samples_match_replayed_games_across_ring_wraparound(plane_count):
    window = create_window([], outcome_weight=1)
    for record in get_small_games():
        window.add(record)
        samples = decode_last_game(window, record, plane_count=plane_count)
        black_ownership = np.array([0, 1, -1])[record.to_game().owners().ravel()]
        game = Game(5, record.komi)
        for index, move in enumerate(record.moves.tolist()):
            sign = 1 if game.to_move == BLACK else -1
            assert (samples.planes[index] == encode_game(game, plane_count, 0, MoveFilter())).all()
            assert (samples.move_mask[index] == get_move_mask(game, MoveFilter())).all()
            assert (samples.ownership[index] == sign * black_ownership).all()
            assert samples.value[index] == pytest.approx(sign * np.sign(record.margin))
            game.play(move)
        assert samples.policy.sum(1) == pytest.approx(1, abs=1e-5)
        assert not samples.policy[~samples.move_mask].any()
    assert window.total_row_count > len(window.ring.rows)


def test_symmetry_applies_to_planes_and_targets_alike():
    record = get_small_games()[0]
    window = create_window([record])
    original = decode_last_game(window, record)
    transformed = [decode_last_game(window, record, symmetry) for symmetry in range(8)]
    expected = {array.tobytes() for array in get_symmetries(stack_spatial_arrays(original))}
    assert {stack_spatial_arrays(samples).tobytes() for samples in transformed} == expected
    for samples in transformed:
        assert (samples.policy[:, 25] == original.policy[:, 25]).all()
        assert (samples.value == original.value).all()


@pytest.mark.parametrize("margin", [3.5, 0, -1])
def test_value_targets_mix_outcome_and_lambda_return(margin):
    full_record = get_small_games()[0]
    record = dataclasses.replace(
        full_record,
        margin=margin,
        moves=full_record.moves[:3],
        rows=full_record.rows[:4],
        is_target=np.ones(3, bool),
        scores=None,
        utilities=np.array([0, -0.9, 0.4], np.float32),
    )
    # Scaled by `certain_utility` and clipped, the utilities are 0, -1 and 0.5.
    outcome = np.sign(margin)
    third_return = (0.5 + outcome) / 2
    second_return = (-1 + third_return) / 2
    lambda_returns = np.array([second_return / 2, second_return, third_return])
    expected_values = (0.25 * outcome + 0.75 * lambda_returns) * [1, -1, 1]
    window = create_window([record], outcome_weight=0.25, horizon_decay=0.5, certain_utility=0.8)
    assert decode_last_game(window, record).value == pytest.approx(expected_values)


@pytest.mark.parametrize("has_scores", [True, False])
def test_score_targets_mix_final_score_and_lambda_return(has_scores):
    record = get_small_games()[0]
    final_score = record.to_game().margin() + record.komi
    scores = record.scores.tolist() if has_scores else [final_score] * len(record.moves)
    expected_scores = []
    for index in range(len(scores)):
        weighted_scores = [0.25 * 0.75**age * score for age, score in enumerate(scores[index:])]
        lambda_return = sum(weighted_scores) + 0.75 ** len(weighted_scores) * final_score
        expected_scores.append((-1) ** index * (0.4 * final_score + 0.6 * lambda_return))
    if not has_scores:
        record = dataclasses.replace(record, scores=None)
    window = create_window([record], final_score_weight=0.4, score_horizon_decay=0.75)
    assert decode_last_game(window, record).score == pytest.approx(expected_scores, abs=1e-4)


def test_search_score_of_the_last_move_is_the_final_score_without_komi():
    records = [record for record in get_small_games() if record.ending == "passes"]
    assert [record.scores[-1] for record in records] == [
        record.to_game().margin() + record.komi for record in records
    ]


def test_sampling_is_uniform_over_newest_targets():
    window = create_window(
        dataclasses.replace(record, is_target=np.arange(len(record.moves)) % 2 == 0)
        for record in get_small_games()
    )
    counts = np.bincount(window.sample_indices(100_000, 300, np.random.default_rng(0)))
    newest_indices = get_newest_indices(window, 300)
    target_indices = newest_indices[window.ring.metadata["is_target"][newest_indices]]
    assert set(np.flatnonzero(counts)) == set(target_indices)
    assert counts[target_indices].min() > 0.8 * 100_000 / len(target_indices)
    assert (window.ring.metadata["to_move"][target_indices] == BLACK).all()


@given(st.integers(0, 2**32), st.floats(0.01, 30))
def test_policy_quantization_has_small_kl_divergence(seed, logit_deviation):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(["visited", "unvisited", "masked"], 362, p=[0.8, 0.1, 0.1])
    is_visited = kinds == "visited"
    is_masked = kinds == "masked"
    logits = rng.normal(0, logit_deviation, 362)
    policy = np.exp(logits - logits[is_visited].max()) * is_visited
    policy = (policy / policy.sum()).astype(np.float32)

    row = np.zeros(get_row_bytes(19), np.uint8)
    pack_policy(np.where(is_masked, MASKED, policy), row)
    symbols = np.array([get_symbol(row, move) for move in range(362)])
    decoded = SYMBOL_PROBABILITIES[symbols] / SYMBOL_PROBABILITIES[symbols].sum()

    support = policy > 0
    assert ((symbols >= ZERO_PROBABILITY_SYMBOL) == ~is_masked).all()
    assert not decoded[~support].any()
    assert np.sum(policy[support] * np.log(policy[support] / decoded[support])) < 0.005
