"""Recovery from a corrupt compilation cache, and removal of old caches."""

import os
import time
from pathlib import Path

import filelock
import pytest

from go_engine.common import cache_cleanup, jit


def add_one(value):
    return value + 1


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize("byte_count", [0, 40])
def test_truncated_cache_file_is_rebuilt(suffix, byte_count):
    kernel = jit.jit(add_one)
    assert kernel(1) == 2
    paths = list(Path(kernel.stats.cache_path).glob(f"test_jit_cache.add_one-*{suffix}"))
    for path in paths:
        os.truncate(path, byte_count)
    for expected_hit_count in (0, 1):
        kernel = jit.jit(add_one)
        assert kernel(1) == 2
        assert kernel.stats.cache_hits.total() == expected_hit_count


def test_only_idle_caches_that_no_process_holds_are_removed(tmp_path):
    idle, running, compiling, recent = (tmp_path / (letter * 16) for letter in "abcd")
    foreign = tmp_path / "models"
    for directory in (idle, running, compiling, recent, foreign):
        directory.mkdir()
        (directory / "kernel.nbi").touch()
    cache_cleanup.mark_cache_in_use(running)
    with filelock.FileLock(compiling / "lock"):
        old_time = time.time() - 2 * cache_cleanup.MAX_IDLE_SECONDS
        for directory in (idle, running, compiling, foreign):
            os.utime(directory, (old_time, old_time))
        cache_cleanup.remove_unused_caches(tmp_path)
    assert set(tmp_path.iterdir()) == {running, compiling, recent, foreign}
