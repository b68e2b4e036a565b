"""A run's `config.json`, and the backup that replaces it if it is corrupt.

Only the backup has a checksum, so that `config.json` can be edited.
"""

import json
from pathlib import Path
from typing import Any

from go_engine.common.errors import CorruptFileError
from go_engine.common.files import write_atomically
from go_engine.common.formats import Format, convert_parse_errors
from kosumi.config.schema import Config, flatten_tables
from kosumi.run.json_documents import decode_document, encode_document

_FORMAT = Format("configuration", 1)


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.backup_path = path.with_name(f"{path.name}.bak")

    def save(self, config: Config) -> None:
        fields = config.model_dump(mode="json")
        write_atomically(self.backup_path, encode_document(_FORMAT, fields))
        write_atomically(self.path, _encode_fields(fields))

    def load(self, problems: list[str]) -> Config:
        """Return the stored settings, and describe any corruption in `problems`.

        Raises:
            KosumiError: if a setting is invalid, or the file is corrupt and has no valid backup.
        """
        content = self.path.read_bytes()
        backup_fields = self._read_backup(problems)
        try:
            if backup_fields and _differ_by_one_bit(content, _encode_fields(backup_fields)):
                raise CorruptFileError(f"{self.path} differs from its backup by one bit")
            with convert_parse_errors(f"{self.path} is corrupt"):
                fields = _FORMAT.strip_header(json.loads(content), self.path)
        except CorruptFileError as error:
            if not backup_fields:
                raise
            problems.append(f"{error}; the backup is used (to change a setting, use --set)")
            fields = backup_fields
        return Config().with_overrides(dict(flatten_tables(fields)))

    def _read_backup(self, problems: list[str]) -> dict[str, Any] | None:
        try:
            return decode_document(_FORMAT, self.backup_path.read_bytes(), self.backup_path)
        except CorruptFileError as error:
            problems.append(f"{error}; resuming the run replaces it")
        except FileNotFoundError:  # before release 0.20
            pass
        return None


def _encode_fields(fields: dict[str, Any]) -> bytes:
    return json.dumps(_FORMAT.add_header(fields), indent=2).encode() + b"\n"


def _differ_by_one_bit(first: bytes, second: bytes) -> bool:
    difference = int.from_bytes(first) ^ int.from_bytes(second)
    return len(first) == len(second) and difference.bit_count() == 1
