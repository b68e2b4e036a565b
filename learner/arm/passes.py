"""The forward and backward passes of a 3x3 convolution, its batch norm, an addend and ReLU.

The layer computes `max(norm(conv(inputs)) + addend, minimum)`. `addend` is a skip connection with
the output's shape, a bias [batch, 1, 1, channels] or `OMITTED`. Activations and weights have the
layout of `buffers.to_array`.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from go_engine.common.arrays import Array
from learner.arm import elementwise, kernels, normalization
from learner.arm.buffers import OMITTED, allocate_array, map_batch_chunks
from learner.arm.normalization import Coefficients


class LayerPass:
    """One batch's pass through a layer. It keeps no activations, so that autograd can own them.

    Args:
        norm: The `nn.BatchNorm2d`. In training mode, `forward` updates its running statistics.
        minimum: 0 for ReLU, or -inf for no activation.
        point_count: The batch size, without padding, times the board's area.
    """

    def __init__(self, norm: Any, minimum: float, point_count: int) -> None:
        self._norm = norm
        self._minimum = np.float32(minimum)
        self._point_count = point_count

    def forward(self, inputs: Array, weights: Array, addend: Array) -> tuple[Array, Array]:
        """Return the outputs, and the convolution's own, which are `OMITTED` in evaluation mode."""
        norm = self._norm
        self._coefficients = coefficients = Coefficients(*np.zeros((4, len(weights)), np.float32))
        self._has_bias = addend.shape[1] == 1
        if self._has_bias:
            shifts, skip = addend[:, 0, 0].copy(), OMITTED
        else:
            shifts, skip = np.zeros((len(inputs), len(weights)), np.float32), addend
        if norm.training:
            convolved = self._convolve_and_update_statistics(inputs, weights)
        else:
            convolved = OMITTED
            coefficients.mean[: norm.num_features] = norm.running_mean.numpy()
            coefficients.variance[: norm.num_features] = norm.running_var.numpy()
        gamma, beta = norm.weight.detach().numpy(), norm.bias.detach().numpy()
        normalization.compute_affine(gamma, beta, norm.eps, coefficients, shifts)

        outputs = allocate_array((*inputs.shape[:3], len(weights)))
        activation = coefficients.scale, self._minimum
        if norm.training:
            map_batch_chunks(elementwise.activate, [convolved, shifts, skip, outputs], *activation)
        else:
            kernel = kernels.bind_workspace(kernels.convolve_and_activate, len(weights))
            map_batch_chunks(kernel, [inputs, shifts, skip, outputs], weights, *activation)
        return outputs, convolved

    def backward(
        self,
        inputs: Array,
        weights: Array,
        outputs: Array,
        convolved: Array,
        grad_output: Array,
        grad_input: Array,
    ) -> tuple[Array, Array, Array, Array]:
        """Fill `grad_input`, and return the gradients of the addend, weights, gamma and beta."""
        coefficients = self._coefficients
        is_frozen = convolved is OMITTED
        masked = allocate_array(outputs.shape)
        sums, product_sums = np.zeros((2, len(outputs), len(weights)), np.float32)
        factors = outputs if is_frozen else convolved  # if frozen, `product_sums` is replaced below
        arrays = grad_output, outputs, factors, masked, sums, product_sums
        map_batch_chunks(elementwise.mask_gradient, arrays, self._minimum)

        slope, offset = np.zeros((2, len(weights)), np.float32)
        if not is_frozen:
            grad_gamma, grad_beta = self._compute_norm_gradients(sums, product_sums)
            normalization.compute_correction(
                grad_gamma, grad_beta, self._point_count, coefficients, slope, offset
            )
        # Batch norm's scale is applied to the weights and their gradient, which are small.
        flipped_weights = np.multiply(_flip_weights(weights), coefficients.scale, order="C")
        arrays_by_sample = inputs, masked, convolved, grad_input
        grad_weight = _backpropagate_convolution(arrays_by_sample, flipped_weights, slope, offset)
        if is_frozen:
            # By linearity, <masked, convolved> = <weights, grad_weight> for each output channel.
            product_sums = np.einsum("oyxi,oyxi->o", weights, grad_weight)[None]
            grad_gamma, grad_beta = self._compute_norm_gradients(sums, product_sums)
        grad_weight *= coefficients.scale[:, None, None, None]
        return sums[:, None, None] if self._has_bias else masked, grad_weight, grad_gamma, grad_beta

    def _convolve_and_update_statistics(self, inputs: Array, weights: Array) -> Array:
        norm = self._norm
        convolved = allocate_array((*inputs.shape[:3], len(weights)))
        sums, square_sums = np.zeros((2, len(inputs), len(weights)), np.float32)
        kernel = kernels.bind_workspace(kernels.convolve_and_sum, len(weights))
        map_batch_chunks(kernel, [inputs, convolved, sums, square_sums], weights)
        running = norm.running_mean.numpy(), norm.running_var.numpy()
        normalization.update_statistics(
            sums, square_sums, self._point_count, norm.momentum, *running, self._coefficients
        )
        norm.num_batches_tracked.numpy()[()] += 1
        return convolved

    def _compute_norm_gradients(self, sums: Array, product_sums: Array) -> tuple[Array, Array]:
        grad_gamma, grad_beta = (np.empty(self._norm.num_features, np.float32) for _ in range(2))
        normalization.compute_parameter_gradients(
            sums, product_sums, self._coefficients, grad_gamma, grad_beta
        )
        return grad_gamma, grad_beta


def _backpropagate_convolution(
    arrays: Sequence[Array], flipped_weights: Array, slope: Array, offset: Array
) -> Array:
    """Run `kernels.backpropagate` on chunks of `arrays`, and return the weights' gradient."""
    kernel = kernels.bind_workspace(kernels.backpropagate, flipped_weights.shape[3])

    def backpropagate_chunk(*chunk: Array) -> Array:
        gradient = np.empty_like(flipped_weights)
        kernel(*chunk, flipped_weights, slope, offset, gradient)
        return gradient

    gradients = map_batch_chunks(backpropagate_chunk, arrays)
    return _flip_weights(functools.reduce(np.add, gradients)).copy()


def _flip_weights(weights: Array) -> Array:
    """Return the filters transposed and rotated by 180 degrees, which give the input gradient."""
    return weights.transpose(3, 1, 2, 0)[:, ::-1, ::-1]
