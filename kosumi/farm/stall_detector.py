"""Distinguishes a call that will never return from one that is only slow."""

import math
from collections.abc import Sequence
from typing import Literal

type ProcessState = Literal["running", "idle", "stopped"]

_IDLE_SLOWDOWN_LIMIT = 10
_RUNNING_SLOWDOWN_LIMIT = 100
_MIN_LATE_SECONDS = 10
_USUAL_DURATION_DECAY = 0.9  # per call


class StallDetector:
    """Compares each call of one actor with the usual duration of the same method."""

    def __init__(self, startup_seconds: float) -> None:
        self._startup_seconds = startup_seconds
        self._usual_seconds: dict[str, float] = {}  # a decaying maximum, by method name

    def record_call(self, method_name: str, seconds: float) -> None:
        decayed = _USUAL_DURATION_DECAY * self._usual_seconds.get(method_name, 0)
        self._usual_seconds[method_name] = max(seconds, decayed)

    def is_late(self, method_name: str, seconds: float) -> bool:
        """Return whether a call that has lasted `seconds` is far slower than the earlier ones."""
        usual_seconds = self._usual_seconds.get(method_name, math.inf)
        return seconds >= max(_MIN_LATE_SECONDS, _IDLE_SLOWDOWN_LIMIT * usual_seconds)

    def diagnose_call(
        self, method_name: str, seconds: float, states: Sequence[ProcessState]
    ) -> str | None:
        """Return why a call that has lasted `seconds` counts as stalled, or None if it does not.

        `states` are the results of probing the process during the call, oldest first.
        """
        if states[-1] == "stopped":
            return f"its process is stopped, and {method_name} has not returned for {seconds:g} s"
        usual_seconds = self._usual_seconds.get(method_name)
        if list(states[-2:]) == ["idle", "idle"]:
            is_first_call_late = usual_seconds is None and seconds >= self._startup_seconds
            if is_first_call_late or self.is_late(method_name, seconds):
                return f"{method_name} is blocked: it has not returned for {seconds:g} s"
        elif usual_seconds is not None and seconds >= max(
            self._startup_seconds, _RUNNING_SLOWDOWN_LIMIT * usual_seconds
        ):
            return f"{method_name} has run for {seconds:g} s, and usually takes {usual_seconds:.0f}"
        return None
