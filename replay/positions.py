"""Random access to the training positions in a run's shards, without loading them into memory."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from go_engine.common.arrays import Array
from go_engine.rules.board import BLACK
from replay.dataset import create_unlimited_window
from replay.history import add_history_rows
from replay.samples import build_samples, has_history_planes
from replay.settings import ReplaySettings
from replay.shards import Shard, locate_games, read_game_at

type PositionArrays = dict[str, Array]

_DECODE_BATCH_SIZE = 256  # bounds memory, because each position may need its own game
_GAME_ENTRY = np.dtype(
    [("game_index", "i8"), ("shard_index", "i4"), ("offset", "i8"), ("position_count", "i4")]
)


class PositionDataset:
    """The positions of one board size that the learner trains on, oldest first.

    This is a map-style dataset for torch's `DataLoader`. Only an index of the games is held in
    memory. docs/data.md describes the arrays of a position.
    """

    def __init__(
        self,
        shard_paths: Sequence[Path],
        games: Array,  # [game_count] of _GAME_ENTRY
        board_size: int,
        plane_count: int,
        settings: ReplaySettings,
    ) -> None:
        self.board_size = board_size
        self.game_count = len(games)
        self._shard_paths = shard_paths
        self._games = games
        self._game_starts = np.cumulative_sum(games["position_count"], include_initial=True)
        self._plane_count = plane_count
        self._settings = settings

    def __len__(self) -> int:
        return int(self._game_starts[-1])

    def __getitem__(self, index: int | slice) -> PositionArrays:
        """Return one position, or a slice of positions with a leading batch axis."""
        indices = range(len(self))[index]
        if isinstance(indices, range):
            return self._decode_positions(np.array(indices, np.int64))
        return self.__getitems__([indices])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[PositionArrays]:
        """Return several positions, reading each game once. `DataLoader` calls this per batch."""
        return list(self._iterate_positions(range(len(self))[index] for index in indices))

    def __iter__(self) -> Iterator[PositionArrays]:
        return self._iterate_positions(range(len(self)))

    def _iterate_positions(self, indices: Iterable[int]) -> Iterator[PositionArrays]:
        for batch in itertools.batched(indices, _DECODE_BATCH_SIZE):
            arrays = self._decode_positions(np.array(batch))
            for row in range(len(batch)):
                yield {name: array[row] for name, array in arrays.items()}

    def _decode_positions(self, indices: Array) -> PositionArrays:
        """Decode through a replay window, so that the arrays equal the learner's samples."""
        entry_indices = self._game_starts.searchsorted(indices, "right") - 1
        unique_entry_indices, window_game_indices = np.unique(entry_indices, return_inverse=True)
        games = self._games[unique_entry_indices]
        window = create_unlimited_window(self.board_size, self._settings)
        margins = []
        for game in games:
            record = read_game_at(self._shard_paths[game["shard_index"]], int(game["offset"]))
            window.add(
                add_history_rows(record) if has_history_planes(self._plane_count) else record
            )
            margins.append(record.margin)

        window_starts = np.cumulative_sum(games["position_count"], include_initial=True)
        indices_in_game = indices - self._game_starts[entry_indices]
        target_rows = np.flatnonzero(window.ring.metadata["is_target"])
        rows = target_rows[window_starts[window_game_indices] + indices_in_game]
        samples = build_samples(
            window.ring, rows, np.zeros_like(rows), self.board_size, self._plane_count
        )
        signs = np.where(window.ring.metadata["to_move"][rows] == BLACK, 1, -1)
        return {
            "planes": samples.planes,
            "policy": samples.policy,
            "outcome": (signs * np.sign(margins)[window_game_indices]).astype(np.float32),
            "value_target": samples.value,
            "ownership": samples.ownership,
            "score_target": samples.score,
            "is_scored": samples.is_scored,
            "move_mask": samples.move_mask,
            "game_index": games["game_index"][window_game_indices],
        }


def index_positions(
    shards: Iterable[Shard],
    game_indices: Container[int],
    plane_count: int,
    settings: ReplaySettings,
) -> dict[int, PositionDataset]:
    """Return the positions of the games with `game_indices`, by board size, largest first."""
    shard_paths = []
    entries = defaultdict(list)  # by board size: one array for each shard
    for shard_index, shard in enumerate(shards):
        shard_paths.append(shard.path)
        shard_entries = defaultdict(list)
        for index, (offset, record) in enumerate(locate_games(shard.path), shard.start.game_count):
            if index in game_indices:
                position_count = np.count_nonzero(record.is_target)
                shard_entries[record.size].append((index, shard_index, offset, position_count))
        for board_size, rows in shard_entries.items():
            entries[board_size].append(np.array(rows, _GAME_ENTRY))
    return {
        size: PositionDataset(shard_paths, np.concatenate(arrays), size, plane_count, settings)
        for size, arrays in sorted(entries.items(), reverse=True)
    }
