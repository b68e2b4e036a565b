"""`PositionDataset`, checked against the samples that the replay buffer serves to the learner."""

import contextlib
import dataclasses
import math
import pickle

import numpy as np
import pytest
import torch

from go_engine.rules.board import BLACK
from replay.buffer import ReplayBuffer
from replay.positions import index_positions
from replay.settings import ReplaySettings
from replay.shards import ShardWriter, list_shards
from tests.support.boards import create_small_spec
from tests.support.games import create_small_model, generate_games

SETTINGS = ReplaySettings(outcome_weight=0.5, horizon_decay=0.8)


@pytest.fixture(scope="module")
def games():
    """Return games with varied starts, moves that are not targets, and one resignation."""
    starts = {"opening_share": 0.5, "wide_komi_share": 0.3}
    games = generate_games(create_small_model(), 9, starts=starts)
    assert any(len(game.start.moves) for game in games)
    rng = np.random.default_rng(0)
    games = [dataclasses.replace(x, is_target=rng.random(len(x.moves)) < 0.7) for x in games]
    games[3] = dataclasses.replace(games[3], is_target=np.zeros_like(games[3].is_target))
    games[5] = dataclasses.replace(games[5], ending="resignation", margin=-math.inf)
    return games


@pytest.fixture(scope="module")
def directory(games, tmp_path_factory):
    directory = tmp_path_factory.mktemp("games")
    writer = ShardWriter(directory, shard_bytes=1)
    for start in range(0, len(games), 3):
        writer.append(games[start : start + 3])
    return directory


def open_dataset(directory, plane_count=16):
    return index_positions(list_shards(directory), range(100), plane_count, SETTINGS)[5]


def collect_rows(*arrays):
    return {b"".join(value.tobytes() for value in row) for row in zip(*arrays, strict=True)}


@pytest.mark.parametrize("planes", ["extended", "history"])
def test_positions_equal_the_samples_that_the_learner_is_served(directory, planes):
    spec = create_small_spec(planes=planes, heads="dense")
    buffer = ReplayBuffer(directory, spec, SETTINGS, np.random.SeedSequence(0))
    with contextlib.closing(buffer):
        packed = buffer.sample(6000)  # enough to include every position
    samples = packed._replace(symmetries=np.zeros_like(packed.symmetries)).decode()
    arrays = open_dataset(directory, spec.network.plane_count)[:]
    names = [name if name in arrays else f"{name}_target" for name in samples._fields[:7]]
    assert collect_rows(*(arrays[name] for name in names)) == collect_rows(*samples[:7])


def test_outcome_and_game_index_follow_the_records(games, directory):
    expected = [
        (game_index, np.sign(game.margin) * (1 if colour == BLACK else -1))
        for game_index, game in enumerate(games)
        for (colour, _), is_target in zip(
            game.to_game().moves[len(game.start.moves) :], game.is_target, strict=True
        )
        if is_target
    ]
    assert [(row["game_index"], row["outcome"]) for row in open_dataset(directory)] == expected


def test_indexing_works_like_a_list(directory):
    dataset = pickle.loads(pickle.dumps(open_dataset(directory)))  # as for a loader's worker
    arrays = dataset[:]
    for index in (0, -1, np.int64(40), slice(90, 5, -7), slice(0, 0)):
        np.testing.assert_equal(dataset[index], {key: x[index] for key, x in arrays.items()})
    with pytest.raises(IndexError):
        dataset[len(dataset)]


def test_data_loader_shuffles_and_collates(directory):
    dataset = open_dataset(directory)
    order = np.random.default_rng(0).permutation(len(dataset)).tolist()
    batches = list(torch.utils.data.DataLoader(dataset, batch_size=32, sampler=order))
    for name, array in dataset[:].items():
        np.testing.assert_array_equal(torch.cat([batch[name] for batch in batches]), array[order])
