"""Evaluates positions with the network alone, averaged over symmetries."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.errors import KosumiError
from go_engine.common.jit import jit
from go_engine.inference.backend import InferenceFn, Prediction
from go_engine.network.features import encode_features
from go_engine.network.spec import ModelSpec
from go_engine.rules.board import Board, get_komi_for_mover
from go_engine.rules.game import Game
from go_engine.rules.move_mask import MoveFilter, fill_move_mask
from go_engine.rules.symmetry import get_move_table


class Evaluation(NamedTuple):
    """The network's output for a position, from the perspective of the side to move."""

    policy: Array  # [area + 1] move probabilities; 0 for a move outside the move mask
    value: float  # from -1, a certain loss, to 1, a certain win
    score: float | None  # the expected lead after komi; None without an ownership head
    ownership: Array | None  # [size, size], from -1, the opponent's point, to 1; None likewise


def evaluate_games(
    backend: InferenceFn,
    spec: ModelSpec,
    games: Sequence[Game],
    symmetry_count: int,
    batch_size: int,
) -> list[Evaluation]:
    """Evaluate `games`, which may differ in board size, up to `batch_size` games at a time."""
    indices_by_size = defaultdict(list)
    for index, game in enumerate(games):
        indices_by_size[game.size].append(index)
    evaluations: dict[int, Evaluation] = {}
    for board_size, indices in indices_by_size.items():
        for batch in itertools.batched(indices, batch_size):
            prediction = predict_games(backend, spec, [games[i] for i in batch], symmetry_count)
            evaluations.update(zip(batch, _split_rows(prediction, board_size), strict=True))
    return [evaluations[index] for index in range(len(games))]


def predict_games(
    backend: InferenceFn, spec: ModelSpec, games: Sequence[Game], symmetry_count: int
) -> Prediction:
    """Return a row for each of `games`, of one board size, averaged over `symmetry_count`.

    Its logits are masked with minus infinity. Without score heads, its score has one column, which
    is the sum of the ownership and the komi.
    """
    game_count, size, area = len(games), games[0].size, games[0].pass_move
    plane_count = spec.network.plane_count
    planes = np.empty((game_count, symmetry_count, plane_count, area), np.int8)
    move_masks = np.empty((game_count, area + 1), np.bool_)
    move_filter = spec.candidates.to_record()
    komis = [
        _encode_position(game.board, game.history, move_filter, move_masks[row], planes[row])
        for row, game in enumerate(games)
    ]
    prediction = backend(planes.reshape(-1, plane_count, size, size))
    if name := prediction.find_non_finite_output():
        raise KosumiError(f"the network returned NaN or infinity for {name}")
    move_table = get_move_table(size)[:symmetry_count]
    logits = _average_symmetries(prediction.policy, move_table)
    ownership = _average_symmetries(prediction.ownership, move_table)
    value = prediction.value.reshape(game_count, symmetry_count).mean(1)
    if spec.network.predicts_score:
        score = prediction.score.reshape(game_count, symmetry_count, -1).mean(1)
    else:
        score = (ownership.sum(1) + komis)[:, None]
    return Prediction(np.where(move_masks, logits, -np.inf), value, ownership, score)


def _split_rows(prediction: Prediction, board_size: int) -> list[Evaluation]:
    weights = np.exp(prediction.policy - prediction.policy.max(1, keepdims=True))
    policies = weights / weights.sum(1, keepdims=True)
    values = prediction.value.tolist()
    if not prediction.ownership.size:
        return [Evaluation(*row, None, None) for row in zip(policies, values, strict=True)]
    ownership = prediction.ownership.reshape(-1, board_size, board_size)
    return list(map(Evaluation, policies, values, prediction.score[:, 0].tolist(), ownership))


def _average_symmetries(output: Array, move_table: Array) -> Array:
    """Reduce `output`, [games * symmetries, moves], to [games, moves] without the symmetries."""
    means = np.zeros((len(output) // len(move_table), output.shape[1]), np.float32)
    _sum_symmetries(output, move_table, means)
    return means / np.float32(len(move_table))


@jit
def _sum_symmetries(output: Array, move_table: Array, sums: Array) -> None:
    for row in range(len(output)):
        game_index, symmetry = divmod(row, len(move_table))
        for move in range(output.shape[1]):
            sums[game_index, move] += output[row, move_table[symmetry, move]]


@jit
def _encode_position(
    board: Board, history: Array, move_filter: MoveFilter, move_mask: Array, planes: Array
) -> float:
    """Fill `move_mask` and `planes`, [symmetries, planes, area], and return the mover's komi."""
    fill_move_mask(board, history, move_filter, move_mask)
    for symmetry in range(len(planes)):
        encode_features(board, move_mask, symmetry, planes[symmetry])
    return get_komi_for_mover(board)
