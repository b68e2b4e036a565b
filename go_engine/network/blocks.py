"""The blocks of `BLOCK_TYPES`. Each maps [batch, channels, size, size] to the same shape.

The attribute names of submodules are the keys of stored weights, so they cannot change.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

_RESIDUAL_GAIN = 0.3  # initializes each block close to the identity
_ATTENTION_HEAD_DIM = 16


class ConvNorm(nn.Module):
    """A convolution followed by batch norm, whose scale is initialized to `gain`."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, gain: float = 1.0
    ) -> None:
        super().__init__()
        padding = kernel_size // 2
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, padding=padding, bias=False)
        norm = nn.BatchNorm2d(out_channels)
        nn.init.constant_(norm.weight, gain)
        # ONNX export merges equal tensors, and their convolutions would then not be quantized.
        nn.init.normal_(norm.bias, std=0.01)
        self.norm: nn.BatchNorm2d | nn.Identity = norm

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))

    def forward_relu(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """Return `relu(self(x) + addend)`, as one cuDNN kernel on CUDA if batch norm is folded."""
        if not (x.is_cuda and isinstance(self.norm, nn.Identity)):
            return (self(x) if addend is None else self(x) + addend).relu_()
        conv = self.conv
        padding = [side // 2 for side in conv.kernel_size]
        options = conv.bias, conv.stride, padding, conv.dilation, conv.groups
        if addend is None:
            return torch.cudnn_convolution_relu(x, conv.weight, *options)
        addend = addend.expand(-1, -1, *x.shape[2:]).contiguous(memory_format=torch.channels_last)
        return torch.cudnn_convolution_add_relu(x, conv.weight, addend, 1, *options)

    def fold_batch_norm(self) -> None:
        """Merge batch norm into the convolution's weight and bias, for inference."""
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv = fuse_conv_bn_eval(self.conv, self.norm)
            self.norm = nn.Identity()


class BoardBias(nn.Conv2d):
    """A global pooling bias: maps the board's channel means to [batch, channels, 1, 1]."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(functional.adaptive_avg_pool2d(input, 1))


class PlainBlock(nn.Module):
    """Two 3x3 convolutions without a skip connection, as in the first AlphaGo."""

    gain = 1.0

    def __init__(self, channels: int, *, pooling: bool) -> None:
        super().__init__()
        self.first = ConvNorm(channels, channels, 3)
        self.board_bias = BoardBias(channels) if pooling else None
        self.second = ConvNorm(channels, channels, 3, self.gain)

    def forward(self, x: Tensor) -> Tensor:
        return self.second.forward_relu(self.forward_first_layer(x))

    def forward_first_layer(self, x: Tensor) -> Tensor:
        return self.first.forward_relu(x, None if self.board_bias is None else self.board_bias(x))


class ResidualBlock(PlainBlock):
    """AlphaGo Zero's block: two 3x3 convolutions with a skip connection."""

    gain = _RESIDUAL_GAIN

    def forward(self, x: Tensor) -> Tensor:
        return self.second.forward_relu(self.forward_first_layer(x), x)


class InceptionBlock(nn.Module):
    """A residual block with branches whose receptive fields are 1x1, 3x3 and 5x5."""

    def __init__(self, channels: int, *, pooling: bool) -> None:
        super().__init__()
        half = channels // 2
        branch_5x5 = nn.Sequential(ConvNorm(channels, half, 3), nn.ReLU(), ConvNorm(half, half, 3))
        self.branches = nn.ModuleList(
            [ConvNorm(channels, half, 1), ConvNorm(channels, channels, 3), branch_5x5]
        )
        self.mix = ConvNorm(channels + 2 * half, channels, 1, _RESIDUAL_GAIN)
        self.board_bias = BoardBias(channels) if pooling else None

    def forward(self, x: Tensor) -> Tensor:
        residual = self.mix(torch.cat([branch(x) for branch in self.branches], 1).relu_())
        if self.board_bias is not None:
            residual = residual + self.board_bias(x)
        return (x + residual).relu_()


class TransformerBlock(nn.Module):
    """Pre-norm self-attention over all points, followed by an MLP.

    The positional encoding is a depthwise convolution, so no weight depends on the board size.
    `pooling` is ignored, because attention is already global.
    """

    def __init__(self, channels: int, *, pooling: bool) -> None:
        super().__init__()
        self.head_count = math.gcd(channels, max(1, channels // _ATTENTION_HEAD_DIM))
        # Positional encoding.
        self.place = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        # Layer norm and the query, key and value (QKV) projection.
        self.questions = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 3 * channels))
        # Attention output projection.
        self.answer = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 4 * channels),
            nn.ReLU(),
            nn.Linear(4 * channels, channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, rows, columns = x.shape
        tokens = (x + _RESIDUAL_GAIN * self.place(x)).flatten(2).transpose(1, 2)
        qkv = self.questions(tokens).reshape(batch, rows * columns, 3, self.head_count, -1)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.answer(attended.transpose(1, 2).flatten(2))
        tokens = tokens + self.mlp(tokens)
        return tokens.reshape(batch, rows, columns, channels).permute(0, 3, 1, 2)
