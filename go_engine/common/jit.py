"""The Numba decorators for all kernels, and their on-disk cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import numba
import platformdirs

from go_engine.common.cache_cleanup import (
    COMPILE_LOCK_NAME,
    DIRECTORY_NAME_LENGTH,
    mark_cache_in_use,
    remove_unused_caches,
)

_PACKAGES_WITH_KERNELS = ("go_engine", "learner", "replay", "selfplay")


def _get_cache_directory() -> Path:
    """Return a cache directory named after a hash of the source code.

    Numba invalidates a cached kernel only when the kernel's own file changes, so it would miss an
    edit to an imported function or constant.
    """
    source_root = Path(__file__).parents[2]
    digest = hashlib.sha256()
    for package in _PACKAGES_WITH_KERNELS:
        for path in sorted((source_root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return platformdirs.user_cache_path("kosumi") / digest.hexdigest()[:DIRECTORY_NAME_LENGTH]


_CACHE_DIRECTORY = _get_cache_directory()
mark_cache_in_use(_CACHE_DIRECTORY)
remove_unused_caches(_CACHE_DIRECTORY.parent)
# Numba's cache index is not safe for concurrent processes. The lock also means that, of the actors
# that start together on a node, only the first compiles.
_compile_lock = filelock.FileLock(_CACHE_DIRECTORY / COMPILE_LOCK_NAME, thread_local=False)


def get_compile_lock_path() -> Path:
    """Return the file that a process locks while it compiles or loads a kernel."""
    return Path(_compile_lock.lock_file)


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a kernel that releases the GIL and is cached on disk.

    The Numba runtime is disabled, so a kernel cannot allocate arrays. In return, passing an array
    between kernels costs no reference counting.
    """
    original_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE_DIRECTORY)
    try:
        kernel = numba.njit(
            function, cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
        )
    finally:
        numba.config.CACHE_DIR = original_directory
    kernel.compile = _compile_lock(kernel.compile)
    _discard_corrupt_entries(kernel._cache)
    return kernel


def _discard_corrupt_entries(cache: Any) -> None:
    """Make an unreadable file in a kernel's `cache` a miss. Numba does not sync what it writes."""
    load_overload = cache.load_overload

    def load_or_discard(*args: Any) -> Any:
        try:
            return load_overload(*args)
        except Exception:  # unpickling corrupt data can raise any type
            cache.flush()
            return None

    cache.load_overload = load_or_discard


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into each calling kernel.

    Only an inlined function can return a tuple that contains a struct.
    """
    return numba.njit(function, inline="always")
