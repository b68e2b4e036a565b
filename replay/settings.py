"""Settings for the replay buffer."""

from pydantic import Field

from go_engine.common.settings import Settings

MIN_WINDOW_POSITIONS = 1500


class ReplaySettings(Settings):
    window_start: int = Field(15_000, ge=MIN_WINDOW_POSITIONS)
    """Initial replay window size, in positions. Training samples uniformly from the window, which
    holds the newest positions."""

    window_growth: float = Field(0.25, ge=0, le=1)
    """Replay window growth: the window's size increases by this fraction of all positions played.
    AlphaGo Zero: 0."""

    window_limit: int = Field(1_000_000, ge=MIN_WINDOW_POSITIONS)
    """Replay buffer size (capacity): the maximum window size, in positions. The replay actor holds
    up to this many for each board size."""

    window_games: int | None = Field(None, ge=1)
    """Maximum number of games in the replay window, in addition to the limit on positions.
    `none` sets no limit. AlphaGo Zero: 500,000."""

    outcome_weight: float = Field(0.3, ge=0, le=1)
    """Weight of the game outcome z in the value target. The remainder is a TD(lambda) return over
    the search values of the subsequent moves, which ends in z. AlphaGo Zero: 1."""

    horizon_decay: float = Field(0.92, ge=0, le=1)
    """TD lambda of the value target: the factor by which the weight of each subsequent move's
    search value decays."""

    certain_utility: float = Field(0.85, gt=0, le=1)
    """Search utility that counts as a certain win in the value target. Utilities are divided by
    it, then clipped to the range -1 to 1."""

    final_score_weight: float = Field(0.3, ge=0, le=1)
    """Weight of the final area score in the score target. The remainder is a TD(lambda) return over
    the search scores of the subsequent moves, which ends in the final score."""

    score_horizon_decay: float = Field(0.92, ge=0, le=1)
    """TD lambda of the score target: the factor by which the weight of each subsequent move's
    search score decays."""

    keep_games: int | None = Field(None, ge=1)
    """Game retention: the number of newest games to keep on disk. Games in the replay window are
    always kept. `none` keeps every game."""

    def get_window_size(self, positions_played: int) -> int:
        """Return the window size, in positions, once the run has played `positions_played`."""
        window_size = self.window_start + int(self.window_growth * positions_played)
        return min(window_size, self.window_limit)
