"""Thread pools for kernels that release the GIL, and caches for their buffers."""

import functools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_get_pool = functools.cache(ThreadPoolExecutor)


def map_in_threads[Result](
    function: Callable[..., Result], thread_count: int, *iterables: Iterable[Any]
) -> list[Result]:
    """Return `list(map(function, *iterables))`, computed on a shared pool of threads.

    If `thread_count` is 1, `function` runs on the calling thread.
    """
    map_function = _get_pool(thread_count).map if thread_count > 1 else map
    return list(map_function(function, *iterables))


def cache_per_thread[Result](function: Callable[[int], Result]) -> Callable[[int], Result]:
    """Like `functools.cache`, but each thread has its own results, which it may modify."""
    state = threading.local()

    def get_result(argument: int) -> Result:
        if not hasattr(state, "cached_function"):
            state.cached_function = functools.cache(function)
        return state.cached_function(argument)

    return get_result
