"""A report that overlays several runs, against time, samples and evaluations."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evaluator.elo import EloEstimate
from evaluator.history import fit_ratings, get_promotion_seconds
from go_engine.common.errors import KosumiError
from kosumi.config.schema import Config, FlatSettings
from kosumi.monitoring.metrics_history import Metrics, read_metrics
from kosumi.monitoring.report.charts import (
    MAX_CHART_POINTS,
    Chart,
    Series,
    create_chart,
    create_count_axis,
    create_time_axis,
    subsample,
)
from kosumi.monitoring.report.template import render_template
from kosumi.run.directory import RunDirectory
from kosumi.run.tournament_log import TournamentLog, TournamentPlayer, compute_checksum

# By metrics key: the section's title, and the unit of its axis.
_AXES = {
    "seconds": ("By time", None),
    "samples": ("By training samples", "samples"),
    "evaluations": ("By self-play evaluations", "evaluations"),
}
_LOSS_TITLES = {"losses.fresh.policy": "Policy loss", "losses.fresh.value": "Value loss"}


class _RunCurves(NamedTuple):
    name: str
    metrics: list[Metrics]
    ratings: list[tuple[float, EloEstimate]]  # by seconds of training

    def get_rating_series(self, axis_key: str) -> Series:
        times = [0, *(entry["seconds"] for entry in self.metrics)]
        totals = [0, *(entry[axis_key] for entry in self.metrics)]
        points = [(float(np.interp(seconds, times, totals)), *elo) for seconds, elo in self.ratings]
        return Series(self.name, points)

    def get_metric_series(self, axis_key: str, key: str) -> Series:
        entries = subsample([entry for entry in self.metrics if key in entry], MAX_CHART_POINTS)
        return Series(self.name, [(entry[axis_key], entry[key]) for entry in entries])


def render_comparison(runs: Mapping[str, RunDirectory], tournament: TournamentLog | None) -> str:
    """Return the page for `runs`, by name. Without `tournament`, each has its own Elo scale."""
    pool = tournament.fit_ratings() if tournament else None
    ranking = pool.rank_players() if pool else {}
    players = tournament.config.players if tournament else []
    ratings = {player: ranking[player.name] for player in players}
    configs = [_load_config(name, run) for name, run in runs.items()]
    all_curves = [
        _RunCurves(
            name,
            read_metrics(run, config),
            _match_ratings(run, ratings) if tournament else _fit_own_ratings(run, config),
        )
        for (name, run), config in zip(runs.items(), configs, strict=True)
    ]
    baselines = {
        player.name: rating.elo for player, rating in ratings.items() if player.model_number is None
    }
    return render_template(
        "comparison.html",
        runs=all_curves,
        differences=_find_differences([config.to_flat_dict() for config in configs]),
        tournament=tournament and tournament.config,
        ranking=ranking,
        separated_players=pool.separated_players if pool else (),
        sections={
            title: _create_charts(all_curves, baselines, axis_key, unit)
            for axis_key, (title, unit) in _AXES.items()
        },
    )


def _load_config(name: str, run: RunDirectory) -> Config:
    try:
        return run.load_config()
    except KosumiError as error:
        raise KosumiError(f"cannot read the run {name}: {error}") from error


def _fit_own_ratings(run: RunDirectory, config: Config) -> list[tuple[float, EloEstimate]]:
    matches = run.load_matches()
    ratings = fit_ratings(matches, run.get_best_model_number(), config.anchor)
    promotions = subsample([*get_promotion_seconds(matches).items()], MAX_CHART_POINTS)
    return [(seconds, ratings.get_estimate(number)) for number, seconds in promotions]


def _match_ratings(
    run: RunDirectory, ratings: Mapping[TournamentPlayer, EloEstimate]
) -> list[tuple[float, EloEstimate]]:
    """Return those of `ratings` whose player is a model that `run` holds."""
    rated_numbers = {player.model_number for player in ratings}
    by_checksum = {player.checksum: rating for player, rating in ratings.items()}
    points = []
    for number, seconds in get_promotion_seconds(run.load_matches()).items():
        path = run.get_model_path(number)
        is_candidate = number in rated_numbers and path.exists()
        if is_candidate and (rating := by_checksum.get(compute_checksum(path))):
            points.append((seconds, rating))
    return points


def _find_differences(all_settings: Sequence[FlatSettings]) -> dict[str, list[object]]:
    """Return each run's value, for the keys on which the runs differ."""
    keys = sorted({key for settings in all_settings for key in settings})
    values = {key: [settings.get(key) for settings in all_settings] for key in keys}
    return {key: row for key, row in values.items() if row.count(row[0]) < len(row)}


def _create_charts(
    all_curves: Sequence[_RunCurves],
    baselines: Mapping[str, float],
    axis_key: str,
    unit: str | None,
) -> list[Chart]:
    """Return the charts against `axis_key`. Each Elo in `baselines` is a horizontal line."""
    end = max((entry[axis_key] for curves in all_curves for entry in curves.metrics), default=0)
    axis = create_time_axis(end) if unit is None else create_count_axis(unit, end)
    elo_chart = create_chart(
        "Elo, with its 95% interval",
        axis,
        *(curves.get_rating_series(axis_key) for curves in all_curves),
        *(Series(name, [(0, elo), (end, elo)]) for name, elo in baselines.items()),
    )
    loss_charts = (
        create_chart(
            title, axis, *(curves.get_metric_series(axis_key, key) for curves in all_curves)
        )
        for key, title in _LOSS_TITLES.items()
    )
    return list(filter(None, [elo_chart, *loss_charts]))
