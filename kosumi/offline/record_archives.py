"""Finds the files in directories and in zip and tar archives, which are untrusted.

Nothing is extracted under a name from an archive.
"""

import functools
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from go_engine.common.errors import KosumiError
from go_engine.common.formats import convert_parse_errors
from go_engine.rules.record_files import MAX_BYTES

MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_ARCHIVE_BYTES = 8 * 2**30  # after decompression

_MAX_NAME_LENGTH = 255  # a member's name is stored with each of its games
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")


class InputFile(NamedTuple):
    name: str
    open: Callable[[], IO[bytes] | None]  # valid until the next file is requested

    def read_bytes(self) -> bytes:
        """Return the content, or raise KosumiError. Reading stops once it exceeds MAX_BYTES."""
        with convert_parse_errors("the file cannot be read"):
            if (file := self.open()) is None:
                raise KosumiError("it is not a regular file")
            with file:
                return file.read(MAX_BYTES + 1)


def iterate_input_files(paths: Iterable[Path]) -> Iterator[InputFile]:
    """Yield every file in `paths`, in a fixed order, searching directories and their archives.

    Raises:
        KosumiError: if a path is missing, or an archive is corrupt or exceeds a limit.
    """
    for root in paths:
        if not root.exists():
            raise KosumiError(f"there is no file or directory at {root}")
        for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
            if path.is_file() and path.name.lower().endswith((".zip", *_TAR_SUFFIXES)):
                yield from _iterate_archive(path)
            elif path.is_symlink() or not path.is_dir():
                yield InputFile(str(path), functools.partial(_open_regular_file, path))


def _open_regular_file(path: Path) -> IO[bytes] | None:
    return path.open("rb") if path.is_file() else None  # opening a named pipe would block


def _iterate_archive(path: Path) -> Iterator[InputFile]:
    members = _iterate_zip(path) if path.suffix.lower() == ".zip" else _iterate_tar(path)
    total_bytes = 0
    with convert_parse_errors(f"{path} is not a valid archive"):
        for member_count, (file, byte_count) in enumerate(members, 1):
            total_bytes += byte_count
            if member_count > MAX_ARCHIVE_MEMBERS or total_bytes > MAX_ARCHIVE_BYTES:
                raise KosumiError(
                    f"{path} exceeds the limit for an archive, which is "
                    f"{MAX_ARCHIVE_MEMBERS:,} members and {MAX_ARCHIVE_BYTES:,} bytes"
                )
            if file is not None:
                yield file._replace(name=f"{path}/{file.name[-_MAX_NAME_LENGTH:]}")


def _iterate_zip(path: Path) -> Iterator[tuple[InputFile | None, int]]:
    """Yield each member, or None for a directory, and its size."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            file = InputFile(member.filename, functools.partial(_open_zip_member, archive, member))
            yield None if member.is_dir() else file, member.file_size


def _open_zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # zipfile does not limit the output of its other decompressors.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise KosumiError("the zip member uses a compression method other than deflate")
    return archive.open(member)


def _iterate_tar(path: Path) -> Iterator[tuple[InputFile | None, int]]:
    """Yield each member, or None for a directory, and its size."""
    with tarfile.open(path, tarinfo=_BoundedTarInfo) as archive:
        for member in archive:
            file = InputFile(member.name, functools.partial(_open_tar_member, archive, member))
            yield None if member.isdir() else file, member.offset_data - member.offset + member.size


def _open_tar_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes] | None:
    return archive.extractfile(member) if member.isfile() else None


class _BoundedTarInfo(tarfile.TarInfo):
    """Rejects an oversized extended header, which tarfile would read into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if not self.isfile() and self.size > MAX_BYTES:
            raise ValueError(f"a header has over {MAX_BYTES:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]
