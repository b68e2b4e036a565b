"""A run's win rate against a fixed opponent, by hours of training."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from evaluator.bradley_terry import PairResult
from evaluator.elo import estimate_mean_score
from evaluator.history import get_promotion_seconds
from evaluator.match import MatchScore
from evaluator.match_runner import MatchRunner, is_model_name
from go_engine.common.errors import KosumiError
from go_engine.common.files import write_atomically
from go_engine.common.formats import Format
from go_engine.common.progress import ProgressTracker
from kosumi.model_loading import find_model, load_model
from kosumi.monitoring.report.charts import Series, create_chart, create_time_axis
from kosumi.monitoring.report.template import render_template
from kosumi.run.directory import RunDirectory
from kosumi.run.results_log import ResultsLog
from kosumi.run.tournament_log import compute_checksum

CHART_FILE = "curve.svg"
_FORMAT = Format("strength-curve", 1)
_DEFAULT_POINT_COUNT = 6
_SECONDS_PER_HOUR = 3600


class CurveConfig(NamedTuple):
    """The conditions of every match, which must stay the same for a curve to resume."""

    opponent: str
    visits: int
    game_count: int
    seed: int

    def to_header(self) -> dict[str, object]:
        opponent = self.opponent
        if is_model_name(opponent):  # a run's best model changes
            opponent = compute_checksum(find_model(Path(opponent)))
        return {
            "opponent": opponent,
            "visits": self.visits,
            "games": self.game_count,
            "seed": self.seed,
        }


class CurvePoint(NamedTuple):
    board_size: int
    seconds: float  # of training, when the model was promoted
    model_number: int
    score: MatchScore


def select_models(run: RunDirectory, hours: Sequence[float]) -> dict[int, float]:
    """Return the promotion time, by number, of the newest stored model at each of `hours`.

    Without `hours`, the times halve from the last promotion backwards.
    """
    promotions = {
        number: seconds
        for number, seconds in sorted(get_promotion_seconds(run.load_matches()).items())
        if run.get_model_path(number).exists()
    }
    last_seconds = max(promotions.values(), default=0)
    limits = [_SECONDS_PER_HOUR * hour for hour in hours]
    limits = limits or [last_seconds / 2**index for index in range(_DEFAULT_POINT_COUNT)]
    numbers = {
        max(earlier_numbers)
        for limit in limits
        if (earlier_numbers := [number for number in promotions if promotions[number] <= limit])
    }
    if not numbers:
        raise KosumiError(f"{run.path} has no stored model from that early in the run")
    return {number: promotions[number] for number in sorted(numbers)}


class StrengthCurve:
    """Plays the matches that `output_directory` does not record yet, and draws the curve."""

    def __init__(self, run: RunDirectory, config: CurveConfig, output_directory: Path) -> None:
        self._run = run
        self._config = config
        self._output_directory = output_directory
        self._log = ResultsLog(output_directory, _FORMAT, config.to_header())

    def measure_points(
        self, promotions: dict[int, float], board_sizes: Sequence[int], track: ProgressTracker
    ) -> Iterator[CurvePoint]:
        """Yield a point for each of `promotions` on each board, and redraw the chart after each."""
        points = []
        for number, seconds in promotions.items():
            for board_size in board_sizes:
                score = self._get_score(number, board_size, track)
                points.append(CurvePoint(board_size, seconds, number, score))
                chart = _render_chart(points, self._config.visits)
                write_atomically(self._output_directory / CHART_FILE, chart.encode())
                yield points[-1]

    def _get_score(self, model_number: int, board_size: int, track: ProgressTracker) -> MatchScore:
        config = self._config
        model_path = self._run.get_model_path(model_number)
        pair = f"{compute_checksum(model_path)} on {board_size}x{board_size}", "opponent"
        for result in self._log.load_results():
            if result[:2] == pair:
                return result.score
        runner = MatchRunner(
            (str(model_path), config.opponent),
            load_model,
            board_size=board_size,
            visits=config.visits,
        )
        title = f"Model {model_number} on {board_size}x{board_size}"
        with contextlib.closing(runner.play_match(config.game_count, None, config.seed)) as games:
            score = MatchScore.from_results(track(games, title, config.game_count))
        self._log.create_if_missing()
        self._log.record_result(PairResult(*pair, score))
        return score


def _render_chart(points: Sequence[CurvePoint], visits: int) -> str:
    all_series = [
        Series(
            f"{size}x{size}",
            [
                (point.seconds, *(100 * value for value in estimate_mean_score(point.score)))
                for point in points
                if point.board_size == size
            ],
        )
        for size in sorted({point.board_size for point in points})
    ]
    axis = create_time_axis(max(point.seconds for point in points))
    chart = create_chart(f"Win rate at {visits:,} visits, %", axis, *all_series)
    return render_template("chart.svg", chart=chart)
