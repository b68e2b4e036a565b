"""Stores games on disk in append-only shard files.

A shard's name gives the numbers of games and positions before it, so the totals require reading
only the last shard. A shard is a sequence of frames. Each has a magic number, the payload's length,
the payload's CRC-32, and the payload, which is one serialized GameRecord.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from go_engine.common.errors import CorruptFileError
from go_engine.common.files import sync_directory
from replay.record import GameRecord

SHARD_BYTES = 16 * 2**20
_MAGIC = b"\x89KSG"
_FRAME_HEADER = struct.Struct("<4sII")
_SHARD_NAME = re.compile(r"(\d+)-(\d+)\.shard")


class GameTotals(NamedTuple):
    game_count: int = 0
    position_count: int = 0

    def with_records(self, records: Sequence[GameRecord]) -> "GameTotals":
        """Return these totals plus the games and positions of `records`."""
        position_count = sum(len(record.moves) for record in records)
        return GameTotals(self.game_count + len(records), self.position_count + position_count)


class Shard(NamedTuple):
    start: GameTotals  # the totals of all earlier shards
    path: Path


class ShardContents(NamedTuple):
    records: list[GameRecord]
    end_offset: int  # of the last valid frame
    corrupt_byte_count: int


def get_shard_name(start: GameTotals) -> str:
    return f"{start.game_count:011}-{start.position_count:013}.shard"


def list_shards(directory: Path, start_index: int = 0) -> list[Shard]:
    """Return the shards in `directory` with the games from `start_index` on, oldest first."""
    shards = sorted(
        Shard(GameTotals(*map(int, match.groups())), path)
        for path in directory.glob("*.shard")
        if (match := _SHARD_NAME.fullmatch(path.name))
    )
    older_count = sum(shard.start.game_count <= start_index for shard in shards[1:])
    return shards[older_count:]


def read_shard(path: Path) -> ShardContents:
    """Read every valid frame."""
    payloads, end_offset, corrupt_byte_count = _split_frames(path.read_bytes())
    records = list(map(GameRecord.from_bytes, payloads.values()))
    return ShardContents(records, end_offset, corrupt_byte_count)


def locate_games(path: Path) -> Iterator[tuple[int, GameRecord]]:
    """Yield the offset and the game of every valid frame."""
    payloads, _, _ = _split_frames(path.read_bytes())
    return ((offset, GameRecord.from_bytes(payload)) for offset, payload in payloads.items())


def read_game_at(path: Path, offset: int) -> GameRecord:
    """Read the frame at an `offset` that `locate_games` has yielded."""
    with path.open("rb") as file:
        file.seek(offset)
        _, length, _ = _FRAME_HEADER.unpack(file.read(_FRAME_HEADER.size))
        return GameRecord.from_bytes(file.read(length))


def check_shard(path: Path, is_growing: bool = False) -> None:
    """Raise CorruptFileError for an invalid frame, unless it ends a shard that `is_growing`."""
    content = path.read_bytes()
    _, end_offset, corrupt_byte_count = _split_frames(content)
    if is_growing:
        corrupt_byte_count -= len(content) - end_offset
    if corrupt_byte_count:
        raise CorruptFileError(_describe_corruption(path, corrupt_byte_count))


def read_games(directory: Path, start_index: int = 0) -> Iterator[tuple[int, GameRecord]]:
    """Yield the stored games from `start_index` on, with their indices.

    A writer may append to `directory` concurrently.
    """
    for shard in list_shards(directory, start_index):
        games = enumerate(read_shard(shard.path).records, shard.start.game_count)
        yield from ((index, record) for index, record in games if index >= start_index)


def read_totals(directory: Path) -> GameTotals:
    """Return the totals of all games ever stored, including those that retention has deleted."""
    if not (shards := list_shards(directory)):
        return GameTotals()
    return shards[-1].start.with_records(read_shard(shards[-1].path).records)


class ShardWriter:
    """Appends games to a directory of shards. A directory must have at most one writer."""

    def __init__(self, directory: Path, shard_bytes: int = SHARD_BYTES) -> None:
        """Open `directory`. A new shard starts once the last one has at least `shard_bytes`."""
        self.directory = directory
        self.totals = GameTotals()
        self.problems: list[str] = []  # describes any corruption that was recovered from
        self._shard_bytes = shard_bytes
        self._shards = list_shards(directory)
        if self._shards:
            self._recover_shard(self._shards[-1])

    def append(self, records: Sequence[GameRecord], payloads: Sequence[bytes] = ()) -> None:
        """Write `records` and sync them to disk. If this raises OSError, none of them is stored.

        A caller that has the serialized records can pass them as `payloads`.
        """
        payloads = payloads or [record.to_bytes() for record in records]
        frames = b"".join(part for payload in payloads for part in _encode_frame(payload))
        if not self._shards or self._shards[-1].path.stat().st_size >= self._shard_bytes:
            self._create_shard()
        path = self._shards[-1].path
        original_length = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(frames)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            os.truncate(path, original_length)
            raise OSError(error.errno, error.strerror, str(path)) from error
        self.totals = self.totals.with_records(records)

    def read_newest(self, position_count: int) -> Iterator[GameRecord]:
        """Yield, oldest first, all games of the shards with the last `position_count` positions."""
        for shard in self._shards[self._count_older_shards(0, position_count) :]:
            contents = read_shard(shard.path)
            if contents.corrupt_byte_count:
                self.problems.append(_describe_corruption(shard.path, contents.corrupt_byte_count))
            yield from contents.records

    def apply_retention(self, game_count: int, position_count: int) -> None:
        """Keep only the shards with the last `game_count` games or `position_count` positions."""
        for _ in range(self._count_older_shards(game_count, position_count)):
            self._shards.pop(0).path.unlink(missing_ok=True)

    def _recover_shard(self, last_shard: Shard) -> None:
        """Restore the totals, and remove any partial frame that an interrupted write left."""
        path = last_shard.path
        contents = read_shard(path)
        self.totals = last_shard.start.with_records(contents.records)
        if trailing_byte_count := path.stat().st_size - contents.end_offset:
            os.truncate(path, contents.end_offset)
            self.problems.append(
                f"truncated {trailing_byte_count} bytes of an incomplete game from {path}"
            )

    def _count_older_shards(self, game_count: int, position_count: int) -> int:
        """Count the shards before the last `game_count` games and `position_count` positions."""
        return sum(
            next_shard.start.game_count <= self.totals.game_count - game_count
            and next_shard.start.position_count <= self.totals.position_count - position_count
            for next_shard in self._shards[1:]
        )

    def _create_shard(self) -> None:
        path = self.directory / get_shard_name(self.totals)
        path.touch()
        sync_directory(self.directory)
        self._shards.append(Shard(self.totals, path))


def _split_frames(content: bytes) -> tuple[dict[int, bytes], int, int]:
    """Return the valid payloads by frame offset, their end offset, and the number of other bytes.

    After a corrupt frame, reading resumes at the next magic number.
    """
    payloads = {}
    offset = end_offset = valid_byte_count = 0
    while 0 <= offset <= len(content) - _FRAME_HEADER.size:
        magic, length, checksum = _FRAME_HEADER.unpack_from(content, offset)
        payload_offset = offset + _FRAME_HEADER.size
        payload = content[payload_offset : payload_offset + length]
        if magic == _MAGIC and 0 < length == len(payload) and zlib.crc32(payload) == checksum:
            payloads[offset] = payload
            valid_byte_count += _FRAME_HEADER.size + length
            offset = end_offset = payload_offset + length
        else:
            offset = content.find(_MAGIC, offset + 1)
    return payloads, end_offset, len(content) - valid_byte_count


def _describe_corruption(path: Path, byte_count: int) -> str:
    return f"{path} has {byte_count:,} corrupt bytes; the games in them are skipped"


def _encode_frame(payload: bytes) -> tuple[bytes, bytes]:
    return _FRAME_HEADER.pack(_MAGIC, len(payload), zlib.crc32(payload)), payload
