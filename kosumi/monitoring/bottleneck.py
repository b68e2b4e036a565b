"""Names the role that limits a run's speed, from each role's busy share."""

from collections.abc import Mapping
from typing import NamedTuple

_MIN_BOTTLENECK_SHARE = 0.6
_MIN_BALANCED_SHARE = 0.85
_HEAD_ADVICE = (
    "raise selfplay.search.visits, so that fewer and better positions reach the head node"
)
# No role waits for the evaluator or for storage, so those are never the bottleneck.
_ADVICE_BY_ROLE = {
    "self-play": (
        "add cores or GPUs, lower selfplay.search.visits, or raise learner.samples_per_position"
    ),
    "learner": (
        "raise farm.learner_threads or learner.ranks, or lower learner.samples_per_position"
    ),
    "replay": _HEAD_ADVICE,
    "driver": _HEAD_ADVICE,
}


class Bottleneck(NamedTuple):
    role: str | None  # None if no single role limits the run
    advice: str


def find_bottleneck(busy_shares: Mapping[str, float]) -> Bottleneck | None:
    """Return None until both self-play and the learner have worked."""
    main_shares = [busy_shares.get(role, 0) for role in ("self-play", "learner")]
    if not all(main_shares):
        return None
    role = max(_ADVICE_BY_ROLE, key=lambda role: busy_shares.get(role, 0))
    if min(main_shares) >= _MIN_BALANCED_SHARE:
        return Bottleneck(None, "self-play and the learner are balanced; add hardware to go faster")
    if busy_shares[role] < _MIN_BOTTLENECK_SHARE:
        return Bottleneck(None, "the roles wait for each other; raise farm.backlog_positions")
    return Bottleneck(role, _ADVICE_BY_ROLE[role])


def format_busy_shares(busy_shares: Mapping[str, float]) -> str:
    """Return the roles and their percentages, busiest first."""
    shares = sorted(busy_shares.items(), key=lambda item: -item[1])
    return ", ".join(f"{role} {share:.0%}" for role, share in shares)
