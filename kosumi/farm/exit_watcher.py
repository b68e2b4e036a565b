"""A process that reports an abrupt exit of the driver, and deletes its temporary directory.

When the local raylet dies, Ray's native code ends the driver at once, without running any Python.
This file also runs as a script, so it imports only the standard library.
"""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterator

_MESSAGE = (
    "kosumi: training ended abruptly, because the driver or Ray's raylet was killed or crashed. "
    "The games, models and checkpoints on disk are intact: run the same command to resume"
)


@contextlib.contextmanager
def watch_for_abrupt_exit(*temporary_directories: str) -> Iterator[None]:
    """If this process ends inside the block, say so and delete `temporary_directories`."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, *temporary_directories],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,  # out of reach of the terminal's signals
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()


if __name__ == "__main__":
    sys.stdin.read()  # returns when the driver's end of the pipe closes
    with contextlib.suppress(OSError):
        print(_MESSAGE, file=sys.stderr, flush=True)
    for directory in sys.argv[1:]:
        shutil.rmtree(directory, ignore_errors=True)
