"""Atomic file writes, numbered files and directory locks."""

import fcntl
import os
import time
from pathlib import Path

from go_engine.common.errors import KosumiError

_LOCK_POLL_SECONDS = 0.05


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` durably. After a crash or a full disk, the old file remains."""
    if path.exists() and not path.is_file():  # renaming over a device would destroy it
        raise KosumiError(f"{path} is not a regular file")
    if path.is_symlink():
        path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error
    sync_directory(path.parent)


def prepare_new_file(path: Path) -> None:
    """Create the parent directory of `path`. Call this before a long job that ends by saving there.

    Raises:
        KosumiError: if `path` exists or its directory is not writable.
    """
    if os.path.lexists(path):
        raise KosumiError(f"{path} already exists: choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise KosumiError(f"directory {path.parent} is not writable")


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to disk, so that a rename survives a power failure."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def list_numbered_files(directory: Path, suffix: str) -> list[Path]:
    """Return the files in `directory` named `<number><suffix>`, in ascending numeric order."""
    paths = (path for path in directory.glob(f"*{suffix}") if path.stem.isdecimal())
    return sorted(paths, key=lambda path: int(path.stem))


class DirectoryLock:
    """An exclusive lock on a directory.

    It creates no lock file, and the operating system releases it when the process exits or crashes.
    """

    def __init__(self, directory: Path, timeout_seconds: float = 0.0) -> None:
        """Acquire the lock, or raise `KosumiError` if it is still held after `timeout_seconds`."""
        self._descriptor = os.open(directory, os.O_RDONLY)
        deadline = time.monotonic() + timeout_seconds
        while True:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    self.close()
                    raise KosumiError(f"{directory} is in use by another kosumi train") from None
                time.sleep(_LOCK_POLL_SECONDS)

    def close(self) -> None:
        """Release the lock."""
        os.close(self._descriptor)
