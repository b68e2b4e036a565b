"""What the driver knows about its actors, across their restarts."""

import time
from collections import Counter, defaultdict, deque

from kosumi.farm.placement import ActorPlacement
from kosumi.monitoring.snapshot import ActorStatus

_BUSY_WINDOW_SAMPLES = 60


class ActorTable:
    """The status of each placement, and the time that each role has used."""

    def __init__(self) -> None:
        self.statuses: dict[ActorPlacement, ActorStatus] = {}
        self.cpu_seconds: dict[str, float] = defaultdict(float)
        self.busy_seconds: dict[str, float] = defaultdict(float)  # summed over a role's actors
        self.busy_shares: dict[str, float] = {}  # the mean over a role's actors
        self._busy_samples: deque[tuple[float, dict[str, float]]] = deque(
            maxlen=_BUSY_WINDOW_SAMPLES
        )

    def record_start(self, placement: ActorPlacement) -> ActorStatus:
        default = ActorStatus(placement.name, placement.node.address)
        status = self.statuses.setdefault(placement, default)
        status.starts += 1
        return status

    def remove_stopped(self, planned: set[ActorPlacement]) -> None:
        """Forget the stopped actors whose placements are not in `planned`."""
        for placement in self.statuses.keys() - planned:
            if self.statuses[placement].state == "stopped":
                del self.statuses[placement]

    def update_busy_shares(self, seconds: float) -> None:
        """Take a sample at time `seconds`, and average over the last `_BUSY_WINDOW_SAMPLES`."""
        self.busy_seconds["driver"] = time.process_time()
        self._busy_samples.append((seconds, self.busy_seconds.copy()))
        first_seconds, first_totals = self._busy_samples[0]
        if seconds == first_seconds:
            return
        actor_counts = Counter(["driver", *(placement.role for placement in self.statuses)])
        for role, actor_count in actor_counts.items():
            busy_seconds = (self.busy_seconds[role] - first_totals[role]) / actor_count
            self.busy_shares[role] = min(max(busy_seconds / (seconds - first_seconds), 0), 1)
