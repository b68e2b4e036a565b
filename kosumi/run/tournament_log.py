"""A tournament's `results.jsonl`: its players and conditions, and then its matches."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple, Self

from evaluator.pairing import find_unplayed_neighbours
from evaluator.pool_ratings import PoolRatings
from go_engine.common.errors import KosumiError
from go_engine.common.formats import Format, convert_parse_errors
from kosumi.run.jsonl_log import JsonlLog
from kosumi.run.results_log import RESULTS_FILE, ResultsLog

_FORMAT = Format("tournament", 1)


class TournamentPlayer(NamedTuple):
    name: str
    checksum: str | None = None  # of a model's file, which identifies it wherever its run has moved
    model_number: int | None = None  # in its run


class TournamentConfig(NamedTuple):
    """What must stay the same for a tournament to resume. The number of games may change."""

    players: list[TournamentPlayer]
    board_size: int
    komi: float
    visits: int
    seconds_per_move: float | None  # replaces visits
    seed: int | None

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        players = [
            TournamentPlayer(entry["name"], entry["sha256"], entry["model"])
            for entry in header["players"]
        ]
        return cls(players, *(header[key] for key in ("size", "komi", "visits", "seconds", "seed")))

    def to_header(self) -> dict[str, Any]:
        return {
            "players": [
                {"name": name, "sha256": checksum, "model": model_number}
                for name, checksum, model_number in self.players
            ],
            "size": self.board_size,
            "komi": self.komi,
            "visits": self.visits,
            "seconds": self.seconds_per_move,
            "seed": self.seed,
        }

    @property
    def player_names(self) -> list[str]:
        return [player.name for player in self.players]

    def compute_digest(self) -> str:
        """Return a short name that differs between tournaments."""
        return hashlib.sha256(json.dumps(self.to_header()).encode()).hexdigest()[:8]


class TournamentLog(ResultsLog):
    def __init__(self, directory: Path, config: TournamentConfig) -> None:
        super().__init__(directory, _FORMAT, config.to_header())
        self.directory = directory
        self.config = config

    @classmethod
    def open_existing(cls, directory: Path) -> Self:
        path = directory / RESULTS_FILE
        if not path.is_file():
            raise KosumiError(f"{directory} is not a tournament directory: it has no {path.name}")
        header = next(JsonlLog(path, _FORMAT).read_entries(), {})
        with convert_parse_errors(f"{path} has no valid tournament header"):
            return cls(directory, TournamentConfig.from_header(header))

    def fit_ratings(self) -> PoolRatings:
        results = self.load_results()
        if find_unplayed_neighbours(self.config.player_names, results):
            raise KosumiError(f"the tournament in {self.directory} has too few games: resume it")
        return PoolRatings(self.config.player_names, results)


def compute_checksum(model_path: Path) -> str:
    with model_path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
