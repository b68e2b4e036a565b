"""Positions, input planes and small networks for tests."""

import numpy as np

from evaluator.players import RandomPlayer
from go_engine.inference.backend import Prediction
from go_engine.network.features import encode_features
from go_engine.network.spec import ModelSpec
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.game import Game
from go_engine.rules.move_mask import MoveFilter, fill_move_mask
from go_engine.rules.moves import Move

NO_MOVE_FILTER = MoveFilter(keep_eyes=False, pass_after=0)
ALPHAGO = {"planes": "history", "heads": "dense", "pooling_every": 0}
"""The network settings that select the AlphaGo Zero architecture."""

_COLOURS_BY_SYMBOL = {"X": BLACK, "O": WHITE}
_OPPONENTS = {BLACK: WHITE, WHITE: BLACK}


def parse_diagram(text, to_move=BLACK, komi=0.5):
    """Return a game with the setup stones of a diagram: X is Black, O is White and . is empty."""
    rows = ["".join(line.split()) for line in text.strip().splitlines()]
    symbols = enumerate("".join(rows))
    setup = [Move(_COLOURS_BY_SYMBOL[symbol], point) for point, symbol in symbols if symbol != "."]
    game = Game(len(rows), komi, setup)
    game.to_move = to_move
    return game


def swap_colours(game):
    """Return the setup of `game` with the colours, the komi and the side to move reversed."""
    setup = [Move(_OPPONENTS[colour], point) for colour, point in game.setup]
    swapped = Game(game.size, -game.komi, setup)
    swapped.to_move = _OPPONENTS[game.to_move]
    return swapped


def play_random_game(board_size, max_moves, seed=0):
    game = Game(board_size)
    player = RandomPlayer(np.random.SeedSequence(seed))
    while len(game.moves) < max_moves and not game.is_over:
        game.play(player.select_moves({0: game})[0])
    return game


def sample_random_positions(board_size, game_count, interval):
    """Yield a copy of every `interval`th position of `game_count` seeded random games."""
    for seed in range(game_count):
        game = Game(board_size)
        for index, (_, point) in enumerate(play_random_game(board_size, 500, seed).moves):
            game.play(point)
            if (index + seed) % interval == 0:
                yield game.copy()


def get_move_mask(game, move_filter=NO_MOVE_FILTER):
    """Return the boolean [area + 1] mask of allowed moves, which by default are the legal ones."""
    mask = np.empty(game.pass_move + 1, bool)
    fill_move_mask(game.board, game.history, move_filter.to_record(), mask)
    return mask


def encode_game(game, plane_count=16, symmetry=0, move_filter=NO_MOVE_FILTER):
    """Return the [plane_count, size, size] input planes of `game`."""
    planes = np.ones((plane_count, game.pass_move), np.int8)  # ones expose unwritten elements
    encode_features(game.board, get_move_mask(game, move_filter), symmetry, planes)
    return planes.reshape(plane_count, game.size, game.size)


def create_small_spec(size=5, **network):
    return ModelSpec(size=size, network={"blocks": 1, "channels": 8, "head_units": 8} | network)


def predict_uniform(planes):
    """Return a uniform policy and a value of 0 for each position, in place of a backend."""
    batch_size = len(planes)
    area = planes.shape[2] ** 2
    return Prediction.from_outputs(
        np.zeros((batch_size, area + 1), np.float32), np.zeros(batch_size, np.float32)
    )


def get_symmetries(array):
    """Return the eight symmetries of the last two axes of `array`, using only NumPy."""
    rotations = [np.rot90(array, quarter_turns, (-2, -1)) for quarter_turns in range(4)]
    return rotations + [rotation[..., ::-1] for rotation in rotations]
