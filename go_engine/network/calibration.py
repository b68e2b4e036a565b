"""Generates input positions for calibrating, checking and benchmarking a network."""

from collections.abc import Callable

import numpy as np

from go_engine.common.arrays import Array
from go_engine.network.features import encode_features
from go_engine.network.spec import ModelSpec
from go_engine.rules.game import Game
from go_engine.rules.move_mask import fill_move_mask
from go_engine.rules.symmetry import SYMMETRY_COUNT

_MAX_CALIBRATION_POSITIONS = 128
_MAX_CALIBRATION_POINTS = _MAX_CALIBRATION_POSITIONS * 9 * 9


def get_calibration_count(board_size: int) -> int:
    """Return the number of positions needed to estimate the activation range of each layer.

    A larger board needs fewer positions, because each has more points.
    """
    return min(_MAX_CALIBRATION_POSITIONS, _MAX_CALIBRATION_POINTS // board_size**2)


def generate_game_planes(
    spec: ModelSpec, position_count: int, select_move: Callable[[Game, Array], int]
) -> Array:
    """Return int8 [position_count, planes, size, size], sampled evenly from played games.

    `select_move(game, move_mask)` chooses each move. At least one move per board point is
    played, and a finished game is followed by a new one. The positions cycle through the
    board's symmetries.
    """
    area = spec.size**2
    game = Game(spec.size, spec.komi)
    move_filter = spec.candidates.to_record()
    move_mask = np.zeros(area + 1, np.bool_)
    planes = np.zeros((position_count, spec.network.plane_count, area), np.int8)
    move_count = max(position_count, area)
    for move_index in range(move_count):
        fill_move_mask(game.board, game.history, move_filter, move_mask)
        row = move_index * position_count // move_count
        # Alternate the colour to move, or an even stride would sample only one colour.
        if move_count < 2 * position_count or move_index % 2 == row % 2:
            encode_features(game.board, move_mask, row % SYMMETRY_COUNT, planes[row])
        game.play(select_move(game, move_mask))
        if game.is_over:
            game = Game(spec.size, spec.komi)
    return planes.reshape(position_count, -1, spec.size, spec.size)


def generate_random_planes(spec: ModelSpec, position_count: int, seed: int) -> Array:
    """Return int8 [position_count, planes, size, size] from games of uniformly random moves."""
    rng = np.random.default_rng(seed)

    def select_move(_game: Game, move_mask: Array) -> int:
        return int(rng.choice(np.flatnonzero(move_mask)))

    return generate_game_planes(spec, position_count, select_move)
