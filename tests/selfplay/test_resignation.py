import math

import numpy as np
import pytest

from replay.record import GameRecord
from replay.settings import ReplaySettings
from replay.window import ReplayWindow
from selfplay.resignation import NoResignSample, ResignThresholdCalibrator
from selfplay.settings import ResignationSettings, SelfPlaySettings
from selfplay.worker import SelfPlayWorker


def generate_samples(count, seed=0):
    """Return samples for which a threshold of `t` has a false-positive rate of `t + 1`."""
    winner_min_values = np.random.default_rng(seed).uniform(-1, 0, count)
    return [NoResignSample(value, min_value=-1.0) for value in winner_min_values]


@pytest.mark.parametrize("max_false_rate", [0.05, 0.2])
def test_resign_threshold_bounds_false_positive_rate(max_false_rate):
    calibrator = ResignThresholdCalibrator(ResignationSettings(false_rate=max_false_rate))
    calibrator.record_samples(generate_samples(2000))
    expected_false_rate = calibrator.threshold + 1
    assert max_false_rate / 2 < expected_false_rate < max_false_rate
    assert calibrator.false_rate == pytest.approx(expected_false_rate, abs=max_false_rate / 2)
    assert calibrator.checked_count == 400


def test_no_threshold_with_few_samples_or_uninformative_values():
    calibrator = ResignThresholdCalibrator(ResignationSettings())
    calibrator.record_samples(generate_samples(15))
    assert (calibrator.threshold, calibrator.false_rate) == (None, None)
    # Both players' minimum values have the same distribution.
    winner_values, loser_values = (
        np.random.default_rng(seed).uniform(-1, 0, 500) for seed in (1, 2)
    )
    min_values = np.minimum(winner_values, loser_values)
    calibrator.record_samples(map(NoResignSample, winner_values, min_values))
    assert calibrator.threshold is None


def test_threshold_is_capped_at_highest_threshold():
    calibrator = ResignThresholdCalibrator(ResignationSettings())
    calibrator.record_samples([NoResignSample(0.9, -0.9)] * 100)
    assert calibrator.threshold == -0.5


def test_losing_player_resigns_except_in_no_resign_games(small_model):
    resignation = ResignationSettings(enabled=True, played_out_share=0.3)
    settings = SelfPlaySettings(resignation=resignation, cpu_games=4, gpu_games=4)
    worker = SelfPlayWorker(small_model, 0, settings, np.random.SeedSequence(0), main_board_size=7)
    records = []
    samples = []
    while len(records) < 30:
        output = worker.play(0.05, resign_threshold=-0.4)
        records += map(GameRecord.from_bytes, output.games)
        samples += output.no_resign_samples
    resigned = [record for record in records if record.ending == "resignation"]
    assert len(resigned) > 10
    assert 4 < len(samples) <= len(records) - len(resigned)
    assert np.median([sample.min_value for sample in samples]) < -0.4
    assert np.median([sample.winner_min_value for sample in samples]) > -0.4

    window = ReplayWindow(7, ReplaySettings())
    for record in resigned:
        black_resigned = len(record.moves) % 2 == 0
        assert record.margin == (-math.inf if black_resigned else math.inf)
        assert (b"RE[W+R]" if black_resigned else b"RE[B+R]") in record.to_sgf("")
        window.add(record)
    signs_agree = [np.sign(record.utilities[-1]) == np.sign(record.margin) for record in resigned]
    assert np.mean(signs_agree) > 0.8
    assert not window.ring.metadata["is_scored"].any()
