"""User-facing errors, which the command line prints without a traceback."""

import errno

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


class KosumiError(Exception):
    """An error that the user can correct. Its message is one line that names the cause."""


class CorruptFileError(KosumiError):
    """A file is truncated or fails its checksum."""


def format_error(error: KosumiError | OSError) -> str:
    """Return the message of `error` as one line, with the file name if an `OSError` has one."""
    if isinstance(error, KosumiError):
        return " ".join(str(error).split())
    location = f" ({error.filename})" if error.filename else ""
    if error.errno in DISK_FULL_ERRNOS:
        return f"the disk is full{location}: free some space, then run the same command again"
    return f"{error.strerror or error}{location}"
