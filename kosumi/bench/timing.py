"""Throughput measurement."""

import time
from collections.abc import Callable


def measure_throughput(workload: Callable[[], float], seconds: float) -> float:
    """Call `workload` repeatedly for at least `seconds`, and return the items processed per second.

    `workload` returns the number of items that it processed. One warm-up call is not counted.
    """
    workload()
    item_count = 0.0
    elapsed_seconds = 0.0
    start_time = time.perf_counter()
    while elapsed_seconds < seconds:
        item_count += workload()
        elapsed_seconds = time.perf_counter() - start_time
    return item_count / elapsed_seconds
