"""The conversion of SGF games to training samples."""

import math

import numpy as np
import pytest

from go_engine.rules.game import Game
from go_engine.rules.move_mask import MoveFilter
from replay.dataset import GameDataset
from replay.imported_game import ImportedGame, UnusableGameError
from replay.settings import ReplaySettings
from tests.support.boards import encode_game

# Black's wall on the third column encloses 15 points, and White's on the fourth 10.
WALLS = "".join(f";B[c{row}];W[d{row}]" for row in "abcde")


def decode_targets(text, plane_count=16):
    record = ImportedGame.from_sgf(text).to_record(MoveFilter())
    dataset = GameDataset([record] * 2, record.size, ReplaySettings(outcome_weight=1), 2)
    [batch] = dataset.batch_held_out(100, 100)
    return batch.to_samples(plane_count)


@pytest.mark.parametrize("plane_count", [17, 24])
def test_samples_have_the_position_the_move_played_and_the_result(plane_count):
    samples = decode_targets("(;SZ[5]KM[0.5]RE[W+R];B[ba];W[aa];B[ab];W[cc])", plane_count)
    game = Game(5, 0.5)
    for index, move in enumerate([1, 0, 5, 12]):
        assert (samples.planes[index] == encode_game(game, plane_count, 0, MoveFilter())).all()
        assert samples.policy[index, move] == 1
        game.play(move)
    assert samples.value.tolist() == [-1, 1, -1, 1]
    assert not samples.is_scored.any()


def test_move_that_the_filter_excludes_is_not_a_target():
    samples = decode_targets("(;SZ[5]RE[B+R];B[aa];W[];B[cc])")  # the pass is too early
    assert samples.policy.argmax(1).tolist() == [0, 12]


def test_ownership_is_known_only_if_the_final_position_gives_the_recorded_margin():
    samples = decode_targets(f"(;SZ[5]KM[0.5]RE[B+4.5]{WALLS})")
    assert samples.is_scored.all()
    np.testing.assert_array_equal(samples.ownership[0].reshape(5, 5), [[1, 1, 1, -1, -1]] * 5)
    assert samples.score[:2].tolist() == [5, -5]
    assert not decode_targets(f"(;SZ[5]KM[0.5]RE[B+24.5]{WALLS})").is_scored.any()


@pytest.mark.parametrize("start", ["HA[2]AB[cg][gc]", "HA[2]", ";B[cg];B[gc]"])
def test_handicap_is_recognized_in_every_notation(start):
    text = f"(;SZ[9]KM[0.5]RU[Chinese]RE[W+R]{start};W[ee];B[aa])"
    game = ImportedGame.from_sgf(text)
    assert (game.handicap_stones, game.moves, game.komi) == ((24, 56), (40, 0), 2.5)
    assert decode_targets(text).value.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("result", "margin"),
    [("B+3.5", 3.5), ("w+12", -12), ("W+Resign", -math.inf), ("B+", math.inf), ("Draw", 0)],
)
def test_result_is_parsed(result, margin):
    assert ImportedGame.from_sgf(f"(;RE[{result}];B[aa])").margin == margin


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (";B[aa]", "no result"),
        ("RE[Void];B[aa]", "no result"),
        ("RE[B+R];B[];W[]", "no moves"),
        ("RE[B+R]AW[cc];B[aa]", "setup stones"),
        ("RE[B+R];B[aa];AB[cc];W[dd]", "setup stones"),
        ("RE[B+R];B[aa];W[bb];W[cc]", "do not alternate"),
    ],
)
def test_unusable_game_is_rejected_with_its_cause(body, cause):
    with pytest.raises(UnusableGameError, match=cause):
        ImportedGame.from_sgf(f"(;SZ[5]{body})")
