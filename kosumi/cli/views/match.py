"""The output of `kosumi match`: the running score, and the result as text or JSON."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from evaluator.elo import estimate_elo_difference
from evaluator.match import GameResult, MatchScore
from kosumi.cli.views.progress import track_progress


def track_match(results: Iterable[GameResult], game_count: int) -> Iterator[GameResult]:
    """Yield `results`, and show the progress with the points of both players."""
    first_points = 0.0
    second_points = 0.0

    def format_score() -> str:
        return f"{first_points:g}-{second_points:g}"

    for result in track_progress(results, "Playing", game_count, get_status=format_score):
        first_points += result.points
        second_points += 1 - result.points
        yield result


def format_match_text(player_names: tuple[str, str], score: MatchScore, sgf_directory: Path) -> str:
    first_name, second_name = player_names
    estimate = estimate_elo_difference(score)
    return (
        f"{first_name} against {second_name}: "
        f"won {score.wins}, lost {score.losses}, drew {score.draws}\n"
        f"Elo {estimate.elo:+.0f} (95% interval {estimate.low:+.0f} to {estimate.high:+.0f})\n"
        f"The games are in {sgf_directory}"
    )


def format_match_json(player_names: tuple[str, str], score: MatchScore, sgf_directory: Path) -> str:
    """Return the result as a JSON object, in which an infinite Elo value is null."""
    first_name, second_name = player_names
    estimate = estimate_elo_difference(score)
    fields = {
        "a": first_name,
        "b": second_name,
        "games": score.game_count,
        "wins": score.wins,
        "losses": score.losses,
        "draws": score.draws,
        "duplicates": score.duplicates,
        "elo": _replace_infinity(estimate.elo),
        "elo_low": _replace_infinity(estimate.low),
        "elo_high": _replace_infinity(estimate.high),
        "sgf": str(sgf_directory),
    }
    return json.dumps(fields, indent=2)


def _replace_infinity(value: float) -> float | None:
    return value if math.isfinite(value) else None
