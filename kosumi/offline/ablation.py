"""Ablations, which train variants of a network on identical samples and rate them in matches."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evaluator.bradley_terry import PairResult
from evaluator.elo import EloEstimate
from evaluator.match import MatchScore
from evaluator.match_runner import MatchRunner
from evaluator.ratings import Ratings
from go_engine.common.errors import KosumiError
from go_engine.common.progress import ProgressTracker
from go_engine.model_io.conversion import create_random_model
from go_engine.model_io.model_file import SUFFIX
from go_engine.network.cost import NetworkCost, compute_network_cost
from kosumi.config.schema import FlatSettings
from kosumi.model_loading import load_model
from kosumi.offline.ablation_log import AblationConfig, AblationLog
from kosumi.offline.settings import create_offline_config
from kosumi.run.directory import RunDirectory
from learner.training_loop import TrainingResult, train_model
from replay.dataset import GameDataset, read_newest_games
from replay.samples import Samples

BASELINE = "baseline"
VARIANTS: dict[str, FlatSettings] = {
    BASELINE: {},
    "separate": {"model.network.separate_value": True},
    "plain": {"model.network.block": "plain"},
    "inception": {"model.network.block": "inception"},
    "transformer": {"model.network.block": "transformer"},
    **{f"{count}-blocks": {"model.network.blocks": count} for count in (10, 20, 40)},
}
"""The overrides of each variant, which differs from the baseline in one setting."""

_BASELINE_OVERRIDES: FlatSettings = {
    "model.network.blocks": 5,
    "model.network.channels": 16,
    "model.network.block": "residual",
    "model.network.separate_value": False,
    "model.network.equivariant": False,  # not every variant supports it
}


class VariantResult(NamedTuple):
    name: str
    cost: NetworkCost
    held_out_losses: dict[str, float]
    rating: EloEstimate  # relative to the baseline


class Ablation:
    """Compares `variants` with the baseline, and skips work that `output_directory` records."""

    def __init__(
        self,
        run: RunDirectory,
        output_directory: Path,
        config: AblationConfig,
        variants: Sequence[str],
        track_progress: ProgressTracker,
    ) -> None:
        for name in variants:
            if name not in VARIANTS:
                raise KosumiError(f"unknown variant {name!r}: choose from {', '.join(VARIANTS)}")
        self._run = run
        self._output_directory = output_directory
        self._config = config
        self._track_progress = track_progress
        spec = load_model(run.path).spec
        self._variant_configs = {
            name: create_offline_config(
                spec, config.step_count, _BASELINE_OVERRIDES | config.overrides | VARIANTS[name]
            )
            for name in [BASELINE, *variants]
        }
        self._log = AblationLog(output_directory, config, run)

    def compare_variants(self, job_count: int | None = None) -> list[VariantResult]:
        """Train every variant, then play a round robin on `job_count` threads."""
        losses = self._train_variants()
        ratings = Ratings(self._play_round_robin(job_count), BASELINE)
        return [
            VariantResult(
                name, compute_network_cost(config.model), losses[name], ratings.get_estimate(name)
            )
            for name, config in self._variant_configs.items()
        ]

    def _train_variants(self) -> dict[str, dict[str, float]]:
        """Return the held-out losses of each variant."""
        dataset = GameDataset(
            read_newest_games(self._run.games_directory, self._config.training_game_count),
            self._variant_configs[BASELINE].model.size,
            self._run.load_config().replay,
        )
        self._log.create_if_missing()
        losses = self._log.load_losses()
        for name in self._variant_configs:
            if name not in losses:
                model, losses[name] = self._train_variant(name, dataset)
                model.save(self._get_model_path(name))
                self._log.record_losses(name, losses[name])
        return losses

    def _train_variant(self, name: str, dataset: GameDataset) -> TrainingResult:
        variant_config = self._variant_configs[name]
        plane_count = variant_config.model.network.plane_count

        def sample_batch(sample_count: int, rng: np.random.Generator, held_out: bool) -> Samples:
            return dataset.sample_indices(sample_count, rng, held_out).to_samples(plane_count)

        return train_model(
            create_random_model(variant_config.model, self._config.seed),
            variant_config.learner,
            sample_batch,
            step_count=self._config.step_count,
            seed=self._config.seed,
            track_progress=self._track_progress,
            title=f"Training {name}",
        )

    def _play_round_robin(self, job_count: int | None) -> list[PairResult[str]]:
        # A fixed order lets stored pairs match, whatever the order of the requested variants.
        names = [name for name in VARIANTS if name in self._variant_configs]
        pairs = list(itertools.combinations(names, 2))
        scores = {(first, second): score for first, second, score in self._log.load_results()}
        for index, pair in enumerate(self._track_progress(pairs, "Playing matches", len(pairs))):
            if pair not in scores:
                scores[pair] = self._play_match(pair, job_count, self._config.seed + index)
                self._log.record_result(PairResult(*pair, scores[pair]))
        return [PairResult(*pair, scores[pair]) for pair in pairs]

    def _play_match(self, pair: tuple[str, str], job_count: int | None, seed: int) -> MatchScore:
        first, second = (str(self._get_model_path(name).absolute()) for name in pair)
        runner = MatchRunner((first, second), load_model, visits=self._config.visits)
        return MatchScore.from_results(
            runner.play_match(self._config.games_per_pair, job_count, seed)
        )

    def _get_model_path(self, name: str) -> Path:
        return self._output_directory / f"{name}{SUFFIX}"
