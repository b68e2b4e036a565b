"""Counts the lost ladders that a model extends, and the working escapes that it plays.

GNU Go labels each generated position, so the result does not depend on Kosumi's ladder reader.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evaluator.external import GtpPlayer, find_gnugo
from go_engine.common.progress import ProgressTracker
from go_engine.model_io.model_file import Model
from go_engine.play.engine import Engine
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.coordinates import to_gtp
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.symmetry import SYMMETRY_COUNT, get_move_table

type Point = tuple[int, int]  # row and column

BOARD_SIZES = (13, 19)

# A crosscut, as offsets from the cutting stone. The ladder runs to higher rows and columns.
_ATTACKER_OFFSETS = ((0, -1), (-1, 0), (-1, 1))
_DEFENDER_OFFSETS = ((0, 0), (-1, -1), (-2, -1))
_MAX_EXTENSION_COUNT = 8
_MIN_ESCAPE_EXTENSION_COUNT = 2  # a shorter chain may be better sacrificed
_MIN_EDGE_DISTANCE = 5  # ahead of the ladder
_MIN_STONE_DISTANCE = 3  # from each scattered stone to any other stone, in rows or columns
_OPENING_LINES = (2, 3, 4)  # distances from the edge


class LadderProblem(NamedTuple):
    """A position in which the side to move has a chain in atari, in a ladder."""

    game: Game
    target: int  # a stone of the chain
    extension: int  # its liberty
    can_escape: bool


def benchmark_ladders(
    model: Model, visits: int, count: int, seed: int, track_progress: ProgressTracker
) -> dict[str, int]:
    """Search `count` lost ladders and `count` ladders with an escape, and count the extensions."""
    for size in BOARD_SIZES:
        model.spec.check_size(size)
    engine = Engine(model, seed=seed)
    extension_counts: Counter[tuple[bool, int]] = Counter()
    problems = track_progress(generate_problems(count, seed), "Searching", 2 * count)
    for game, _, extension, can_escape in problems:
        extension_counts[can_escape, game.size] += engine.search(game, visits)[0].move == extension
    metrics = {"visits": visits, "positions_of_each_kind": count}
    for can_escape, name in ((False, "lost_ladders_extended"), (True, "working_ladders_escaped")):
        by_size = {f"{name}_{n}x{n}": extension_counts[can_escape, n] for n in BOARD_SIZES}
        metrics |= {name: sum(by_size.values())} | by_size
    return metrics


def generate_problems(count: int, seed: int) -> Iterator[LadderProblem]:
    """Yield `count` problems of each kind. A smaller `count` yields a prefix of a larger one."""
    rng = np.random.default_rng(seed)
    with GtpPlayer([find_gnugo(), "--mode", "gtp", "--seed", "1"]) as gnugo:
        for index, can_escape in itertools.product(range(count), (False, True)):
            size = BOARD_SIZES[index % len(BOARD_SIZES)]
            problem = _sample_problem(size, can_escape, rng)
            while not _is_confirmed(problem, gnugo):
                problem = _sample_problem(size, can_escape, rng)
            yield problem


def _is_confirmed(problem: LadderProblem, gnugo: GtpPlayer) -> bool:
    """Return whether GNU Go agrees with `can_escape`, both before and after the extension."""
    game = problem.game.copy()
    target = to_gtp(problem.target, game.size)
    gnugo.synchronize_board(game)
    defence = gnugo.send_command(f"defend {target}")[0]  # 0 fails, 1 succeeds, others are kos
    game.play(problem.extension)
    gnugo.synchronize_board(game)
    attack = gnugo.send_command(f"attack {target}")[0]
    return (defence, attack) == (("1", "0") if problem.can_escape else ("0", "1"))


def _sample_problem(size: int, can_escape: bool, rng: np.random.Generator) -> LadderProblem:
    """Return a random ladder, whose label `can_escape` has yet to be confirmed."""
    defender, attacker = (BLACK, WHITE) if rng.integers(2) else (WHITE, BLACK)
    sequence = _sample_sequence(size, _MIN_ESCAPE_EXTENSION_COUNT * can_escape, rng)
    (row, column), *moves, extension = sequence
    stones = {
        (row + row_offset, column + column_offset): colour
        for colour, offsets in ((attacker, _ATTACKER_OFFSETS), (defender, _DEFENDER_OFFSETS))
        for row_offset, column_offset in offsets
    }
    # Both kinds get a stone near the path, so only its exact position and colour tell them apart.
    distance = rng.integers(_MIN_STONE_DISTANCE, size - 1 - max(extension))
    breaker_row, breaker_column = (np.add(extension, distance) - rng.integers(4, size=2)).tolist()
    if _is_isolated((breaker_row, breaker_column), sequence):
        stones[breaker_row, breaker_column] = defender if rng.random() < 0.75 else attacker
    _add_opening_stones(stones, sequence, size, attacker, rng)

    move_table = get_move_table(size)[rng.integers(SYMMETRY_COUNT)].tolist()

    def to_move(point: Point) -> int:
        return int(move_table[point[0] * size + point[1]])

    game = Game(size, setup=[Move(colour, to_move(point)) for point, colour in stones.items()])
    game.to_move = attacker
    for point in moves:
        game.play(to_move(point))
    return LadderProblem(game, to_move(sequence[0]), to_move(extension), can_escape)


def _sample_sequence(size: int, min_extension_count: int, rng: np.random.Generator) -> list[Point]:
    """Return the cutting stone, then each atari and the extension that answers it."""
    while True:
        row, column = rng.integers((3, 2), size - _MIN_EDGE_DISTANCE).tolist()
        sequence = [(row, column), (row + 1, column), (row, column + 1)]
        for index in range(rng.integers(min_extension_count, _MAX_EXTENSION_COUNT + 1)):
            row, column = sequence[-1]
            liberties = [(row + 1, column), (row, column + 1)]
            sequence += liberties if index % 2 else liberties[::-1]
        if max(sequence[-1]) + _MIN_EDGE_DISTANCE < size:
            return sequence


def _add_opening_stones(
    stones: dict[Point, int],
    sequence: list[Point],
    size: int,
    attacker: int,
    rng: np.random.Generator,
) -> None:
    """Add to `stones` on the third to fifth lines, so that the two sides' counts are balanced."""
    points = [divmod(move, size) for move in rng.permutation(size * size).tolist()]
    stone_count = len(stones) + rng.integers(2, size)
    extended = stones.copy()
    for point in points:
        counts = Counter(extended.values())
        # The attacker moves next, so White is one stone behind only if White attacks.
        black_surplus = counts[BLACK] - counts[WHITE] - (attacker == WHITE)
        if black_surplus == 0:
            stones |= extended
            if len(stones) >= stone_count:
                return
        edge_distance = min(*point, size - 1 - max(point))
        if edge_distance in _OPENING_LINES and _is_isolated(point, [*extended, *sequence]):
            extended[point] = WHITE if black_surplus > 0 else BLACK


def _is_isolated(point: Point, others: list[Point]) -> bool:
    return bool(np.abs(np.subtract(others, point)).max(1).min() >= _MIN_STONE_DISTANCE)
