"""Benchmark of the rules: random games, with the move mask computed at every move."""

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.jit import jit
from go_engine.rules.board import (
    CELL_COUNT,
    Board,
    clear_board,
    create_history,
    play_move,
    record_position,
)
from go_engine.rules.move_mask import MoveFilter, fill_move_mask
from go_engine.rules.scoring import score_area
from go_engine.search.rng import RngState, sample_integer
from go_engine.search.terminal import is_terminal
from kosumi.bench.timing import measure_throughput

_GAMES_PER_CALL = 20
_KOMI = 7.5


def benchmark_rules(board_size: int, seconds: float) -> dict[str, float]:
    """Return the moves per second of random games, including the scoring of each game."""
    board = Board.new()
    history = create_history()
    rng = RngState.new()
    move_filter = MoveFilter().to_record()
    move_mask = np.empty(board_size * board_size + 1, np.bool_)
    owners = np.empty(CELL_COUNT, np.uint8)

    def play_games() -> int:
        return _play_random_games(board_size, board, history, rng, move_filter, move_mask, owners)

    return {"moves_per_second": measure_throughput(play_games, seconds)}


@jit
def _play_random_games(
    board_size: int,
    board: Board,
    history: Array,
    rng: RngState,
    move_filter: MoveFilter,
    move_mask: Array,
    owners: Array,
) -> int:
    """Play and score `_GAMES_PER_CALL` games, and return their total number of moves.

    `move_mask`, of shape (area + 1,), and `owners`, of shape (CELL_COUNT,), are scratch buffers.
    """
    move_count = 0
    for _ in range(_GAMES_PER_CALL):
        clear_board(board, board_size, _KOMI)
        record_position(board, history)
        while not is_terminal(board, 2 * board.area):
            fill_move_mask(board, history, move_filter, move_mask)
            move = sample_integer(rng, board.area)
            while not move_mask[move]:
                move = (move + 1) % len(move_mask)
            play_move(board, history, move)
        score_area(board, owners)
        move_count += board.move_count
    return move_count
