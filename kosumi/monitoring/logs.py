"""Logging for a training run: the rotating `train.log`, and the problems that `status` lists."""

import contextlib
import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from logging.handlers import RotatingFileHandler
from pathlib import Path

MAX_LOG_BYTES = 10 * 2**20
LOG_BACKUP_COUNT = 2
_RECENT_PROBLEM_COUNT = 10

logger = logging.getLogger(__name__)


class ProblemLog(logging.Handler):
    """Shows each warning to the user, without its traceback, and keeps the recent ones."""

    def __init__(self, show_message: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self.recent: deque[str] = deque(maxlen=_RECENT_PROBLEM_COUNT)
        self._show_message = show_message

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        self.recent.append(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}")
        self._show_message(message)


class _LogFile(RotatingFileHandler):
    """Ignores write errors: the run reports a full disk itself, in one line."""

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            super().close()


@contextlib.contextmanager
def open_training_log(path: Path, show_message: Callable[[str], None]) -> Iterator[ProblemLog]:
    """Send the application's log records, and any exception that ends the block, to `path`."""
    log_file = _LogFile(
        path,
        maxBytes=MAX_LOG_BYTES,
        backupCount=LOG_BACKUP_COUNT,
        encoding="utf-8",
        errors="backslashreplace",
    )
    log_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    problems = ProblemLog(show_message)
    with contextlib.closing(log_file), _add_handler(log_file):
        try:
            with _add_handler(problems):  # not for a fatal error, which the caller prints
                yield problems
        except Exception:
            logger.exception("training stopped by an error")
            raise


@contextlib.contextmanager
def _add_handler(handler: logging.Handler) -> Iterator[None]:
    application_logger = logging.getLogger("kosumi")
    application_logger.setLevel(logging.INFO)
    application_logger.addHandler(handler)
    # Some libraries give the root logger a handler, which would print every record.
    was_propagating, application_logger.propagate = application_logger.propagate, False
    try:
        yield
    finally:
        application_logger.propagate = was_propagating
        application_logger.removeHandler(handler)
