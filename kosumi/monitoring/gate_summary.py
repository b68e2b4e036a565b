"""The part of a status snapshot that follows from the run's matches."""

from collections.abc import Sequence
from typing import NamedTuple

from evaluator.elo import EloEstimate
from evaluator.history import MatchRecord, count_rejections, fit_ratings, is_anchored
from kosumi.config.schema import Config
from kosumi.monitoring.snapshot import StatusSnapshot


class GateSummary(NamedTuple):
    rating: EloEstimate  # of the best model
    rejection_count: int
    elo_origin: str

    def update_snapshot(self, snapshot: StatusSnapshot) -> None:
        snapshot.elo, snapshot.elo_low, snapshot.elo_high = self.rating
        snapshot.rejections = self.rejection_count
        snapshot.elo_origin = self.elo_origin


def summarize_gate(matches: Sequence[MatchRecord], best_number: int, config: Config) -> GateSummary:
    rating = fit_ratings(matches, best_number, config.anchor).get_estimate(best_number)
    return GateSummary(rating, count_rejections(matches), _describe_elo_origin(matches, config))


def _describe_elo_origin(matches: Sequence[MatchRecord], config: Config) -> str:
    if is_anchored(matches, config.anchor):
        return f"{config.anchor.opponent} is {config.anchor.elo:,.0f}"
    if config.learner.schedule.start_step:
        return "the trained model that the run started from is 0"
    return "the untrained network is 0"
