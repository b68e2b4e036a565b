"""Versioned format headers and zip archives."""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from go_engine.common.errors import CorruptFileError, KosumiError

_HEADER_MEMBER = "header.json"
_MAX_HEADER_BYTES = 2**20


class Format(NamedTuple):
    """A stored format: the kind of data, and the version that this release writes.

    Every earlier version is accepted too, so a reader must handle the fields of each.
    """

    kind: str
    version: int

    def add_header(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Return `fields` preceded by the `format` and `version` keys."""
        return {"format": f"kosumi-{self.kind}", "version": self.version, **fields}

    def strip_header(self, document: Any, source: object) -> dict[str, Any]:
        """Return the fields of `document` without the `format` and `version` keys.

        Raises:
            KosumiError: if the format differs or the version is unknown. It names `source`.
        """
        if not isinstance(document, dict) or document.get("format") != f"kosumi-{self.kind}":
            raise KosumiError(f"{source} is not a Kosumi {self.kind}")
        if document.get("version") not in range(1, self.version + 1):
            raise KosumiError(
                f"{source} has {self.kind} format {document.get('version')}, but this release "
                f"reads format {self.version} or earlier: upgrade Kosumi"
            )
        return {key: value for key, value in document.items() if key not in ("format", "version")}


def pack_archive(
    file_format: Format, header: Mapping[str, Any], members: Mapping[str, bytes]
) -> bytes:
    """Return an uncompressed zip archive of a JSON `header` and the named `members`.

    The zip format's checksums detect later corruption.
    """
    encoded_header = json.dumps(file_format.add_header(header)).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in {_HEADER_MEMBER: encoded_header, **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


class _ArchiveMembers(dict[str, bytes]):
    """The zip directory has no checksum, so corruption in it can hide a member."""

    def __init__(self, members: Mapping[str, bytes], source: object) -> None:
        super().__init__(members)
        self._source = source

    def __missing__(self, name: str) -> bytes:
        raise CorruptFileError(f"{self._source} is corrupt: it has no {name}")


def unpack_archive(
    file_format: Format, content: bytes, source: object
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the header and the members that `pack_archive` stored. Errors name `source`.

    Raises:
        CorruptFileError: if `content` is not a valid archive, or on access to a missing member.
        KosumiError: if the archive has another format or an unknown version.
    """
    with _open_archive(file_format, io.BytesIO(content), source) as archive:
        header = _read_header(file_format, archive, source)
        names = (name for name in archive.namelist() if name != _HEADER_MEMBER)
        return header, _ArchiveMembers({name: archive.read(name) for name in names}, source)


def read_archive_header(file_format: Format, path: Path) -> dict[str, Any]:
    """Like `unpack_archive`, but read only the header, whatever the size of the file."""
    with path.open("rb") as file, _open_archive(file_format, file, path) as archive:
        return _read_header(file_format, archive, path)


def open_uncompressed_zip(file: io.BufferedIOBase) -> zipfile.ZipFile:
    """Open an archive whose members cannot take more memory than the length of `file`."""
    archive = zipfile.ZipFile(file)
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("the archive has compressed members")
    return archive


@contextlib.contextmanager
def convert_parse_errors(message: str) -> Iterator[None]:
    """Raise CorruptFileError, with `message` and the cause, for a parser's error in the block."""
    try:
        yield
    except (KosumiError, MemoryError):
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen unrelated types on corrupt data
        cause = str(error).partition("\n")[0]
        raise CorruptFileError(f"{message}: {cause:.200}") from error


@contextlib.contextmanager
def _open_archive(
    file_format: Format, file: io.BufferedIOBase, source: object
) -> Iterator[zipfile.ZipFile]:
    with (
        convert_parse_errors(f"{source} is corrupt, or is not a Kosumi {file_format.kind}"),
        open_uncompressed_zip(file) as archive,
    ):
        yield archive


def _read_header(file_format: Format, archive: zipfile.ZipFile, source: object) -> dict[str, Any]:
    if archive.getinfo(_HEADER_MEMBER).compress_size > _MAX_HEADER_BYTES:
        raise ValueError(f"its header has over {_MAX_HEADER_BYTES:,} bytes")
    return file_format.strip_header(json.loads(archive.read(_HEADER_MEMBER)), source)
