"""When to export a candidate model, and which models it must pass against to be promoted."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from evaluator.gate import GateResult
from evaluator.match import MatchScore
from evaluator.settings import GateSettings

# The export interval grows by one step for every this many steps of the run.
_STEPS_PER_INTERVAL_INCREMENT = 50
# The duration of a gate match varies, so the final candidate is exported with this margin.
_DEADLINE_MARGIN_SECONDS = 2
_DEADLINE_MARGIN_FACTOR = 1.5
_STRICT_DEADLINE_MARGIN_FACTOR = 2.5  # is added for a tightened gate, whose matches vary more


class PromotionDecision(NamedTuple):
    is_promoted: bool
    scores: dict[int, MatchScore]  # by the opponent's model number


@dataclass
class PromotionPolicy:
    """Only the evaluator's controller updates it."""

    min_export_interval: int  # in training steps
    max_export_interval: int
    max_cpu_fraction: float  # of all roles' CPU time, for the evaluator
    gate: GateSettings
    first_reference: int = 0  # the model of the last rollback, which supersedes all before it
    gate_seconds: float = 0.0  # from the last candidate's export to its decision
    last_promotion_seconds: float = -math.inf  # the training time; only this start counts

    def should_export_candidate(
        self,
        step_count: int,
        steps_since_export: int,
        elapsed_seconds: float,
        seconds_left: float,
        cpu_seconds: Mapping[str, float],
    ) -> bool:
        """Return whether to export a candidate now, given that the evaluator is idle.

        Near a deadline, the final candidate is exported as late as the gate allows, because any
        later steps do not reach the best model. `cpu_seconds` is by role.
        """
        strictness = self.gate.get_strictness(elapsed_seconds)
        margin_factor = _DEADLINE_MARGIN_FACTOR + strictness * _STRICT_DEADLINE_MARGIN_FACTOR
        reserved_seconds = _DEADLINE_MARGIN_SECONDS + margin_factor * self.gate_seconds
        if self.gate_seconds and seconds_left < reserved_seconds + self.gate_seconds:
            return self.gate_seconds < seconds_left < reserved_seconds
        if cpu_seconds.get("evaluator", 0) > self.max_cpu_fraction * sum(cpu_seconds.values()):
            return False
        min_spacing_seconds = strictness * self.gate.promotion_spacing * elapsed_seconds
        if elapsed_seconds - self.last_promotion_seconds < min_spacing_seconds:
            return False
        interval = self.min_export_interval + step_count // _STEPS_PER_INTERVAL_INCREMENT
        return steps_since_export >= min(interval, self.max_export_interval)

    def get_regression_reference(self, best_number: int) -> int | None:
        """Return the number of the model that the next regression check plays, if it is enabled."""
        if self.gate.older_every <= 1:
            return None
        return max(best_number - best_number % self.gate.older_every, self.first_reference)

    async def decide_promotion(
        self,
        best_number: int,
        play_gate: Callable[[int], Awaitable[GateResult]],
        find_model: Callable[[int], Awaitable[int]],
    ) -> PromotionDecision:
        """Play the gate against the best model and, when it is due, against the reference.

        `play_gate` plays the candidate against a model number, and its errors propagate.
        `find_model` returns the first number from its argument on whose model can be loaded.
        """
        result = await play_gate(best_number)
        scores = {best_number: result.score}
        reference = self.get_regression_reference(best_number)
        if (
            result.passed
            and reference is not None
            and not (best_number + 1) % self.gate.older_every
        ):
            opponent = await find_model(reference)
            if opponent != best_number:
                result = await play_gate(opponent)
                scores[opponent] = result.score
        return PromotionDecision(result.passed, scores)
