"""Restores the positions before a game's start, which history planes read and records omit."""

import dataclasses

import numpy as np

from go_engine.common.arrays import Array
from go_engine.rules.board import HISTORY_LENGTH
from replay.encoding import pack_stones
from replay.record import GameRecord


def add_history_rows(record: GameRecord) -> GameRecord:
    """Return `record` with an earlier start, so that every training target has a full history.

    The added rows hold only stones, and are not training targets.
    """
    start_moves = record.start.moves
    row_count = min(len(start_moves), HISTORY_LENGTH - 1)
    if not row_count:
        return record

    def prepend_zeros(array: Array) -> Array:
        return np.concatenate([np.zeros((row_count, *array.shape[1:]), array.dtype), array])

    first_index = len(start_moves) - row_count
    game = record.to_game(first_index)
    rows = prepend_zeros(record.rows)
    for row, move in zip(rows[:row_count], start_moves[first_index:].tolist(), strict=True):
        pack_stones(game.board, game.board.stones, row)
        game.play(move)
    return dataclasses.replace(
        record,
        start=record.start._replace(moves=start_moves[:first_index]),
        moves=record.all_moves[first_index:],
        rows=rows,
        utilities=prepend_zeros(record.utilities),
        scores=None if record.scores is None else prepend_zeros(record.scores),
        is_target=prepend_zeros(record.is_target),
    )
