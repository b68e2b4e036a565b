"""Rounding of convolution weights for INT8 inference."""

import numpy as np

from go_engine.common.arrays import Array


def round_with_error_diffusion(weights: Array) -> Array:
    """Round `weights` to integral floats, carrying each error to the next element along axis 1.

    Activations are positive and vary slowly across the board, so independent rounding errors would
    bias an output at every point. The predicted score is a sum over all points.
    """
    return np.diff(np.rint(weights.cumsum(axis=1, dtype=np.float64)), axis=1, prepend=0)
