"""The `results.jsonl` from which an interrupted ablation, tournament or curve resumes."""

import json
from pathlib import Path
from typing import Any

from evaluator.bradley_terry import PairResult
from evaluator.match import MatchScore
from go_engine.common.errors import KosumiError
from go_engine.common.formats import Format
from kosumi.run.jsonl_log import JsonlLog

RESULTS_FILE = "results.jsonl"


class ResultsLog:
    """Stores a header that describes the job, and then each match as it ends.

    Raises:
        KosumiError: if `directory` has other files, or results with another `header`.
    """

    def __init__(self, directory: Path, entry_format: Format, header: dict[str, Any]) -> None:
        self._log = JsonlLog(directory / RESULTS_FILE, entry_format)
        self._header = header
        stored_header = next(self._log.read_entries(), None)
        if stored_header is None and any(directory.glob("[!.]*")):
            raise KosumiError(f"output directory {directory} is not empty: choose another --out")
        # The round trip converts the header to the types that JSON stores.
        if stored_header not in (None, json.loads(json.dumps(header))):
            raise KosumiError(
                f"{directory} has results for other options or inputs: choose another --out"
            )

    def create_if_missing(self) -> None:
        self._log.path.parent.mkdir(parents=True, exist_ok=True)
        if not any(self._log.read_entries()):
            self._log.append(self._header)

    def load_results(self) -> list[PairResult[str]]:
        entries = (entry for entry in self._log.read_entries() if "pair" in entry)
        return [
            PairResult(entry["pair"][0], entry["pair"][1], MatchScore(*entry["score"]))
            for entry in entries
        ]

    def record_result(self, result: PairResult[str]) -> None:
        first, second, score = result
        counts = [score.wins, score.losses, score.draws, score.duplicates]
        self._log.append({"pair": [first, second], "score": counts})
