"""Training samples as tensors on the learner's device."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from replay.samples import Samples


class Batch(NamedTuple):
    """The fields of `Samples`, as tensors.

    A copy to a GPU synchronizes with it, so the trainer copies the samples of many steps at once
    and splits them on the device.
    """

    planes: Tensor  # [batch, plane_count, board_size, board_size]
    move_mask: Tensor  # [batch, area + 1]
    policy: Tensor  # [batch, area + 1]
    value: Tensor  # [batch]
    ownership: Tensor  # [batch, area]
    is_scored: Tensor  # [batch]
    score: Tensor  # [batch]
    final_score: Tensor  # [batch]

    @classmethod
    def from_samples(cls, samples: Samples, device: torch.device) -> Self:
        return cls._make(torch.tensor(array, device=device) for array in samples)

    @property
    def batch_size(self) -> int:
        return len(self.value)

    def split(self, batch_size: int) -> list[Self]:
        """Return batches of `batch_size` samples. The last one may be smaller."""
        return self._split_fields(lambda field: field.split(batch_size))

    def split_evenly(self, max_batch_size: int) -> list[Self]:
        """Return the fewest batches of at most `max_batch_size`, whose sizes differ by 0 or 1."""
        batch_count = math.ceil(self.batch_size / max_batch_size)
        return self._split_fields(lambda field: field.tensor_split(batch_count))

    def _split_fields(self, split_field: Callable[[Tensor], Sequence[Tensor]]) -> list[Self]:
        return [type(self)(*fields) for fields in zip(*map(split_field, self), strict=True)]
