"""Reads a collection of game records, and notes the cause for each one that is unusable."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from go_engine.common.errors import KosumiError
from go_engine.common.progress import ProgressTracker
from go_engine.rules.record_files import read_sgf_text
from go_engine.rules.sgf_tokens import split_collection
from kosumi.offline.record_archives import InputFile, iterate_input_files
from replay.imported_game import ImportedGame, UnusableGameError

MAX_SKIPPED_RECORDS = 2_000_000

_RECORD_SUFFIXES = (".sgf", ".ngf", ".gib")


class SkippedRecord(NamedTuple):
    name: str  # of the file, followed by the game's number if that is not 1
    cause: str  # one of a few categories
    detail: str


class RecordCollection:
    """The distinct usable games in some files, directories and archives."""

    def __init__(
        self, paths: Sequence[Path], max_position_count: int, track_progress: ProgressTracker
    ) -> None:
        """Read the games in `paths`, until they have at least `max_position_count` positions.

        Raises:
            KosumiError: if a path is missing, an archive is corrupt, or a limit is exceeded.
        """
        # This first pass also rejects a bad archive before any record is parsed.
        self.file_count = sum(1 for _ in iterate_input_files(paths))
        self.games: dict[ImportedGame, str] = {}  # with their names
        self.skipped: list[SkippedRecord] = []
        self._remaining_position_count = max_position_count
        with tempfile.TemporaryDirectory() as directory:
            for file in track_progress(iterate_input_files(paths), "Reading", self.file_count):
                for name, text in self._read_records(file, Path(directory)):
                    self._add_game(name, text)

    def list_board_sizes(self) -> list[int]:
        """Return the board sizes of the games, the most common first."""
        return [size for size, _ in Counter(game.size for game in self.games).most_common()]

    def keep_board_size(self, size: int) -> None:
        """Skip the games of every other board size."""
        for game in [game for game in self.games if game.size != size]:
            cause = f"the board is {game.size}x{game.size}, not {size}x{size}"
            self._skip_record(self.games.pop(game), cause)

    def _skip_record(self, name: str, cause: str, detail: str = "") -> None:
        if len(self.skipped) >= MAX_SKIPPED_RECORDS:
            raise KosumiError(
                f"over {MAX_SKIPPED_RECORDS:,} records are skipped, such as {name!r} ({cause}): "
                "pass fewer files"
            )
        self.skipped.append(SkippedRecord(name, cause, detail))

    def _read_records(self, file: InputFile, directory: Path) -> Iterator[tuple[str, str]]:
        """Yield the name and the SGF text of each game in `file`."""
        suffix = PurePath(file.name).suffix.lower()
        if suffix not in _RECORD_SUFFIXES:
            self._skip_record(file.name, "not a .sgf, .ngf or .gib file")
            return
        path = directory / f"record{suffix}"  # pysgf detects encodings only in a file on disk
        try:
            path.write_bytes(file.read_bytes())
            text = read_sgf_text(path)
        except KosumiError as error:
            self._skip_record(file.name, "unreadable", str(error))
            return
        for number, game_text in enumerate(split_collection(text), 1):
            yield file.name if number == 1 else f"{file.name}#{number}", game_text

    def _add_game(self, name: str, text: str) -> None:
        if self._remaining_position_count <= 0:
            self._skip_record(name, "beyond --max-positions")
            return
        try:
            game = ImportedGame.from_sgf(text)
        except UnusableGameError as error:
            self._skip_record(name, str(error))
        except KosumiError as error:
            self._skip_record(name, "invalid", str(error))
        else:
            if game in self.games:  # a copy could be both trained on and held out
                self._skip_record(name, "duplicate", f"of {self.games[game]!r}")
            else:
                self.games[game] = name
                self._remaining_position_count -= len(game.moves)
