"""A fixed dataset of stored games for offline training, with a held-out split."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.errors import KosumiError
from go_engine.rules.game import Game
from go_engine.rules.move_mask import MoveFilter, fill_move_mask
from go_engine.rules.symmetry import SYMMETRY_COUNT
from go_engine.search.tree import MASKED
from replay.encoding import pack_policy, pack_stones
from replay.history import add_history_rows
from replay.record import GameRecord
from replay.samples import Samples, build_samples
from replay.settings import ReplaySettings
from replay.shards import read_games, read_totals
from replay.window import ReplayWindow

HOLD_OUT_INTERVAL = 10
_UNLIMITED_WINDOW = {"window_limit": 2**62, "window_games": None}


class SampleIndices(NamedTuple):
    """Sampled positions and symmetries, which can be decoded for any set of input planes."""

    window: ReplayWindow
    indices: Array  # [batch_size] of indices into `window.ring`
    symmetries: Array  # [batch_size]

    def to_samples(self, plane_count: int) -> Samples:
        return build_samples(
            self.window.ring, self.indices, self.symmetries, self.window.board_size, plane_count
        )


class GameDataset:
    """Holds games of one board size in memory, with one in `hold_out_interval` held out."""

    def __init__(
        self,
        games: Iterable[GameRecord],
        board_size: int,
        settings: ReplaySettings,
        hold_out_interval: int = HOLD_OUT_INTERVAL,
    ) -> None:
        """Load the `games` of `board_size`. Only the value-target `settings` apply.

        Raises:
            KosumiError: if there are too few games to hold one out.
        """
        self._training = create_unlimited_window(board_size, settings)
        self._held_out = create_unlimited_window(board_size, settings)
        game_count = 0
        for game in games:
            if game.size == board_size and game.is_target.any():
                game_count += 1
                # The split is by game, because the positions of a game share its outcome.
                window = self._training if game_count % hold_out_interval else self._held_out
                window.add(add_history_rows(game))
        if game_count < hold_out_interval:
            raise KosumiError(
                f"there are {game_count} games on {board_size}x{board_size}, too few to train "
                f"on: the minimum is {hold_out_interval}"
            )

    def sample_indices(
        self, count: int, rng: np.random.Generator, held_out: bool = False
    ) -> SampleIndices:
        """Sample `count` training targets, with replacement, from one of the two splits."""
        window = self._held_out if held_out else self._training
        indices = window.sample_indices(count, window.total_row_count, rng)
        return SampleIndices(window, indices, rng.integers(SYMMETRY_COUNT, size=count))

    def batch_held_out(self, max_count: int, batch_size: int) -> list[SampleIndices]:
        """Return up to `max_count` distinct held-out targets, spread evenly over the games."""
        indices = np.flatnonzero(self._held_out.ring.metadata["is_target"])
        count = min(len(indices), max_count)
        indices = indices[np.arange(count) * len(indices) // count]
        return [
            SampleIndices(self._held_out, batch, np.zeros_like(batch))
            for batch in np.array_split(indices, math.ceil(count / batch_size))
        ]


def create_unlimited_window(board_size: int, settings: ReplaySettings) -> ReplayWindow:
    """Return a window that keeps every game, with the value targets of `settings`."""
    return ReplayWindow(board_size, settings.model_copy(update=_UNLIMITED_WINDOW))


def read_newest_games(directory: Path, count: int) -> Iterator[GameRecord]:
    """Return the last `count` games, oldest first, excluding any that a writer appends later."""
    game_count = read_totals(directory).game_count
    return (game for index, game in read_games(directory, game_count - count) if index < game_count)


def apply_move_filter(record: GameRecord, move_filter: MoveFilter) -> GameRecord:
    """Return `record` with the move masks of `move_filter`, and without the search's policies."""
    rows = record.rows.copy()
    game = record.to_game(len(record.start.moves))
    pack_positions(game, record.moves.tolist(), move_filter, rows[:-1])
    return dataclasses.replace(record, rows=rows)


def pack_positions(game: Game, moves: Sequence[int], move_filter: MoveFilter, rows: Array) -> Array:
    """Play `moves` in `game`, and pack the position before each into `rows`.

    The policy target is the move played, or uniform if `move_filter` excludes that move.
    Returns [move_count] of bool: whether `move_filter` allows each move.
    """
    filter_record = move_filter.to_record()
    move_mask = np.empty(game.pass_move + 1, np.bool_)
    is_allowed = np.empty(len(moves), np.bool_)
    for index, (row, move) in enumerate(zip(rows, moves, strict=True)):
        fill_move_mask(game.board, game.history, filter_record, move_mask)
        is_allowed[index] = move_mask[move]
        policy = np.where(move_mask, np.float32(not move_mask[move]), np.float32(MASKED))
        if move_mask[move]:
            policy[move] = 1
        pack_stones(game.board, game.board.stones, row)
        pack_policy(policy, row)
        game.play(move, superko=False)
    return is_allowed
