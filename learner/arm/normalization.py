"""Numba kernels for batch norm's per-channel coefficients and gradients.

Sums are [samples, channels]. They and the `Coefficients` may have more channels than batch norm's
own parameters, as padding. `count` is the number of values per channel, without padding.
"""

from typing import NamedTuple

from go_engine.common.arrays import Array
from go_engine.common.jit import inline, jit


class Coefficients(NamedTuple):
    mean: Array
    variance: Array
    inverse_std: Array
    scale: Array  # gamma * inverse_std


@inline
def _sum_samples(sums: Array, channel: int) -> float:
    """Return the sum of a column in float64, because the variance is a difference of such sums."""
    total = 0.0
    for sample in range(len(sums)):
        total += sums[sample, channel]
    return total


@jit
def update_statistics(
    sums: Array,
    square_sums: Array,
    count: int,
    momentum: float,
    running_mean: Array,
    running_variance: Array,
    coefficients: Coefficients,
) -> None:
    """Write the batch's mean and variance to `coefficients`, and update the running ones."""
    for channel in range(len(running_mean)):
        mean = _sum_samples(sums, channel) / count
        variance = max(_sum_samples(square_sums, channel) / count - mean * mean, 0.0)
        coefficients.mean[channel], coefficients.variance[channel] = mean, variance
        unbiased_variance = variance * count / (count - 1)
        running_mean[channel] += momentum * (mean - running_mean[channel])
        running_variance[channel] += momentum * (unbiased_variance - running_variance[channel])


@jit
def compute_affine(
    gamma: Array, beta: Array, epsilon: float, coefficients: Coefficients, shifts: Array
) -> None:
    """Complete `coefficients` from its mean and variance, and add the shift to each sample's."""
    mean, variance, inverse_std, scale = coefficients
    for channel in range(len(gamma)):
        inverse_std[channel] = (variance[channel] + epsilon) ** -0.5
        scale[channel] = gamma[channel] * inverse_std[channel]
    for sample in range(len(shifts)):
        for channel in range(len(gamma)):
            shifts[sample, channel] += beta[channel] - mean[channel] * scale[channel]


@jit
def compute_parameter_gradients(
    sums: Array,
    product_sums: Array,
    coefficients: Coefficients,
    grad_gamma: Array,
    grad_beta: Array,
) -> None:
    """Write the gradients, given the sums of the output gradient and of it times the input."""
    for channel in range(len(grad_gamma)):
        total = _sum_samples(sums, channel)
        centered_total = _sum_samples(product_sums, channel) - coefficients.mean[channel] * total
        grad_gamma[channel] = centered_total * coefficients.inverse_std[channel]
        grad_beta[channel] = total


@jit
def compute_correction(
    grad_gamma: Array,
    grad_beta: Array,
    count: int,
    coefficients: Coefficients,
    slope: Array,
    offset: Array,
) -> None:
    """Write the terms by which the batch statistics contribute to the input gradient.

    That gradient is `(output gradient + input * slope + offset) * scale`.
    """
    for channel in range(len(grad_gamma)):
        slope[channel] = -grad_gamma[channel] * coefficients.inverse_std[channel] / count
        offset[channel] = -grad_beta[channel] / count - slope[channel] * coefficients.mean[channel]
