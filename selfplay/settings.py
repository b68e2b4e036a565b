"""Settings for self-play."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from go_engine.common.settings import Settings
from go_engine.inference.backend import BackendName
from go_engine.network.spec import ModelSpec
from go_engine.rules.board import MAX_MOVES, MAX_SIZE, MIN_SIZE
from go_engine.search.settings import SearchSettings
from replay.record import StartKind

MIN_HANDICAP = 2


class ResignationSettings(Settings):
    enabled: bool = False
    """Resignation in self-play. A resigned game has no ownership target, so the fast presets
    reduce the visits in decided games instead. AlphaGo Zero: true."""

    played_out_share: float = Field(0.1, gt=0, le=1)
    """Fraction of games with resignation disabled, chosen when each game starts. These games
    calibrate the threshold. AlphaGo Zero: 0.1."""

    false_rate: float = Field(0.05, gt=0, lt=1)
    """False-positive rate that the threshold must stay below: the fraction of resignations in
    games that the resigning player would not have lost. AlphaGo Zero: 0.05."""

    games: int = Field(400, ge=50, le=10_000)
    """Calibration window: the number of newest games with resignation disabled from which the
    threshold is computed."""

    highest_threshold: float = Field(-0.5, ge=-1, lt=0)
    """Maximum resign threshold. No player resigns above this utility, even while one colour wins
    every game."""


class StartSettings(Settings):
    handicap_share: float = Field(0.0, ge=0, le=1)
    """Fraction of handicap games. Without komi compensation, their komi is 0.5. AlphaGo Zero: 0."""

    max_handicap: int = Field(9, ge=MIN_HANDICAP, le=9)
    """Maximum number of handicap stones. The number is uniform from 2 to this, and to at most one
    stone per 15 points: 5 on 9x9."""

    free_handicap_share: float = Field(0.5, ge=0, le=1)
    """Fraction of handicap games with free placement, on random points away from the edge. The
    others use GTP's fixed placement, where the board has one."""

    wide_komi_share: float = Field(0.0, ge=0, le=1)
    """Fraction of games with a wide komi range: a Laplace-distributed offset to `model.komi`,
    rounded to half a point, so that half of these games have an integer komi. AlphaGo Zero: 0."""

    wide_komi_scale: float = Field(1.0, gt=0, le=20)
    """Mean absolute komi offset for `wide_komi_share`, in points per line of the board: 1 is 9
    points on 9x9. Komi is limited to the board's area, and to what the input planes encode."""

    opening_share: float = Field(0.0, ge=0, le=1)
    """Fraction of games whose opening is sampled from the raw policy, without a search.
    AlphaGo Zero: 0."""

    opening_temperature: float = Field(2.0, ge=0.1, le=100)
    """Policy temperature for `opening_share`, in addition to the search's. 100 gives nearly uniform
    moves."""

    opening_length: float = Field(0.08, gt=0, le=0.5)
    """Maximum opening length for `opening_share` and `unbalanced_share`, in moves per board point.
    The length is uniform from one move to this."""

    unbalanced_share: float = Field(0.0, ge=0, le=1)
    """Fraction of games with an unbalanced opening, in which one player moves at random and the
    other follows the raw policy. AlphaGo Zero: 0."""

    restart_share: float = Field(0.0, ge=0, le=1)
    """Fraction of games that restart (fork) from a position of a recent game, preferring those
    whose search value or score the next moves contradicted most. AlphaGo Zero: 0."""

    invasion_share: float = Field(0.0, ge=0, le=1)
    """Fraction of games that restart from the second half of a recent game with a forced invasion:
    1 to 4 random stones in the opponent's final territory. AlphaGo Zero: 0."""

    compensated_share: float = Field(0.8, ge=0, le=1)
    """Komi compensation: the fraction of handicap games, openings, restarts and invasions whose
    komi is set to a search's score estimate, so that they are even. It needs a model that predicts
    the score."""

    @model_validator(mode="after")
    def _check_total_share(self) -> Self:
        shares = self.get_shares()
        if (total_share := math.fsum(shares.values())) > 1:
            names = " + ".join(f"{kind}_share" for kind, share in shares.items() if share)
            raise ValueError(f"{names} must be at most 1, but is {total_share:g}")
        return self

    def get_shares(self) -> dict[StartKind, float]:
        """Return the fraction of games for each kind of start except the standard one."""
        return {
            "handicap": self.handicap_share,
            "wide_komi": self.wide_komi_share,
            "opening": self.opening_share,
            "unbalanced": self.unbalanced_share,
            "restart": self.restart_share,
            "invasion": self.invasion_share,
        }


class SelfPlaySettings(Settings):
    search: SearchSettings = SearchSettings(
        visits=16,
        gumbel=True,
        policy_temperature=1,
        tries_winning_pass=False,
        considered_moves=8,
        q_scale=1.5,
        varied_moves=MAX_MOVES,
    )
    """Tree search in self-play, which selects the moves and produces the policy targets."""

    resignation: ResignationSettings = ResignationSettings()
    """Resignation, with a threshold that is calibrated automatically."""

    starts: StartSettings = StartSettings()
    """Varied starts. The moves before a start are not trained on or counted as positions. The
    remaining games have a standard start; only they can resign, and only they count in the game
    statistics."""

    backend: BackendName = "auto"
    """Inference backend for self-play and the gate. `int8` is quantized and runs on the CPU; `cpu`,
    `cuda` and `mps` are torch devices. `auto` is `cuda` for a worker with a GPU, and otherwise
    `int8`. `kosumi train` rejects `cuda`, because a worker may have no GPU."""

    cpu_games: int = Field(24, ge=1, le=65536)
    """Parallel games per CPU worker, and so its inference batch size. With fewer, each game
    finishes sooner, and its moves come from newer models."""

    gpu_games: int = Field(4096, ge=1, le=65536)
    """Parallel games per GPU worker, which needs large inference batches. This applies at
    `model.size`; a smaller board gets more games, with the same total number of points."""

    lanes: int | None = Field(None, ge=1, le=32)
    """Self-play threads per worker. They divide its games, so that search overlaps with inference.
    `none` is 1 on a CPU. On a GPU it is one more than the worker's cores, up to 8, if there are
    enough games to fill their batches."""

    smaller_boards: tuple[Annotated[int, Field(ge=MIN_SIZE, le=MAX_SIZE)], ...] = Field(
        (), examples=[[9, 13]]
    )
    """Additional board sizes for self-play. Those below the current size are played, if the heads
    are pooled; their games are cheap, and prevent the model from forgetting these sizes.
    Batch-norm statistics are frozen only while sizes are mixed, because freezing them scored
    -24 ± 34 Elo (400 games)."""

    smaller_share: float = Field(0.3, gt=0, lt=1)
    """Fraction of self-play time for all of `smaller_boards` together."""

    komi_deviation: float = Field(2.5, ge=0, le=20)
    """Komi randomization: the standard deviation of a rounded normal offset to each game's komi.
    AlphaGo Zero: 0."""

    move_cap: float = Field(1.85, ge=0.5, le=4)
    """Maximum moves per game, per board point. A game that reaches the limit is scored in its
    current position. AlphaGo Zero: 2."""

    decided_utility: float = Field(0.85, gt=0, le=1)
    """Utility threshold for visit reduction: a game is decided while one player's search utility
    has exceeded this for `decided_moves` consecutive moves."""

    decided_moves: int = Field(3, ge=1)
    """Lookback for visit reduction: the number of consecutive moves beyond `decided_utility` after
    which a game is decided. It is still played to the end, to get correct ownership targets."""

    quick_share: float = Field(0.75, ge=0, le=1)
    """Fraction of reduced-visit moves (cheap searches) in a decided game. They use `quick_visits`,
    and are excluded from training. AlphaGo Zero: 0."""

    quick_visits: int = Field(2, ge=0)
    """Reduced visits (cheap search visits) per move, for `quick_share` of a decided game."""

    quick_from_model: int = Field(5, ge=0)
    """First model number that uses visit reduction. Earlier models cannot reliably detect a
    decided game."""

    def get_time_fractions(self, spec: ModelSpec) -> dict[int, float]:
        """Return the fraction of self-play time for each board size, with `spec.size` first."""
        smaller_sizes = sorted(
            size
            for size in set(self.smaller_boards)
            if size < spec.size and spec.supports_size(size)
        )
        fractions = {size: self.smaller_share / len(smaller_sizes) for size in smaller_sizes}
        return {spec.size: 1 - sum(fractions.values())} | fractions
