"""Replaces a trunk's 3x3 `ConvNorm` layers with the Arm kernels. All tensors stay in float32."""

import math
import platform
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from go_engine.network.blocks import BoardBias, ConvNorm
from learner.arm.buffers import OMITTED, allocate_array, to_array, to_tensor
from learner.arm.passes import LayerPass


def has_bf16_support(device: torch.device) -> bool:
    """Return whether `device` is an Arm CPU with the bfloat16 matrix instructions."""
    return (
        device.type == "cpu"
        and platform.machine() == "aarch64"
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def replace_layers(trunk: nn.Sequential) -> None:
    """Switch the 3x3 `ConvNorm` layers of `trunk` to the kernels. The state dict is unchanged."""
    for module in trunk.modules():
        if isinstance(module, ConvNorm) and module.conv.kernel_size == (3, 3):
            module.__class__ = _ArmConvNorm
        elif isinstance(module, BoardBias):
            module.__class__ = _ArmBoardBias
    trunk[0].__class__ = _ArmStem
    trunk[1] = nn.Identity()


class _ArmConvNorm(ConvNorm):
    def forward(self, x: Tensor) -> Tensor:
        return self._run_kernels(x, None, minimum=-math.inf)

    def forward_relu(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        return self._run_kernels(x, addend, minimum=0)

    def _run_kernels(self, x: Tensor, addend: Tensor | None, minimum: float) -> Tensor:
        norm = self.norm
        layer_pass = LayerPass(norm, minimum, point_count=x.numel() // x.shape[1])
        return _LayerFunction.apply(layer_pass, x, addend, self.conv.weight, norm.weight, norm.bias)


class _ArmStem(_ArmConvNorm):
    """Includes the ReLU that follows the stem."""

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_relu(x)


class _ArmBoardBias(BoardBias):
    """Avoids oneDNN's convolution, and the full-size gradient that average pooling allocates."""

    def forward(self, input: Tensor) -> Tensor:
        means = input.sum((2, 3)) / (input.shape[2] * input.shape[3])
        return functional.linear(means, self.weight.flatten(1), self.bias)[:, :, None, None]


class _LayerFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        layer_pass: LayerPass,
        x: Tensor,
        addend: Tensor | None,
        weight: Tensor,
        *_norm_parameters: Tensor,
    ) -> Tensor:
        shape = len(x), len(weight)
        outputs, convolved = layer_pass.forward(to_array(x), to_array(weight), to_array(addend))
        output = to_tensor(outputs, shape)
        ctx.layer_pass = layer_pass
        ctx.save_for_backward(
            x, weight, output, None if convolved is OMITTED else to_tensor(convolved, shape)
        )
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, *_ = saved_tensors = ctx.saved_tensors
        _, needs_grad_input, needs_grad_addend, *_ = ctx.needs_input_grad
        inputs, *arrays = map(to_array, [*saved_tensors, grad_output])
        grad_input = allocate_array(inputs.shape) if needs_grad_input else OMITTED
        grad_addend, grad_weight, *grad_norm = ctx.layer_pass.backward(inputs, *arrays, grad_input)
        return (
            None,
            to_tensor(grad_input, x.shape) if needs_grad_input else None,
            to_tensor(grad_addend, grad_output.shape) if needs_grad_addend else None,
            to_tensor(grad_weight, weight.shape),
            *map(torch.from_numpy, grad_norm),
        )
