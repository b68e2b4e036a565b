"""The interface that every inference backend implements."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from go_engine.common.arrays import Array
from go_engine.model_io.model_file import Model

BackendName = Literal["auto", "int8", "cpu", "cuda", "mps"]
"""`int8` runs the quantized ONNX graph on the CPU. `cpu`, `cuda` and `mps` are torch devices."""


class Prediction(NamedTuple):
    """The network's outputs for the side to move, as contiguous float32 arrays."""

    policy: Array  # [batch, area + 1] logits; the last is the pass
    value: Array  # [batch] in [-1, 1]
    ownership: Array  # [batch, area] in [-1, 1], or [batch, 0] without an ownership head
    score: Array  # [batch, 2]: the mean lead after komi and its standard deviation, or [batch, 0]

    @classmethod
    def from_outputs(cls, *outputs: Array) -> Self:
        """Return a prediction from its leading fields. The others are [batch, 0]."""
        missing = np.empty((len(outputs[0]), 0), np.float32)
        return cls._make([*outputs, *[missing] * (len(cls._fields) - len(outputs))])

    def find_non_finite_output(self) -> str | None:
        """Return the name of the first output that contains NaN or infinity, or None."""
        outputs = zip(self._fields, self, strict=True)
        return next((name for name, output in outputs if not np.isfinite(output).all()), None)


class InferenceFn(Protocol):
    def __call__(self, planes: Array) -> Prediction:
        """Evaluate int8 `planes` of shape [batch, plane_count, board_size, board_size]."""


class Backend(InferenceFn, Protocol):
    """A loaded model. Calling it accepts any batch size and any board size that it supports."""

    def create_runners(self, thread_count: int, max_batch_size: int) -> Sequence[InferenceFn]:
        """Return `thread_count` inference functions, one per thread.

        Each accepts up to `max_batch_size` positions at the model's board size. The returned
        arrays may share a buffer that the function's next call overwrites.
        """

    def load_weights(self, model: Model) -> None:
        """Switch the backend and its runners to `model`, which has the same architecture.

        No runner may be running during this call.
        """
