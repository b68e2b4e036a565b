"""The checkpoint file format. Its `TrainState` can be read without importing torch."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, Self

from go_engine.common.formats import Format, pack_archive, unpack_archive
from go_engine.network.shape import NetworkShape
from learner.settings import LearnerSettings

FORMAT = Format("checkpoint", 1)
_TENSORS_MEMBER = "tensors.pt"


class TrainState(NamedTuple):
    """The learner's counters since the start of the run."""

    steps: int = 0
    samples: int = 0  # summed over all ranks
    positions_used: float = 0.0  # self-play positions consumed, at the sample-to-insert ratio

    def advance(self, step_count: int, settings: LearnerSettings) -> "TrainState":
        """Return the counters after `step_count` more steps."""
        return TrainState(
            self.steps + step_count,
            self.samples + step_count * settings.batch * settings.ranks,
            self.positions_used + step_count * settings.positions_per_step,
        )


class Checkpoint(NamedTuple):
    train_state: TrainState
    tensors: bytes  # from torch.save: the weights, their moving average and the optimizer state
    shape: NetworkShape | None = None  # None without tensors, and in files of release 0.18

    def to_bytes(self) -> bytes:
        header = {
            "steps": self.train_state.steps,
            "samples": self.train_state.samples,
            "positions_used": self.train_state.positions_used,
            "network": self.shape and asdict(self.shape),
        }
        return pack_archive(FORMAT, header, {_TENSORS_MEMBER: self.tensors})

    @classmethod
    def from_bytes(cls, content: bytes, source: object = "the checkpoint") -> Self:
        """Parse `content`. Error messages refer to it as `source`."""
        header, members = unpack_archive(FORMAT, content, source)
        train_state = TrainState(header["steps"], header["samples"], header["positions_used"])
        shape = NetworkShape(**header["network"]) if header.get("network") else None
        return cls(train_state, members[_TENSORS_MEMBER], shape)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.from_bytes(path.read_bytes(), path)


NO_CHECKPOINT = Checkpoint(TrainState(), b"")
