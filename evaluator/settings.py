"""Settings for gating and for matches against a reference opponent."""

from typing import Literal

from pydantic import Field

from evaluator.match import MAX_GAMES
from go_engine.common.settings import Settings
from go_engine.search.settings import SearchSettings

_TIGHTENING_START = 0.25  # as a fraction of `tightening_minutes`


class GateSettings(Settings):
    test: Literal["not_worse", "threshold"] = "not_worse"
    """Gating test. `not_worse` promotes a candidate unless a sequential probability ratio test
    (SPRT) finds it weaker than the best model. `threshold` requires a minimum win rate. Early in a
    run nearly every candidate is stronger, so a strict test leaves self-play with stale models.
    AlphaGo Zero: `threshold`."""

    games: int = Field(48, ge=2, le=MAX_GAMES, multiple_of=2)
    """Maximum games per gating match, until `tightening_minutes` raises it. AlphaGo Zero: 400."""

    wave: int = Field(16, ge=2, le=MAX_GAMES, multiple_of=2)
    """Games per sequential-test batch, played in parallel. The test runs only on complete batches,
    because short games finish first and would bias it."""

    threshold: float = Field(0.55, gt=0, lt=1)
    """Win rate that a candidate must exceed in the `threshold` test. A draw counts as half a win.
    AlphaGo Zero: 0.55."""

    worse_elo: float = Field(100, gt=0, le=1000)
    """SPRT Elo margin: the deficit that the `not_worse` test distinguishes from equal strength."""

    error_rate: float = Field(0.15, gt=0, lt=0.5)
    """SPRT error rate (alpha and beta): the `not_worse` test stops early once its probability of
    either error is at most this."""

    tightening_minutes: float | None = Field(60, gt=0)
    """Gate tightening time, in minutes of training. From a quarter of this time until all of it,
    the `not_worse` test moves to `final_error_rate`, and allows as many games as that needs.
    `none` disables it. The `threshold` test never changes."""

    final_error_rate: float = Field(0.05, gt=0, lt=0.5)
    """SPRT error rate after `tightening_minutes`: the maximum probability of promoting a candidate
    that is `worse_elo` weaker than the best model."""

    promotion_spacing: float = Field(0.02, ge=0, le=1)
    """Minimum promotion interval after `tightening_minutes`, as a fraction of the training time.
    The number of stored models then grows logarithmically. 0 disables it."""

    older_every: int = Field(8, ge=0)
    """Regression-check interval, in promotions. At each multiple, the candidate must also pass
    against the model from that many promotions earlier, which detects a gradual decline.
    0 or 1 disables the check."""

    search: SearchSettings = SearchSettings(
        visits=9,
        gumbel=True,
        policy_temperature=1,
        reuse_tree=False,
        considered_moves=4,
        varied_moves=6,
    )
    """Tree search for both players in gating matches."""

    def get_strictness(self, elapsed_seconds: float) -> float:
        """Return the progress of the tightening, from 0 to 1."""
        if self.test == "threshold" or self.tightening_minutes is None:
            return 0
        fraction = elapsed_seconds / (60 * self.tightening_minutes)
        return min(max((fraction - _TIGHTENING_START) / (1 - _TIGHTENING_START), 0), 1)


class AnchorSettings(Settings):
    opponent: str | None = Field(None, pattern=r"^(gnugo|gtp:.+)$")
    """Reference opponent: `gnugo` or `gtp:COMMAND`, an external engine that runs on the head node.
    `none` disables these matches."""

    elo: float = 0.0
    """Elo rating of the reference opponent, which fixes the origin of the rating scale."""

    every_minutes: float = Field(60, gt=0)
    """Interval between matches against the reference opponent, in minutes."""

    games: int = Field(20, ge=2, le=MAX_GAMES, multiple_of=2)
    """Games per match against the reference opponent."""

    search: SearchSettings = SearchSettings(caution=0.4)
    """Tree search for the best model in matches against the reference opponent. Changing it in the
    middle of a run shifts the ratings."""
