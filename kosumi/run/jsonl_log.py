"""Append-only JSON Lines logs."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from go_engine.common.errors import CorruptFileError
from go_engine.common.formats import Format, convert_parse_errors
from kosumi.run.json_documents import decode_document, encode_document

# The second alternative is a corrupt line break, which would otherwise cost two entries.
_ENTRY_SEPARATOR = re.compile(rb'\n|(?<=\}).(?=\{"format": )')


class JsonlLog(NamedTuple):
    path: Path
    entry_format: Format
    validate_entry: Callable[[dict[str, Any]], object] = dict  # raises if the entry is invalid

    def append(self, entry: Mapping[str, Any]) -> None:
        self.extend([entry])

    def extend(self, entries: Iterable[Mapping[str, Any]]) -> None:
        """Append `entries`, and sync them to disk."""
        lines = b"\n".join(encode_document(self.entry_format, entry) for entry in entries)
        with self.path.open("ab") as file:
            # The line break comes first, so that it ends any line that a crash truncated.
            file.write(b"\n" + lines if file.tell() else lines)
            file.flush()
            os.fsync(file.fileno())

    def read_entries(self, problems: list[str] | None = None) -> Iterator[dict[str, Any]]:
        """Yield the valid entries, oldest first. At the end, describe any others in `problems`."""
        errors = []
        content = self.path.read_bytes() if self.path.exists() else b""
        for number, line in enumerate(_ENTRY_SEPARATOR.split(content), 1):
            if line.strip():
                try:
                    yield self._parse_line(line, f"line {number} of {self.path}")
                except CorruptFileError as error:
                    errors.append(error)
        if errors and problems is not None:
            others = f", with {len(errors) - 1:,} more" if errors[1:] else ""
            problems.append(f"{errors[0]}; it is skipped{others}")

    def _parse_line(self, line: bytes, source: str) -> dict[str, Any]:
        entry = decode_document(self.entry_format, line, source)
        with convert_parse_errors(f"{source} is corrupt"):
            self.validate_entry(entry)
        return entry
