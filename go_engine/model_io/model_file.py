"""The model file: a zip archive of the spec, the weights and an ONNX graph.

Loading a model file never runs code from it.
"""

import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.errors import CorruptFileError, KosumiError
from go_engine.common.files import write_atomically
from go_engine.common.formats import (
    Format,
    convert_parse_errors,
    open_uncompressed_zip,
    pack_archive,
    read_archive_header,
    unpack_archive,
)
from go_engine.network.architecture import Architecture
from go_engine.network.spec import ModelSpec

FORMAT = Format("model", 2)
SUFFIX = ".kosumi"

_TRAINING_FORMAT = Format("training record", 1)
_WEIGHTS_ENTRY = "weights.npz"
_GRAPH_ENTRY = "int8.onnx"
_TRAINING_ENTRY = "training.json"
_MAX_FILE_BYTES = 4 * 2**30  # the largest preset takes 0.8 GB


class TrainingRecord(NamedTuple):
    """The training state that another run needs to continue from a model."""

    step_count: int  # optimizer steps since random initialization
    settings: dict[str, Any]  # by dotted key

    def to_bytes(self) -> bytes:
        fields = {"steps": self.step_count, "settings": self.settings}
        return json.dumps(_TRAINING_FORMAT.add_header(fields)).encode()

    @classmethod
    def from_bytes(cls, content: bytes, source: object) -> Self:
        fields = _TRAINING_FORMAT.strip_header(json.loads(content), source)
        return cls(int(fields["steps"]), dict(fields["settings"]))


@dataclass(frozen=True)
class Model:
    """A network in a form that can be stored, sent and run without torch."""

    spec: ModelSpec
    weights: dict[str, Array]  # the state dict; empty if the model was read from an ONNX file
    graph: bytes  # serialized ONNX for CPU inference, normally with an int8 trunk
    training: TrainingRecord | None = None

    @property
    def is_trained(self) -> bool:
        """Whether the weights have had a training step."""
        # Batch norm's running mean is 0 until the first step.
        return bool(self.weights["trunk.0.norm.running_mean"].any())

    def with_size(self, size: int) -> Self:
        """Return this model for board size `size`, or raise KosumiError if it is unsupported."""
        self.spec.check_size(size)
        return replace(self, spec=self.spec.model_copy(update={"size": size}))

    def require_weights(self) -> None:
        """Raise KosumiError if the model was read from an ONNX file."""
        if not self.weights:
            raise KosumiError(
                "an ONNX file supports only inference, on the int8 backend: "
                "use the model file that it was exported from"
            )

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **self.weights)
        entries = {_WEIGHTS_ENTRY: buffer.getvalue(), _GRAPH_ENTRY: self.graph}
        if self.training is not None:
            entries[_TRAINING_ENTRY] = self.training.to_bytes()
        return pack_archive(FORMAT, self.spec.model_dump(), entries)

    @classmethod
    def from_bytes(cls, content: bytes, source: object = "the model") -> Self:
        """Parse a model file, or raise a KosumiError that names `source` if it is invalid."""
        header, entries = unpack_archive(FORMAT, content, source)
        with convert_parse_errors(f"{source} is corrupt"):
            spec = ModelSpec.model_validate(header)
            weights = _parse_weights(entries[_WEIGHTS_ENTRY], spec.network)
            training = None
            if _TRAINING_ENTRY in entries:
                training = TrainingRecord.from_bytes(entries[_TRAINING_ENTRY], source)
        return cls(spec, weights, entries[_GRAPH_ENTRY], training)

    def save(self, path: Path) -> None:
        """Write the model file atomically."""
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model file, or raise KosumiError if it is missing or invalid."""
        if not path.is_file():
            raise KosumiError(f"there is no model file at {path}")
        header = read_archive_header(FORMAT, path)
        with convert_parse_errors(f"{path} is corrupt"):
            spec = ModelSpec.model_validate(header)
        _check_file_size(path, spec.network)
        return cls.from_bytes(path.read_bytes(), path)


def _check_file_size(path: Path, architecture: Architecture) -> None:
    """Reject, without reading it, a file that is far larger than `architecture` needs."""
    # A block has at most 24 * channels**2 weights, each stored as 8 bytes in up to two networks.
    trunk_bytes = 512 * (architecture.blocks + 2) * architecture.channels**2
    max_bytes = min(128 * 2**20 + trunk_bytes, _MAX_FILE_BYTES)
    if (byte_count := path.stat().st_size) > max_bytes:
        raise CorruptFileError(
            f"{path} has {byte_count:,} bytes, but the limit for a "
            f"{architecture.blocks}x{architecture.channels} network is {max_bytes:,}"
        )


def _parse_weights(content: bytes, architecture: Architecture) -> dict[str, Array]:
    """Parse an npz file, in memory proportional to its length."""
    with open_uncompressed_zip(io.BytesIO(content)) as archive:
        try:
            weights = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                for name in archive.namelist()
            }
        except MemoryError:  # an array's header can state any shape
            raise ValueError("an array does not fit in memory") from None
    # Otherwise a small file could make torch allocate the largest network.
    min_count = architecture.blocks * architecture.channels**2
    if (weight_count := sum(array.size for array in weights.values())) < min_count:
        raise ValueError(f"{weight_count:,} weights are too few for its architecture")
    return weights
