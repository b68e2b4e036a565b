"""The matches of a live run."""

from evaluator.history import MatchRecord
from kosumi.run.directory import RunDirectory


class MatchHistory:
    """An append-only view of `matches.jsonl` that does not reread the file."""

    def __init__(self, run: RunDirectory) -> None:
        self._run = run
        self.matches = run.load_matches()

    def record_match(self, match: MatchRecord) -> None:
        self._run.record_match(match)
        self.matches.append(match)
