"""A run's match records, and the ratings fitted to them."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from evaluator.bradley_terry import PairResult
from evaluator.match import MatchScore
from evaluator.ratings import Ratings
from evaluator.settings import AnchorSettings

_IDENTICAL_MODELS_SCORE = MatchScore(draws=10**6)


class MatchRecord(NamedTuple):
    """One match. A promoted model is identified by its number, and any other player by a name.

    A record without games is a rollback, in which `player` is a copy of `opponent`.
    """

    seconds: float  # of training
    step_count: int
    player: int | str  # a name if the candidate was rejected
    opponent: int | str  # a name if it is an external engine
    score: MatchScore

    @classmethod
    def from_entry(cls, entry: dict[str, Any]) -> Self:
        counts = entry["score"]
        score = MatchScore(counts["wins"], counts["losses"], counts["draws"], counts["duplicates"])
        return cls(entry["seconds"], entry["steps"], entry["player"], entry["rival"], score)

    def to_entry(self) -> dict[str, Any]:
        wins, losses, draws, duplicates = self.score
        return {
            "seconds": self.seconds,
            "steps": self.step_count,
            "player": self.player,
            "rival": self.opponent,
            "score": {"wins": wins, "losses": losses, "draws": draws, "duplicates": duplicates},
        }

    @property
    def is_anchor(self) -> bool:
        return isinstance(self.opponent, str)

    @property
    def was_rejected(self) -> bool:
        return isinstance(self.player, str)

    @property
    def is_rollback(self) -> bool:
        return not self.score.game_count


def count_rejections(matches: Sequence[MatchRecord]) -> int:
    """Return the number of rejected candidates. One candidate may have played two matches."""
    return len({match.player for match in matches if match.was_rejected})


def list_latest_rejections(matches: Sequence[MatchRecord]) -> list[MatchRecord]:
    """Return the gate's matches since the last promotion, newest first."""
    gate_matches = (match for match in reversed(matches) if not match.is_anchor)
    return list(itertools.takewhile(lambda match: match.was_rejected, gate_matches))


def get_last_rollback_number(matches: Sequence[MatchRecord]) -> int:
    """Return the number of the model that the last rollback created, or 0 if there is none."""
    numbers = (match.player for match in reversed(matches) if match.is_rollback)
    return next((number for number in numbers if isinstance(number, int)), 0)


def get_promotion_seconds(matches: Sequence[MatchRecord]) -> dict[int, float]:
    """Return the training time at which each model became the best, by its number."""
    return {0: 0.0} | {
        match.player: match.seconds
        for match in matches
        if isinstance(match.player, int) and not match.is_anchor
    }


def is_anchored(matches: Sequence[MatchRecord], anchor: AnchorSettings) -> bool:
    return any(match.opponent == anchor.opponent for match in matches)


def fit_ratings(
    matches: Sequence[MatchRecord], best_number: int, anchor: AnchorSettings | None = None
) -> Ratings:
    """Fit ratings relative to the anchor opponent if it has played, and otherwise to model 0."""
    results = [
        PairResult(
            match.player,
            match.opponent,
            _IDENTICAL_MODELS_SCORE if match.is_rollback else match.score,
        )
        for match in matches
    ]
    results += _link_unrated_models(results, best_number)
    if anchor and is_anchored(matches, anchor):
        return Ratings(results, anchor.opponent, anchor.elo)
    return Ratings(results, 0)


def _link_unrated_models(
    results: Sequence[PairResult[int | str]], best_number: int
) -> list[PairResult[int | str]]:
    """Pair each model that has played no older model with its predecessor, in an empty match.

    A crash after a promotion, or a corrupt record, would leave the match graph disconnected.
    """
    last_number = best_number
    rated_numbers = set()
    for first, second, _ in results:
        numbers = [player for player in (first, second) if isinstance(player, int)]
        last_number = max([last_number, *numbers])
        if len(set(numbers)) == 2:
            rated_numbers.add(max(numbers))
    unrated_numbers = sorted(set(range(1, last_number + 1)) - rated_numbers)
    return [PairResult(number, number - 1, MatchScore()) for number in unrated_numbers]
