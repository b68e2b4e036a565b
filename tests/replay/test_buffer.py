import contextlib
import dataclasses
import errno
import os

import numpy as np
import pytest

from go_engine.network.features import KOMI
from replay.buffer import ReplayBuffer
from replay.settings import ReplaySettings
from replay.shards import GameTotals, ShardWriter, list_shards, read_games, read_totals
from tests.support.boards import create_small_spec
from tests.support.games import create_small_model, generate_games, get_small_games

LARGE_WINDOW = {"window_start": 15_000, "window_limit": 15_000}


def read_serials(directory):
    return [record.serial for _, record in read_games(directory)]


def write_small_shards(directory, game_count=40):
    writer = ShardWriter(directory, shard_bytes=5000)
    for record in get_small_games()[:game_count]:
        writer.append([record])
    return writer


def open_buffer(directory, **overrides):
    settings = ReplaySettings(**{"window_start": 1500, "window_limit": 2000} | overrides)
    return contextlib.closing(
        ReplayBuffer(directory, create_small_spec(), settings, np.random.SeedSequence(0))
    )


def serialize_games(records):
    return [record.to_bytes() for record in records]


def get_served_board_size(buffer, requested_size):
    return buffer.sample(4, requested_size).decode().planes.shape[2]


def test_shards_round_trip_games_in_order(tmp_path):
    totals = write_small_shards(tmp_path).totals
    records = get_small_games()[:40]
    assert len(list_shards(tmp_path)) > 3
    assert serialize_games(record for _, record in read_games(tmp_path)) == serialize_games(records)
    assert [index for index, _ in read_games(tmp_path, 17)] == list(range(17, 40))
    assert ShardWriter(tmp_path).totals == totals == GameTotals().with_records(records)
    assert read_totals(tmp_path) == totals


@pytest.mark.parametrize(
    "corrupt",
    [lambda content: content[:-7], lambda content: content[:-300] + bytes(4096)],
    ids=["truncated", "zero_filled"],
)
def test_partial_last_frame_is_reported_and_removed(tmp_path, corrupt):
    ShardWriter(tmp_path).append(get_small_games()[:5])
    path = list_shards(tmp_path)[-1].path
    path.write_bytes(corrupt(path.read_bytes()))
    writer = ShardWriter(tmp_path)
    assert "incomplete" in writer.problems[0]
    writer.append(get_small_games()[5:6])
    assert read_serials(tmp_path) == [1, 2, 3, 4, 6]
    assert not ShardWriter(tmp_path).problems


def test_corrupt_frame_loses_only_its_own_game(tmp_path):
    ShardWriter(tmp_path).append(get_small_games()[:5])
    path = list_shards(tmp_path)[0].path
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 20 + content[24:])
    with open_buffer(tmp_path) as buffer:
        assert "corrupt bytes" in buffer.get_problems()[0]
    assert read_serials(tmp_path) == [2, 3, 4, 5]


def test_failed_write_stores_no_games(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "full")

    games = serialize_games(get_small_games())
    with open_buffer(tmp_path) as buffer:
        buffer.add_games(games[:2])
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", raise_disk_full)
            with pytest.raises(OSError, match="full"):
                buffer.add_games(games[2:4])
        assert read_serials(tmp_path) == [1, 2]
        assert buffer.add_games(games[2:4]).game_count == 4


def test_resubmitted_games_are_deduplicated_across_restarts(tmp_path):
    games = serialize_games(get_small_games())
    with open_buffer(tmp_path) as buffer:
        buffer.add_games(games[:10])
        assert buffer.add_games(games[5:15]).game_count == 15
    with open_buffer(tmp_path) as buffer:
        assert buffer.add_games(games[5:20]).game_count == 20
    assert read_serials(tmp_path) == list(range(1, 21))


def test_restart_restores_the_same_window(tmp_path):
    with open_buffer(tmp_path) as buffer:
        buffer.add_games(serialize_games(get_small_games()))
        expected_samples = buffer.sample(200).decode()
    with open_buffer(tmp_path) as buffer:
        np.testing.assert_equal(buffer.sample(200).decode(), expected_samples)


def test_sample_fresh_uses_only_games_added_since_last_sample(tmp_path):
    *old_records, new_record = get_small_games()[:10]
    with open_buffer(tmp_path) as buffer:
        buffer.add_games(serialize_games(old_records))
        buffer.sample(1)
        assert buffer.sample_fresh(5) is None
        buffer.add_games([new_record.to_bytes()])
        leads = np.abs(buffer.sample_fresh(100).decode().ownership.sum(1))
    assert (leads == abs(new_record.margin + new_record.komi)).all()


def test_retention_keeps_requested_games_and_positions(tmp_path):
    writer = write_small_shards(tmp_path)
    writer.apply_retention(game_count=1, position_count=writer.totals.position_count)
    assert len(read_serials(tmp_path)) == 40
    writer.apply_retention(game_count=12, position_count=1)
    assert 12 <= len(read_serials(tmp_path)) < 20
    assert read_serials(tmp_path)[-1] == 40
    assert ShardWriter(tmp_path).totals == writer.totals


def test_window_games_limits_the_window(tmp_path):
    # The komi plane identifies the game that a sample comes from.
    records = [
        dataclasses.replace(record, komi=index) for index, record in enumerate(get_small_games())
    ]
    with open_buffer(tmp_path, window_games=7, window_start=10**12, window_limit=10**12) as buffer:
        buffer.add_games(serialize_games(records[:40]))
        assert set(abs(buffer.sample(500).decode().planes[:, KOMI, 0, 0]) // 2) == set(
            range(33, 40)
        )


def test_board_sizes_are_sampled_in_proportion_to_rows_across_restarts(tmp_path):
    pairs = zip(get_small_games(), generate_games(create_small_model(7), 80, seed=1), strict=True)
    records = [record for pair in pairs for record in pair]
    small_row_count = sum(len(record.rows) for record in get_small_games())
    expected_fraction = small_row_count / sum(len(record.rows) for record in records)
    with open_buffer(tmp_path, **LARGE_WINDOW) as buffer:
        buffer.add_games(serialize_games(records))
        assert buffer.get_size_fractions()[5] == pytest.approx(expected_fraction, abs=0.05)
    with open_buffer(tmp_path, **LARGE_WINDOW) as buffer:
        assert buffer.get_size_fractions()[5] == pytest.approx(expected_fraction, abs=0.05)
        assert [get_served_board_size(buffer, size) for size in (5, 7, None)] == [5, 7, 7]


def test_idle_board_size_decays_and_is_dropped(tmp_path):
    records = generate_games(create_small_model(7), 20, seed=1)
    large_records = [
        dataclasses.replace(records[serial % 20], serial=serial) for serial in range(500)
    ]
    with open_buffer(tmp_path, **LARGE_WINDOW) as buffer:
        buffer.add_games(serialize_games(get_small_games() + large_records[:2]))
        assert buffer.get_size_fractions()[7] < 0.2
        buffer.add_games(serialize_games(large_records[:150]))
        assert buffer.get_size_fractions()[7] > 0.85
        assert get_served_board_size(buffer, 5) == 5
        buffer.add_games(serialize_games(large_records))
        assert get_served_board_size(buffer, 5) == 7
