"""Distinguishes occasional actor failures from a crash loop."""

_HEALTHY_UPTIME_SECONDS = 60
_INITIAL_BACKOFF_SECONDS = 0.25
_MAX_BACKOFF_SECONDS = 16


class RestartPolicy:
    """Counts the consecutive failures of one actor, or of one group of actors."""

    def __init__(self, crash_limit: int) -> None:
        self.crash_limit = crash_limit
        self._failure_count = 0
        self.backoff_seconds = 0.0

    @property
    def should_restart(self) -> bool:
        return self._failure_count < self.crash_limit

    def record_failure(self, uptime_seconds: float) -> None:
        """Count a failure and double the backoff. A long uptime resets both first."""
        if uptime_seconds > _HEALTHY_UPTIME_SECONDS:
            self._failure_count = 0
            self.backoff_seconds = 0.0
        self._failure_count += 1
        doubled = max(_INITIAL_BACKOFF_SECONDS, 2 * self.backoff_seconds)
        self.backoff_seconds = min(doubled, _MAX_BACKOFF_SECONDS)
