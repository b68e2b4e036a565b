"""An ablation's `results.jsonl`, from which an interrupted ablation resumes."""

from pathlib import Path
from typing import NamedTuple

from go_engine.common.formats import Format
from kosumi.config.schema import FlatSettings
from kosumi.run.directory import RunDirectory
from kosumi.run.results_log import ResultsLog
from replay.shards import read_totals

_FORMAT = Format("ablation", 1)


class AblationConfig(NamedTuple):
    """The options that all variants share."""

    overrides: FlatSettings
    step_count: int
    training_game_count: int  # taken from the end of the run
    games_per_pair: int
    visits: int
    seed: int


class AblationLog(ResultsLog):
    """Also stores each variant's losses. The header describes `config` and the games of `run`."""

    def __init__(self, directory: Path, config: AblationConfig, run: RunDirectory) -> None:
        totals = read_totals(run.games_directory)
        header = {
            "plan": {
                "changes": config.overrides,
                "steps": config.step_count,
                "last": config.training_game_count,
                "games": config.games_per_pair,
                "visits": config.visits,
                "seed": config.seed,
            },
            "run_totals": [totals.game_count, totals.position_count],
        }
        super().__init__(directory, _FORMAT, header)

    def load_losses(self) -> dict[str, dict[str, float]]:
        """Return the held-out losses of each trained variant."""
        entries = self._log.read_entries()
        return {entry["trained"]: entry["losses"] for entry in entries if "trained" in entry}

    def record_losses(self, variant: str, losses: dict[str, float]) -> None:
        self._log.append({"trained": variant, "losses": losses})
