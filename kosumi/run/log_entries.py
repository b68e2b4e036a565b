"""The keys that readers require in each log's entries. An entry may have others."""

from typing import Any, TypedDict

from pydantic import NonNegativeInt, TypeAdapter


class StartEntry(TypedDict):
    time: float
    host: str
    pid: int
    origin: str | None
    changes: dict[str, tuple[Any, Any]]


class MetricsEntry(TypedDict):
    seconds: float
    steps: int
    positions: int
    promotions: int


class ScoreEntry(TypedDict):
    wins: NonNegativeInt
    losses: NonNegativeInt
    draws: NonNegativeInt
    duplicates: NonNegativeInt


class MatchEntry(TypedDict):
    seconds: float
    steps: int
    player: NonNegativeInt | str
    rival: NonNegativeInt | str
    score: ScoreEntry


validate_start_entry = TypeAdapter(StartEntry).validate_python
validate_metrics_entry = TypeAdapter(MetricsEntry).validate_python
validate_match_entry = TypeAdapter(MatchEntry).validate_python
