"""The Muon optimizer."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


@contextlib.contextmanager
def _use_float32_blas() -> Iterator[None]:
    """Multiply matrices with BLAS, in full precision.

    With TF32, a Gram matrix gets negative eigenvalues that can make the iteration diverge. On Arm,
    oneDNN's setup takes longer than a small product.
    """
    precision, uses_onednn = torch.get_float32_matmul_precision(), torch._C._get_mkldnn_enabled()
    torch.set_float32_matmul_precision("highest")
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(precision)
        torch._C._set_mkldnn_enabled(uses_onednn)


@_use_float32_blas()
def orthogonalize(matrices: Tensor) -> Tensor:
    """Return `matrices`, [count, rows, columns], with every singular value moved close to 1.

    The Newton-Schulz iteration preserves the singular vectors. Each step multiplies the matrix by
    a polynomial in its Gram matrix, so the steps need only square matrices of the shorter side.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    gram = x @ x.mT
    product = factor = _evaluate_polynomial(gram)
    for _ in range(_NEWTON_SCHULZ_STEPS - 1):
        gram = factor @ gram @ factor.mT
        factor = _evaluate_polynomial(gram)
        product = factor @ product
    return product @ x


def _evaluate_polynomial(gram: Tensor) -> Tensor:
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    factor = gram.baddbmm(gram, gram, beta=cubic, alpha=quintic)
    factor.diagonal(dim1=1, dim2=2).add_(linear)
    return factor


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with an orthogonalized update (Jordan et al., 2024).

    `torch.optim.Muon` rejects convolution weights and computes in bfloat16, which most CPUs
    only emulate.
    """

    def __init__(self, weights: list[nn.Parameter]) -> None:
        super().__init__(weights, {"lr": 0.0, "momentum": 0.0, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        momentum = group["momentum"]
        # Weights of one shape are orthogonalized in one batched operation.
        for shape in {weight.shape for weight in group["params"]}:
            weights = [weight for weight in group["params"] if weight.shape == shape]
            gradients = [weight.grad for weight in weights]
            velocities = [self._get_velocity(weight) for weight in weights]
            torch._foreach_mul_(velocities, momentum)
            torch._foreach_add_(velocities, gradients)
            nesterov = torch.cat(gradients).add_(torch.cat(velocities), alpha=momentum)
            # The order of the columns does not matter, and channels-last needs no copy.
            nesterov = nesterov.movedim(1, -1)
            updates = orthogonalize(nesterov.reshape(len(weights), shape[0], -1)) * group["lr"]
            updates = updates.reshape(nesterov.shape).movedim(-1, 1)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates.split(shape[0]))

    def _get_velocity(self, weight: Tensor) -> Tensor:
        if "velocity" not in self.state[weight]:
            self.state[weight]["velocity"] = torch.zeros_like(weight)
        return self.state[weight]["velocity"]
