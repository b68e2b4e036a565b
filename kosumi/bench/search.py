"""Benchmark of the search: the self-play loop with its rules and input features, but no network."""

import itertools

import numpy as np

from go_engine.common.arrays import Array
from go_engine.inference.backend import Prediction
from go_engine.network.spec import ModelSpec
from go_engine.search.settings import SearchSettings
from selfplay.game_batch import GameBatch
from selfplay.settings import SelfPlaySettings

_GAME_COUNT = 64
_PRECOMPUTED_BATCH_COUNT = 16
_POLICY_LOGIT_STD = 2.0  # gives about the entropy of a trained policy
_VALUE_STD = 0.2
_OWNERSHIP_STD = 0.2


def benchmark_search(board_size: int, seconds: float) -> dict[str, float]:
    """Return the simulations per second of Gumbel search and of PUCT search.

    Simulations that end at a terminal position need no evaluation, and are not counted.
    """
    searches = {"gumbel_16": SelfPlaySettings().search, "puct_400": SearchSettings()}
    metrics = {}
    for name, search_settings in searches.items():
        game_batch = GameBatch(
            _RandomBackend(board_size),
            ModelSpec(size=board_size),
            SelfPlaySettings(search=search_settings),
            _GAME_COUNT,
            np.random.SeedSequence(0),
        )
        output = game_batch.play(seconds, 0, None)
        metrics[f"{name}_simulations_per_second"] = output.evaluation_count / output.seconds
    return metrics


class _RandomBackend:
    """An `InferenceFn` that cycles through precomputed random predictions."""

    def __init__(self, board_size: int) -> None:
        rng = np.random.default_rng(0)
        area = board_size * board_size

        def sample_normal(std: float, *shape: int) -> Array:
            return std * rng.standard_normal((_GAME_COUNT, *shape), np.float32)

        batches = [
            (
                sample_normal(_POLICY_LOGIT_STD, area + 1),
                sample_normal(_VALUE_STD),
                sample_normal(_OWNERSHIP_STD, area),
            )
            for _ in range(_PRECOMPUTED_BATCH_COUNT)
        ]
        self._batches = itertools.cycle(batches)

    def __call__(self, planes: Array) -> Prediction:
        batch_size = len(planes)
        return Prediction.from_outputs(*(output[:batch_size] for output in next(self._batches)))
