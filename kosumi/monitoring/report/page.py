"""Collects a run's metrics, matches and games, and renders the report template."""

from collections.abc import Sequence
from typing import Any

from evaluator.history import MatchRecord, fit_ratings, get_promotion_seconds, is_anchored
from evaluator.ratings import Ratings
from go_engine.rules.coordinates import to_gtp
from go_engine.rules.scoring import format_result
from kosumi.monitoring.bottleneck import find_bottleneck, format_busy_shares
from kosumi.monitoring.damage import find_recent_damage
from kosumi.monitoring.losses import LOSS_DESCRIPTIONS
from kosumi.monitoring.metrics_history import Metrics, RunEvent, list_events, read_metrics
from kosumi.monitoring.report.charts import (
    MAX_CHART_POINTS,
    Chart,
    Series,
    XAxis,
    create_chart,
    create_time_axis,
    subsample,
)
from kosumi.monitoring.report.template import render_template
from kosumi.monitoring.status import read_status
from kosumi.run.directory import RunDirectory
from replay.record import GameRecord
from replay.shards import read_games, read_totals

_MIN_MARKER_DISTANCE = 1 / 30  # as a fraction of the time axis, so that the labels do not overlap
_LISTED_MATCH_COUNT = 40
_SAMPLE_GAME_COUNT = 6


def render_report(run: RunDirectory) -> str:
    matches = run.load_matches()
    config = run.load_config()
    snapshot = read_status(run).snapshot
    metrics = read_metrics(run, config)
    end_seconds = run.read_elapsed_seconds()
    events = list_events(metrics, list(run.starts.read_entries()), matches)
    markers = _group_events(events, _MIN_MARKER_DISTANCE * end_seconds)
    timeline = create_time_axis(end_seconds, [group[0].seconds for group in markers])
    ratings = fit_ratings(matches, snapshot.promotions, config.anchor)
    sections = {
        "Strength": [
            _create_elo_chart(timeline, matches, ratings),
            *_create_match_charts(timeline, matches),
        ],
        **_create_metric_sections(timeline, subsample(metrics, MAX_CHART_POINTS)),
    }
    return render_template(
        "page.html",
        name=run.path.name,
        config=config,
        snapshot=snapshot,
        damage=find_recent_damage(run),
        best=ratings.get_estimate(snapshot.promotions),
        is_anchored=is_anchored(matches, config.anchor),
        bottleneck=find_bottleneck(snapshot.busy_shares),
        busy_shares=format_busy_shares(snapshot.busy_shares),
        loss_descriptions=LOSS_DESCRIPTIONS,
        markers=markers,
        sections={title: list(filter(None, charts)) for title, charts in sections.items()},
        matches=matches[-_LISTED_MATCH_COUNT:][::-1],
        games=_read_sample_games(run),
    )


def _group_events(events: Sequence[RunEvent], min_seconds: float) -> list[list[RunEvent]]:
    """Return one group for each marker, with the events up to `min_seconds` after its first."""
    groups: list[list[RunEvent]] = []
    for event in events:
        if not groups or event.seconds - groups[-1][0].seconds > min_seconds:
            groups.append([])
        groups[-1].append(event)
    return groups


def _create_elo_chart(
    timeline: XAxis, matches: list[MatchRecord], ratings: Ratings
) -> Chart | None:
    promotion_seconds = get_promotion_seconds(matches)
    points = [
        (seconds, *ratings.get_estimate(model_number))
        for model_number, seconds in subsample([*promotion_seconds.items()], MAX_CHART_POINTS)
    ]
    return create_chart("Elo, with its 95% interval", timeline, Series("models", points))


def _create_metric_sections(
    timeline: XAxis, metrics: Sequence[Metrics]
) -> dict[str, list[Chart | None]]:
    def plot_keys(title: str, keys_by_name: dict[str, str]) -> Chart | None:
        all_series = (
            Series(name, [(entry["seconds"], entry[key]) for entry in metrics if entry.get(key)])
            for name, key in keys_by_name.items()
        )
        return create_chart(title, timeline, *all_series)

    loss_charts = [
        plot_keys(
            f"{term.title()} loss", {kind: f"losses.{kind}.{term}" for kind in LOSS_DESCRIPTIONS}
        )
        for term in ("policy", "value", "ownership", "score", "l2")
    ]
    rate_charts = [
        plot_keys(f"{name.title()} per second", {name: f"rates.{name}"})
        for name in ("evaluations", "games", "samples")
    ]
    busy_keys = {role: f"busy_shares.{role}" for role in ("self-play", "learner", "replay")}
    return {
        "Losses": [*loss_charts, plot_keys("Learning rate", {"rate": "learning_rate"})],
        "Throughput": [plot_keys("Busy share", busy_keys), *rate_charts],
    }


def _create_match_charts(timeline: XAxis, matches: list[MatchRecord]) -> list[Chart | None]:
    def create_series(name: str, selected: list[MatchRecord]) -> Series:
        points = [
            (match.seconds, 100 * match.score.points / match.score.game_count)
            for match in subsample(selected, MAX_CHART_POINTS)
        ]
        return Series(name, points, is_scatter=True)

    gate_matches = [match for match in matches if not (match.is_anchor or match.is_rollback)]
    return [
        create_chart(
            "Candidate score at the gate, %",
            timeline,
            create_series("promoted", [match for match in gate_matches if not match.was_rejected]),
            create_series("rejected", [match for match in gate_matches if match.was_rejected]),
        ),
        create_chart(
            "Score against the anchor opponent, %",
            timeline,
            create_series(
                "best model",
                [match for match in matches if match.is_anchor and not match.is_rollback],
            ),
        ),
    ]


def _read_sample_games(run: RunDirectory) -> list[dict[str, Any]]:
    """Return evenly spaced games, newest first. A deleted game gives way to the next one."""
    game_count = read_totals(run.games_directory).game_count
    games = {}
    for first_index in reversed(subsample(range(game_count), _SAMPLE_GAME_COUNT)):
        if stored := next(read_games(run.games_directory, first_index), None):
            index, record = stored
            games[index] = _describe_game(index, record)
    return list(games.values())


def _describe_game(index: int, record: GameRecord) -> dict[str, Any]:
    """Return the data for board.js, with each position as one digit per point."""
    game = record.to_game(move_count=0)
    boards = ["".join(map(str, game.stones.flat))]
    for move in record.all_moves.tolist():
        game.play(move)
        boards.append("".join(map(str, game.stones.flat)))
    result = format_result(record.margin)
    return {
        "title": f"Game {index + 1:,}: model {record.model}, komi {record.komi:g}, {result}",
        "size": record.size,
        "moves": [[point, to_gtp(point, record.size)] for _, point in game.moves],
        "boards": boards,
    }
