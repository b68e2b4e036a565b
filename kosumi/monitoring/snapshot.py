"""The schema of `status.json` and `kosumi status --json`. Every field name is a public key."""

from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from go_engine.network.shape import NetworkShape


@dataclass
class ActorStatus:
    name: str
    node: str
    state: str = "starting"  # or working, waiting, unresponsive, stopped
    device: str | None = None
    pid: int | None = None
    starts: int = 0
    games: int = 0  # submitted by this self-play worker since the driver started


@dataclass
class Rates:
    """Counts per second, over the last minute."""

    games: float = 0.0
    positions: float = 0.0
    evaluations: float = 0.0
    samples: float = 0.0


@dataclass
class Resignation:
    threshold: float | None  # None until there are enough no-resign games to calibrate it
    false_rate: float | None  # the false-positive rate
    checked: int  # the number of games behind false_rate


@dataclass
class StatusSnapshot:
    time: float = 0.0  # Unix time of the snapshot
    seconds: float = 0.0  # training time, summed over all starts
    games: int = 0  # stored durably
    positions: int = 0
    board: int | None = None  # the self-play board size, while it is below model.size
    network: NetworkShape | None = None  # the learner's; None in a snapshot of release 0.18
    steps: int = 0
    samples: int = 0
    learning_rate: float | None = None  # of Muon or SGD, after every decay
    restores: int = 0  # of the learner after divergence, since this start
    promotions: int = 0
    rejections: int = 0
    elo: float = 0.0  # of the best model, with its 95% interval
    elo_low: float = 0.0
    elo_high: float = 0.0
    elo_origin: str | None = None  # names the player that fixes the Elo scale, and its rating
    rates: Rates = field(default_factory=Rates)
    losses: dict[str, dict[str, float]] = field(default_factory=dict)  # by kind, then by term
    resignation: Resignation | None = None  # None if resignation is disabled
    cpu_seconds: dict[str, float] = field(default_factory=dict)  # by role, since this start
    # By role: the fraction of the last minute that its actors worked instead of waiting.
    busy_shares: dict[str, float] = field(default_factory=dict)
    evaluations: int = 0  # by self-play, since this start
    selfplay_seconds: float = 0.0  # summed over workers, since this start
    tree_share: float = 0.0  # the fraction of selfplay_seconds spent outside the network
    results_bytes: int = 0  # disk usage of games and models
    bytes_per_hour: float = 0.0
    reason: str | None = None  # why the learner is not training; starts with "stopped" at the end
    actors: list[ActorStatus] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # from the health checks
    problems: list[str] = field(default_factory=list)  # recent failures that the run recovered from

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> "StatusSnapshot":
        return _ADAPTER.validate_python(fields)

    def to_fields(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def is_final(self) -> bool:
        return (self.reason or "").startswith("stopped")


_ADAPTER = TypeAdapter(StatusSnapshot)


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
