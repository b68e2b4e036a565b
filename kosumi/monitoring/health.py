"""Health checks for failures that raise no error: the run continues, but learns little."""

from collections.abc import Iterator, Sequence

from evaluator.elo import estimate_elo_difference
from evaluator.history import MatchRecord, count_rejections, fit_ratings, list_latest_rejections
from kosumi.monitoring.losses import LossTracker
from kosumi.monitoring.snapshot import Resignation
from selfplay.statistics import GameStatistics

_MAX_WIN_FRACTION = 0.9
_MAX_EARLY_PASS_FRACTION = 0.25
_MAX_MOVE_CAP_FRACTION = 0.5
_MAX_DUPLICATE_FRACTION = 0.25
_MAX_POLICY_FLATNESS = 0.95
_MAX_LOSS_RATIO = 1.25
_MIN_RESIGNATION_SAMPLES = 50
_RECENT_MATCH_COUNT = 10
_RECENT_ANCHOR_MATCH_COUNT = 4
_SIGNIFICANT_ELO_GAIN = 400
_MIN_DISK_HOURS = 48


def check_games(statistics: GameStatistics | None) -> Iterator[str]:
    if statistics is None:
        return
    for colour, score in (("Black", statistics.black_score), ("White", 1 - statistics.black_score)):
        if score >= _MAX_WIN_FRACTION:
            yield f"{colour} wins {score:.0%} of self-play games: check model.komi"
    if statistics.early_pass > _MAX_EARLY_PASS_FRACTION:
        yield (
            f"{statistics.early_pass:.0%} of games end by early passes: "
            "see model.candidates.pass_after"
        )
    if statistics.move_cap > _MAX_MOVE_CAP_FRACTION:
        yield f"{statistics.move_cap:.0%} of games end unfinished at selfplay.move_cap"
    if statistics.duplicate > _MAX_DUPLICATE_FRACTION:
        yield (
            f"{statistics.duplicate:.0%} of games are duplicates: "
            "the search has too little noise, or workers have a shared seed"
        )


def check_losses(tracker: LossTracker) -> Iterator[str]:
    if (flatness := tracker.policy_flatness) is None:
        return
    if flatness > _MAX_POLICY_FLATNESS:
        yield "policy targets are nearly uniform: raise selfplay.search.q_scale or visits"
    total = {kind: sum(terms.values()) for kind, terms in tracker.losses.items()}
    if total["fresh"] > _MAX_LOSS_RATIO * total["trained"]:
        yield "the loss on fresh games is far above that on the window: raise replay.window_start"
    if total["trained"] > _MAX_LOSS_RATIO * total["training"]:
        yield (
            "the averaged weights have a far higher loss than the live weights: "
            "their batch norm statistics or their moving average lag"
        )


def check_resignation(resignation: Resignation | None, max_false_rate: float) -> Iterator[str]:
    if resignation is None or resignation.checked < _MIN_RESIGNATION_SAMPLES:
        return
    if (false_rate := resignation.false_rate or 0) > 2 * max_false_rate:
        yield (
            f"{false_rate:.0%} of resignations are false positives: "
            "raise selfplay.resignation.played_out_share"
        )


def check_disk(free_bytes: int, bytes_per_hour: float, measured_hours: float) -> Iterator[str]:
    """`bytes_per_hour` is the mean over `measured_hours`. A run writes most in its first hour."""
    if measured_hours >= 1 and free_bytes < _MIN_DISK_HOURS * bytes_per_hour:
        yield (
            f"the disk will be full in {free_bytes / bytes_per_hour:.0f} hours: "
            "set replay.keep_games or farm.keep_models"
        )


def check_matches(matches: Sequence[MatchRecord], best_number: int) -> Iterator[str]:
    gate_matches = [match for match in matches if not match.is_anchor]
    anchor_matches = [match for match in matches if match.is_anchor]
    if any(match.score.duplicates for match in matches[-_RECENT_MATCH_COUNT:]):
        yield "matches contain duplicate games, so their intervals are too narrow"
    if (rejected_count := count_rejections(list_latest_rejections(matches))) >= _RECENT_MATCH_COUNT:
        yield f"no promotion for the last {rejected_count} candidates"
    if _is_elo_inflated(anchor_matches, gate_matches, best_number):
        yield "self-play Elo keeps rising with no gain against the anchor opponent"


def _is_elo_inflated(
    anchor_matches: list[MatchRecord], gate_matches: list[MatchRecord], best_number: int
) -> bool:
    """Return whether a large self-play gain brought no gain in the recent anchor matches."""
    recent = [match for match in anchor_matches if match.opponent == anchor_matches[-1].opponent]
    recent = recent[-_RECENT_ANCHOR_MATCH_COUNT:]
    if len(recent) < _RECENT_ANCHOR_MATCH_COUNT - 1 or recent[-1].score.losses == 0:
        return False
    first, last = recent[0], recent[-1]
    ratings = fit_ratings(gate_matches, best_number)
    selfplay_gain = ratings.get_estimate(last.player).elo - ratings.get_estimate(first.player).elo
    return (
        selfplay_gain > _SIGNIFICANT_ELO_GAIN
        and estimate_elo_difference(last.score).elo <= estimate_elo_difference(first.score).elo
    )
