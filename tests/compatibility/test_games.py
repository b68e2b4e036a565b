"""The games that release 0.18 stored train together with new games."""

import contextlib
import shutil

import numpy as np
import pytest

from go_engine.network.features import TACTICAL_PLANE_COUNT
from replay.buffer import ReplayBuffer
from replay.samples import build_samples
from replay.settings import ReplaySettings
from replay.shards import read_games
from replay.window import ReplayWindow
from selfplay.settings import StartSettings
from tests.compatibility.reference import REFERENCE_RUN
from tests.support.games import create_small_model, generate_games


def read_records(directory):
    return [record for _, record in read_games(directory)]


def test_score_target_of_a_format_1_game_is_its_final_score():
    for record in read_records(REFERENCE_RUN / "games"):
        window = ReplayWindow(record.size, ReplaySettings())
        window.add(record)
        indices = np.arange(len(record.moves))
        symmetries = np.zeros_like(indices)
        samples = build_samples(window.ring, indices, symmetries, record.size, TACTICAL_PLANE_COUNT)
        assert (samples.is_scored == (record.ending != "resignation")).all()
        final_score = record.to_game().margin() + record.komi
        assert samples.score == pytest.approx(final_score * (-1) ** indices * samples.is_scored)


def test_one_shard_holds_games_of_both_formats(tmp_path):
    directory = shutil.copytree(REFERENCE_RUN / "games", tmp_path / "games")
    old_records = read_records(directory)
    model = create_small_model(old_records[0].size)
    new_records = generate_games(model, 2, starts=StartSettings(handicap_share=1))
    buffer = ReplayBuffer(directory, model.spec, ReplaySettings(), np.random.SeedSequence(0))
    with contextlib.closing(buffer):
        totals = buffer.add_games([record.to_bytes() for record in new_records])
        assert np.isfinite(buffer.sample(200).decode().score).all()
    records = old_records + new_records
    assert totals == (len(records), sum(len(record.moves) for record in records))
    np.testing.assert_equal(list(map(vars, read_records(directory))), list(map(vars, records)))
