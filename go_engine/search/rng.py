"""Random number generation and hashing for kernels.

Each tree has its own generator, so its samples do not depend on the other trees in the batch.
"""

import math

import numpy as np

from go_engine.common.arrays import Struct, UInt64
from go_engine.common.jit import jit

_SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


class RngState(Struct):
    """The state of a SplitMix64 generator."""

    state: UInt64


@jit
def combine_hash(previous_hash: np.uint64, value: int) -> np.uint64:
    """Return a hash of `previous_hash` and `value`, by the output function of SplitMix64."""
    bits = np.uint64(previous_hash) + np.uint64(value) * _SPLITMIX_INCREMENT
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@jit
def get_table_index(key: np.uint64, table_size: int) -> int:
    """Return the index of the hash `key` in a direct-mapped table of `table_size` entries."""
    return int(np.uint64(key) >> np.uint64(32)) % table_size


@jit
def sample_bits(rng: RngState) -> np.uint64:
    """Return 64 uniformly random bits."""
    rng.state += _SPLITMIX_INCREMENT
    return combine_hash(rng.state, 0)


@jit
def sample_uniform(rng: RngState) -> float:
    """Return a uniform sample from the open interval (0, 1)."""
    return (float(sample_bits(rng) >> np.uint64(12)) + 0.5) / 2.0**52


@jit
def sample_integer(rng: RngState, limit: int) -> int:
    """Return a uniform sample from `range(limit)`."""
    return int(sample_uniform(rng) * limit)


@jit
def sample_gumbel(rng: RngState) -> float:
    return -math.log(-math.log(sample_uniform(rng)))


@jit
def sample_log_gamma(rng: RngState, shape: float) -> float:
    """Return the logarithm of a Gamma(`shape`) sample, by the method of Marsaglia and Tsang.

    The sample itself would underflow for a small `shape`.
    """
    # Gamma(shape) is distributed as Gamma(shape + 1) * U ** (1 / shape).
    log_boost = math.log(sample_uniform(rng)) / shape
    scale = shape + 2 / 3
    while True:
        normal = _sample_normal(rng)
        cube = (1 + normal / math.sqrt(9 * scale)) ** 3
        if cube > 0:
            log_acceptance = normal**2 / 2 + scale * (1 - cube + math.log(cube))
            if math.log(sample_uniform(rng)) < log_acceptance:
                return math.log(scale * cube) + log_boost


@jit
def _sample_normal(rng: RngState) -> float:
    """Return a standard normal sample, by the Box-Muller transform."""
    radius = math.sqrt(-2 * math.log(sample_uniform(rng)))
    return radius * math.cos(math.tau * sample_uniform(rng))
