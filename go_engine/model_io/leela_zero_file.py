"""Parses Leela Zero's weight files, without importing torch.

A file has a version line, then one tensor per line as text. A convolution takes four lines
(weights, biases, batch norm means and variances), and a linear layer two (weights and biases).
"""

import gzip
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.formats import convert_parse_errors
from go_engine.network.architecture import MAX_BLOCKS, MAX_CHANNELS, MAX_HEAD_UNITS, Architecture
from go_engine.network.features import LEELA_PLANE_COUNT
from go_engine.network.spec import ModelSpec
from go_engine.rules.board import MAX_SIZE
from go_engine.rules.move_mask import MoveFilter

GZIP_MAGIC = b"\x1f\x8b"
FIRST_TENSOR_LINE = 2

_KERNEL_AREA = 9
_TENSORS_PER_CONVOLUTION = 4
_TENSORS_PER_BLOCK = 2 * _TENSORS_PER_CONVOLUTION
_HEAD_TENSOR_COUNT = 14
_STEM_AND_HEAD_TENSOR_COUNT = _TENSORS_PER_CONVOLUTION + _HEAD_TENSOR_COUNT

_MAX_WEIGHT_COUNT = 500_000_000
_MAX_CHARACTERS_PER_WEIGHT = 32
_MAX_TENSOR_COUNT = _STEM_AND_HEAD_TENSOR_COUNT + _TENSORS_PER_BLOCK * MAX_BLOCKS
_MAX_LINE_COUNT = 4 * _MAX_TENSOR_COUNT  # including blank lines
_MAX_HEAD_TENSOR_SIZE = MAX_SIZE**2 * MAX_HEAD_UNITS
# Trained weights compress by a factor of about 3, and a run of zeros by 1,000.
_MAX_COMPRESSION_RATIO = 100
_UNCHECKED_CHARACTER_COUNT = 2**23
_CHUNK_CHARACTER_COUNT = 2**20


class WeightFile(NamedTuple):
    path: Path
    spec: ModelSpec  # as the sizes of the tensors imply
    tensors: list[Array]  # flat float32, in file order


def read_weight_file(path: Path) -> WeightFile:
    """Read a plain or gzipped file, or raise CorruptFileError if it is invalid or oversized."""
    with (
        path.open("rb") as file,
        convert_parse_errors(f"{path} is not a valid Leela Zero network"),
    ):
        reader = _LineReader(file)
        version = reader.read_line(_CHUNK_CHARACTER_COUNT).strip()
        if version not in ("1", "2"):
            raise ValueError(f"the version line is {version[:20]!r}, expected 1 or 2")
        tensors = list(_parse_tensors(reader))
        spec = _infer_spec(tensors, value_for_black=version == "2")
        _check_trunk_sizes(tensors, spec.network.channels)
        return WeightFile(path, spec, tensors)


def create_architecture(
    block_count: int, channel_count: int, hidden_size: int, value_for_black: bool
) -> Architecture:
    return Architecture(
        blocks=block_count,
        channels=channel_count,
        planes="leela",
        heads="dense",
        head_units=hidden_size,
        pooling_every=0,
        value_for_black=value_for_black,
    )


class _LineReader:
    """Reads lines in chunks, so that it stops at a limit before it has used much memory."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        is_gzip = file.peek().startswith(GZIP_MAGIC)
        self._text = io.TextIOWrapper(gzip.GzipFile(fileobj=file) if is_gzip else file, "utf-8-sig")
        self._character_count = 0
        self._line_count = 0

    def read_line(self, max_length: int) -> str:
        """Return the next line that is not blank, or "" at the end of the file."""
        while (line := self._read_any_line(max_length)).isspace():
            pass
        return line

    def _read_any_line(self, max_length: int) -> str:
        self._line_count += 1
        if self._line_count > _MAX_LINE_COUNT:
            raise ValueError(f"it has over {_MAX_LINE_COUNT:,} lines")
        max_character_count = self._character_count + max_length
        chunks = [self._read_chunk()]
        while chunks[-1] and not chunks[-1].endswith("\n"):
            if self._character_count > max_character_count:
                raise ValueError(f"line {self._line_count} has over {max_length:,} characters")
            chunks.append(self._read_chunk())
        return "".join(chunks)

    def _read_chunk(self) -> str:
        chunk = self._text.readline(_CHUNK_CHARACTER_COUNT)
        self._character_count += len(chunk)
        max_count = _UNCHECKED_CHARACTER_COUNT + _MAX_COMPRESSION_RATIO * self._file.tell()
        if self._character_count > max_count:
            raise ValueError(f"it expands to over {_MAX_COMPRESSION_RATIO} times its size")
        return chunk


def _parse_tensors(reader: _LineReader) -> Iterator[Array]:
    """Yield each line after the version line as a flat float32 array."""
    weights_per_stem_channel = LEELA_PLANE_COUNT * _KERNEL_AREA
    max_size = weights_per_stem_channel * MAX_CHANNELS
    weight_count = 0
    line_number = FIRST_TENSOR_LINE
    while line := reader.read_line(_MAX_CHARACTERS_PER_WEIGHT * max_size):
        values = _parse_line(line, line_number)
        if len(values) > max_size:
            raise ValueError(f"line {line_number} has over {max_size:,} numbers")
        if line_number == FIRST_TENSOR_LINE:
            channel_count = math.ceil(len(values) / weights_per_stem_channel)
            max_size = max(_KERNEL_AREA * channel_count**2, _MAX_HEAD_TENSOR_SIZE)
        weight_count += len(values)
        if weight_count > _MAX_WEIGHT_COUNT or line_number - FIRST_TENSOR_LINE >= _MAX_TENSOR_COUNT:
            raise ValueError(f"it has over {MAX_BLOCKS} blocks or {_MAX_WEIGHT_COUNT:,} weights")
        yield values
        line_number += 1


def _parse_line(line: str, line_number: int) -> Array:
    try:
        values = np.fromstring(line, np.float32, sep=" ")
    except ValueError:
        raise ValueError(f"line {line_number} is not all numbers") from None
    if not np.isfinite(values).all():
        raise ValueError(f"line {line_number} has a number that is not finite")
    return values


def _infer_spec(tensors: Sequence[Array], value_for_black: bool) -> ModelSpec:
    block_count, remainder = divmod(len(tensors) - _STEM_AND_HEAD_TENSOR_COUNT, _TENSORS_PER_BLOCK)
    if block_count < 1 or remainder:
        raise ValueError(
            f"it has {len(tensors)} lines of weights, "
            f"expected {_STEM_AND_HEAD_TENSOR_COUNT} plus {_TENSORS_PER_BLOCK} per block"
        )
    # Each size is the length of a bias vector.
    channel_count = len(tensors[1])
    move_count = len(tensors[-9])
    hidden_size = len(tensors[-3])
    return ModelSpec(
        size=math.isqrt(move_count - 1),
        network=create_architecture(block_count, channel_count, hidden_size, value_for_black),
        candidates=MoveFilter(keep_eyes=False, pass_after=0),
        play_temperature=1,
    )


def _check_trunk_sizes(tensors: Sequence[Array], channel_count: int) -> None:
    """Check the blocks' kernels before they are allocated, because the file may be much smaller."""
    expected_size = _KERNEL_AREA * channel_count**2
    step = _TENSORS_PER_CONVOLUTION
    for index in range(step, len(tensors) - _HEAD_TENSOR_COUNT, step):
        if (size := len(tensors[index])) != expected_size:
            raise ValueError(
                f"line {FIRST_TENSOR_LINE + index} has {size} numbers, not {expected_size}"
            )
