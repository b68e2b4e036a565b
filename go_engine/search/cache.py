"""A cache of network evaluations, so that a position reached twice is evaluated once.

It is a direct-mapped hash table: a new entry replaces the one at its index. Positions that differ
only in the order of the moves before the last share an entry. The network sees some of those moves,
so a hit is an approximation.
"""

from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array, Float64, Struct, UInt64
from go_engine.common.jit import jit
from go_engine.common.memory import copy_elements
from go_engine.rules.board import MAX_POLICY_SIZE, Board
from go_engine.search.rng import combine_hash, get_table_index

NO_ENTRY = -1
MAX_CACHE_BYTES = 64 * 2**20

_MOVE_KEYS = np.random.default_rng(0).integers(2**64, size=MAX_POLICY_SIZE, dtype=np.uint64)


class CacheEntry(Struct):
    """An evaluation, from the perspective of the player to move."""

    key: UInt64  # 0 in an empty entry
    value: Float64
    score: Float64
    score_variance: Float64
    utility: Float64


class EvaluationCache(NamedTuple):
    """The hash table. It is disabled if `entry_count` is 0."""

    entries: Array  # [entry_count] of CacheEntry
    logits: Array  # [entry_count, area + 1], before the policy temperature and the move mask
    ownership: Array  # [entry_count, area or 0], as the trees store it


def create_cache(max_entry_count: int, board_size: int, ownership_size: int = 0) -> EvaluationCache:
    """Allocate up to `max_entry_count` entries, within MAX_CACHE_BYTES."""
    policy_size = board_size**2 + 1
    entry_bytes = CacheEntry.dtype.itemsize + policy_size * np.float32().itemsize + ownership_size
    entry_count = min(max_entry_count, MAX_CACHE_BYTES // entry_bytes)
    return EvaluationCache(
        CacheEntry.zeros(entry_count),
        np.zeros((entry_count, policy_size), np.float32),
        np.zeros((entry_count, ownership_size), np.int8),
    )


def clear_cache(cache: EvaluationCache) -> None:
    cache.entries["key"] = 0


@jit
def compute_position_key(board: Board, move_mask: Array) -> np.uint64:
    """Hash the stones, the player to move, the komi, the scoring, the pass state and `move_mask`.

    The mask, [area + 1], covers superko.
    """
    key = board.position_hash
    for move in range(len(move_mask)):
        key ^= _MOVE_KEYS[move] if move_mask[move] else np.uint64(0)
    key = combine_hash(key, board.to_move)
    key = combine_hash(key, 2 * int(2 * board.komi) + board.has_territory_scoring)
    return combine_hash(key, board.consecutive_pass_count)


@jit
def compute_cache_key(position_key: np.uint64, last_move: int, salt: np.uint64) -> np.uint64:
    """Return the key of an evaluation. Keys with different values of `salt` are unrelated."""
    return combine_hash(position_key ^ salt, last_move)


@jit
def find_entry(cache: EvaluationCache, key: np.uint64) -> int:
    """Return the index of the entry for `key`, or NO_ENTRY."""
    index = get_table_index(key, len(cache.entries))
    return index if cache.entries[index].key == key else NO_ENTRY


@jit
def store_entry(
    cache: EvaluationCache,
    key: np.uint64,
    logits: Array,
    ownership: Array,
    value: float,
    score: float,
    score_variance: float,
    utility: float,
) -> None:
    index = get_table_index(key, len(cache.entries))
    entry = cache.entries[index]
    entry.key = key
    entry.value = value
    entry.score = score
    entry.score_variance = score_variance
    entry.utility = utility
    copy_elements(logits, cache.logits[index], len(logits))
    copy_elements(ownership, cache.ownership[index], cache.ownership.shape[1])
