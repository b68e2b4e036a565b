"""Decodes packed rows into training samples, with the rules and encoder that self-play uses."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.network.features import HISTORY_PLANE_COUNT, LEELA_PLANE_COUNT, encode_features
from go_engine.rules.board import (
    BLACK,
    HISTORY_LENGTH,
    WHITE,
    Board,
    add_stone,
    clear_board,
    get_cell,
    get_opponent,
)
from go_engine.rules.symmetry import transform_point
from replay.encoding import SYMBOL_PROBABILITIES, ZERO_PROBABILITY_SYMBOL, get_symbol
from replay.window import PositionMetadata, RingBuffer


class Samples(NamedTuple):
    """A batch of network inputs and targets, from the perspective of the player to move.

    All arrays of one sample have the same symmetry applied.
    """

    planes: Array  # [batch_size, plane_count, board_size, board_size] of int8
    move_mask: Array  # [batch_size, area + 1] of bool
    policy: Array  # [batch_size, area + 1] of probabilities
    value: Array  # [batch_size] in [-1, 1]
    ownership: Array  # [batch_size, area] of -1, 0 and 1
    is_scored: Array  # [batch_size] of bool; false if resigned: ownership and score are unknown
    score: Array  # [batch_size]: the target for the expected lead by area, without komi
    final_score: Array  # [batch_size]: that lead at the end of the game

    @property
    def batch_size(self) -> int:
        return len(self.value)

    def split(self, chunk_size: int) -> Iterator["Samples"]:
        """Yield consecutive views of up to `chunk_size` samples."""
        for start in range(0, self.batch_size, chunk_size):
            yield Samples(*(array[start : start + chunk_size] for array in self))

    def compute_policy_flatness(self) -> float:
        """Return the policy targets' entropy over its maximum: 1 for uniform targets."""
        entropy = -np.sum(self.policy * np.log(self.policy.clip(min=1e-30)))
        max_entropy = np.log(self.move_mask.sum(1)).sum()
        return float(entropy / max(max_entropy, 1e-9))


class PackedSamples(NamedTuple):
    """Sampled positions in their stored encoding, which is cheap to gather and to send."""

    # [batch_size, history_length + 1, row_bytes]: the position, the earlier ones, the final owners.
    # As two arrays, malloc would return their pages to the system after every call.
    rows: Array
    metadata: Array  # [batch_size] of PositionMetadata
    symmetries: Array  # [batch_size]
    board_size: int
    plane_count: int

    @property
    def batch_size(self) -> int:
        return len(self.symmetries)

    def decode(self, start: int = 0, stop: int | None = None) -> Samples:
        """Decode the samples from index `start` to `stop`. The kernel releases the GIL."""
        # Copy, because Numba would compile the kernels again for read-only arrays.
        arrays = (np.array(array[start:stop]) for array in self[:3])
        packed = PackedSamples._make([*arrays, self.board_size, self.plane_count])
        batch_size = packed.batch_size
        area = self.board_size**2
        samples = Samples(
            planes=np.empty((batch_size, self.plane_count, area), np.int8),
            move_mask=np.empty((batch_size, area + 1), np.bool_),
            policy=np.empty((batch_size, area + 1), np.float32),
            value=np.empty(batch_size, np.float32),
            ownership=np.empty((batch_size, area), np.int8),
            is_scored=np.empty(batch_size, np.bool_),
            score=np.empty(batch_size, np.float32),
            final_score=np.empty(batch_size, np.float32),
        )
        _fill_samples(samples, packed, Board.new(), np.empty(area + 1, np.bool_))
        samples.ownership.sum(1, out=samples.final_score)
        planes = samples.planes.reshape(batch_size, self.plane_count, *[self.board_size] * 2)
        return samples._replace(planes=planes)


def gather_samples(
    ring: RingBuffer, indices: Array, symmetries: Array, board_size: int, plane_count: int
) -> PackedSamples:
    """Copy from `ring` what decoding `indices` under `symmetries` needs. Both are [batch_size]."""
    ages = np.arange(HISTORY_LENGTH if has_history_planes(plane_count) else 1)
    metadata = ring.metadata.take(indices)
    final_indices = indices + metadata["remaining_move_count"]
    row_indices = np.column_stack([indices[:, None] - ages, final_indices])
    return PackedSamples(
        rows=ring.rows.take(row_indices, axis=0, mode="wrap"),
        metadata=metadata,
        symmetries=symmetries,
        board_size=board_size,
        plane_count=plane_count,
    )


def build_samples(
    ring: RingBuffer, indices: Array, symmetries: Array, board_size: int, plane_count: int
) -> Samples:
    """Decode the rows of `ring` at `indices` under `symmetries`, both of shape [batch_size]."""
    return gather_samples(ring, indices, symmetries, board_size, plane_count).decode()


@jit
def has_history_planes(plane_count: int) -> bool:
    """Return whether the feature set with `plane_count` planes encodes earlier positions."""
    return plane_count in (HISTORY_PLANE_COUNT, LEELA_PLANE_COUNT)


@jit
def _fill_samples(
    samples: Samples, packed: PackedSamples, scratch_board: Board, scratch_mask: Array
) -> None:
    for index, symmetry in enumerate(packed.symmetries):
        metadata = packed.metadata[index]
        _restore_turn_state(scratch_board, packed.board_size, metadata)
        # Restore only the part of the board that this set of planes reads.
        if has_history_planes(packed.plane_count):
            _restore_stone_history(scratch_board, packed.rows[index], metadata.history_length)
        else:
            _restore_stones(scratch_board, packed.rows[index, 0], scratch_mask)
        encode_features(scratch_board, scratch_mask, symmetry, samples.planes[index])
        _fill_targets(samples, packed, index, scratch_board)


@jit
def _restore_turn_state(board: Board, board_size: int, metadata: PositionMetadata) -> None:
    """Clear `board`, then restore its komi, its player to move and its last two moves."""
    clear_board(board, board_size, metadata.komi_half_points / 2)
    board.to_move = metadata.to_move
    board.last_move = metadata.last_move
    board.move_before_last = metadata.move_before_last
    board.consecutive_pass_count = metadata.last_move == board.area


@jit
def _restore_stones(board: Board, row: Array, move_mask: Array) -> None:
    """Add the stones of `row` to `board`, and fill `move_mask` for all moves except the pass."""
    for board_row in range(board.width):
        for column in range(board.width):
            move = board_row * board.width + column
            symbol = get_symbol(row, move)
            move_mask[move] = symbol >= ZERO_PROBABILITY_SYMBOL
            if BLACK <= symbol <= WHITE:
                add_stone(board, get_cell(board_row, column), symbol)


@jit
def _restore_stone_history(board: Board, rows: Array, history_length: int) -> None:
    for age in range(history_length):
        row = rows[age]
        for board_row in range(board.width):
            for column in range(board.width):
                symbol = get_symbol(row, board_row * board.width + column)
                colour = symbol * (symbol <= WHITE)
                board.stone_history[get_cell(board_row, column)] |= colour << (2 * age)


@jit
def _fill_targets(samples: Samples, packed: PackedSamples, sample_index: int, board: Board) -> None:
    metadata = packed.metadata[sample_index]
    symmetry = packed.symmetries[sample_index]
    row = packed.rows[sample_index, 0]
    final_row = packed.rows[sample_index, -1]
    board_size = board.width
    policy = samples.policy[sample_index]
    move_mask = samples.move_mask[sample_index]
    pass_symbol = get_symbol(row, board.area)
    policy[board.area] = SYMBOL_PROBABILITIES[pass_symbol]
    move_mask[board.area] = pass_symbol >= ZERO_PROBABILITY_SYMBOL
    total = SYMBOL_PROBABILITIES[pass_symbol]
    for board_row in range(board_size):
        for column in range(board_size):
            move = board_row * board_size + column
            point = transform_point(symmetry, board_size, board_row, column)
            symbol = get_symbol(row, move)
            owner = get_symbol(final_row, move)
            policy[point] = SYMBOL_PROBABILITIES[symbol]
            move_mask[point] = symbol >= ZERO_PROBABILITY_SYMBOL
            total += SYMBOL_PROBABILITIES[symbol]
            is_own = owner == board.to_move
            is_opponents = owner == get_opponent(board.to_move)
            samples.ownership[sample_index, point] = int(is_own) - int(is_opponents)
    for move in range(len(policy)):
        policy[move] /= total
    sign = 1 if board.to_move == BLACK else -1
    samples.value[sample_index] = sign * metadata.value_target
    samples.score[sample_index] = sign * metadata.score_target
    samples.is_scored[sample_index] = metadata.is_scored
