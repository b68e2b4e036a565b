"""Decodes packed samples on background threads, ahead of the steps that train on them."""

import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from replay.samples import PackedSamples, Samples

_MIN_PART_COUNT = 8  # so that several threads can share a chunk


class SampleLoader:
    def __init__(self, batch_size: int, thread_count: int) -> None:
        self._batch_size = batch_size
        self._executor = ThreadPoolExecutor(thread_count)

    def decode_ahead(self, packed: PackedSamples) -> Iterator[Samples]:
        """Start decoding all of `packed`, and return its parts in order. Each has whole batches."""
        part_steps = _plan_part_steps(math.ceil(packed.batch_size / self._batch_size))
        bounds = [self._batch_size * step for step in itertools.accumulate(part_steps, initial=0)]
        return self._executor.map(packed.decode, bounds[:-1], bounds[1:])


def _plan_part_steps(step_count: int) -> Iterator[int]:
    """Yield the number of steps in each part.

    The parts start small, because the learner waits for the first. They then double, because each
    copy to a GPU synchronizes with it.
    """
    max_part_steps = math.ceil(step_count / _MIN_PART_COUNT)
    part_steps = 1
    while step_count > 0:
        yield min(part_steps, step_count)
        step_count -= part_steps
        part_steps = min(2 * part_steps, max_part_steps)
