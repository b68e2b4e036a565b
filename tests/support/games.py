"""Small models, and the self-play games and training samples that they generate.

The cached results are shared between tests, which must not modify them.
"""

import functools

import numpy as np
import torch

from go_engine.model_io.conversion import create_random_model, create_random_network, to_model
from go_engine.network.calibration import generate_random_planes
from go_engine.network.features import TACTICAL_PLANE_COUNT
from go_engine.rules.symmetry import SYMMETRY_COUNT
from replay.record import GameRecord
from replay.samples import gather_samples
from replay.settings import ReplaySettings
from replay.window import ReplayWindow
from selfplay.settings import SelfPlaySettings
from selfplay.worker import SelfPlayWorker
from tests.support.boards import create_small_spec


@functools.cache
def create_small_model(size=5, **network):
    return create_random_model(create_small_spec(size, **network), seed=0)


@functools.cache
def create_model_with_batch_statistics(size=5, **network):
    """Return an untrained model whose batch-norm statistics differ from their initial values."""
    spec = create_small_spec(size, **network)
    module = create_random_network(spec, seed=0)
    planes = generate_random_planes(spec, 32, 0)
    for _ in range(20):
        module(torch.tensor(planes).float())
    return to_model(module, spec, planes)


def generate_games(model, count, seed=0, model_number=0, **overrides):
    """Return the first `count` self-play games. `overrides` are fields of SelfPlaySettings."""
    settings = SelfPlaySettings(**{"cpu_games": 8, "gpu_games": 8} | overrides)
    worker = SelfPlayWorker(model, model_number, settings, np.random.SeedSequence(seed))
    games = []
    while len(games) < count:
        games += worker.play(0.02).games
    return [GameRecord.from_bytes(game) for game in games[:count]]


@functools.cache
def get_small_games(count=80):
    return generate_games(create_small_model(), count)


@functools.cache
def create_samples(count, seed=0):
    return create_packed_samples(count, seed).decode()


def create_packed_samples(count, seed=0):
    """Return `count` training samples from the games of `get_small_games`."""
    window = ReplayWindow(5, ReplaySettings(window_limit=5000))
    for record in get_small_games():
        window.add(record)
    rng = np.random.default_rng(seed)
    indices = window.sample_indices(count, window.total_row_count, rng)
    symmetries = rng.integers(SYMMETRY_COUNT, size=count)
    return gather_samples(window.ring, indices, symmetries, window.board_size, TACTICAL_PLANE_COUNT)


def flatten_weights(trainer):
    return torch.cat([weight.detach().cpu().flatten() for weight in trainer.network.parameters()])
