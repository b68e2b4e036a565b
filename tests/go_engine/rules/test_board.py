import random

import numpy as np
import pytest
from sgfmill import boards, sgf

from go_engine.common.errors import KosumiError
from go_engine.rules.board import BLACK, EMPTY, WHITE
from go_engine.rules.coordinates import from_gtp, to_gtp
from go_engine.rules.game import Game, to_grid
from go_engine.rules.move_mask import MoveFilter
from go_engine.rules.moves import IllegalMoveError, Move
from go_engine.rules.scoring import format_result
from go_engine.rules.symmetry import get_move_table
from tests.support.boards import get_move_mask, get_symmetries, parse_diagram
from tests.support.programs import get_external_data_directory

SGFMILL_COLOURS = {BLACK: "b", WHITE: "w"}
COLOURS_BY_SGFMILL = {None: EMPTY, "b": BLACK, "w": WHITE}


def get_stones(sgfmill_board):
    return tuple(COLOURS_BY_SGFMILL[stone] for row in sgfmill_board.board for stone in row)


def get_legal_successors(board, colour, seen_positions):
    """Return the board after each legal move. sgfmill itself allows suicide and repetition."""
    successors = {}
    for row, column in board.board_points:
        if board.get(row, column) is None:
            successor = board.copy()
            successor.play(row, column, colour)
            if (
                successor.get(row, column) is not None
                and get_stones(successor) not in seen_positions
            ):
                successors[row * board.side + column] = successor
    return successors


def count_liberties(stones, chain):
    mask = np.pad(np.isin(np.arange(stones.size), chain).reshape(stones.shape), 1)
    is_adjacent = mask[:-2, 1:-1] | mask[2:, 1:-1] | mask[1:-1, :-2] | mask[1:-1, 2:]
    return np.sum(is_adjacent & (stones == EMPTY))


@pytest.mark.parametrize(
    ("size", "move_count"), [(5, 1500), (6, 600), (9, 400), (13, 300), (19, 60)]
)
def test_random_games_agree_with_sgfmill(size, move_count):
    rng = random.Random(size)
    game = Game(size, komi=0)
    board = boards.Board(size)
    seen_positions = {get_stones(board)}
    # The checks are slow on 19x19, so skip the opening, which has few captures.
    for _ in range(size * size if size == 19 else 0):
        point = rng.choice(np.flatnonzero(get_move_mask(game)[:-1]).tolist())
        board.play(*divmod(point, size), SGFMILL_COLOURS[game.to_move])
        game.play(point)
        seen_positions.add(get_stones(board))
    for _ in range(move_count):
        successors = get_legal_successors(board, SGFMILL_COLOURS[game.to_move], seen_positions)
        assert np.flatnonzero(get_move_mask(game)[:-1]).tolist() == sorted(successors)
        point = rng.choice([*successors, game.pass_move])
        game.play(point)
        board = successors.get(point, board)
        seen_positions.add(get_stones(board))
        assert tuple(game.stones.flat) == get_stones(board)
        assert game.margin() == board.area_score()
        liberties = game.board.liberties[to_grid(game.board.chain_head, size).ravel()]
        for chain in game.chains():
            assert liberties[chain[0]] == count_liberties(game.stones, chain)


def test_scores_match_recorded_games():
    directory = get_external_data_directory("scored-games")
    rows = [line.split("\t") for line in (directory / "results.tsv").read_text().splitlines()[1:]]
    assert len(rows) == len(list(directory.glob("*.sgf"))) > 0
    for name, komi, margin in rows:
        game = Game(9, float(komi))
        for node in sgf.Sgf_game.from_bytes((directory / name).read_bytes()).get_main_sequence():
            colour, point = node.get_move()
            if colour:
                move = 81 if point is None else point[0] * 9 + point[1]
                # Some of these games were played without the superko rule.
                game.play(move, COLOURS_BY_SGFMILL[colour], superko=False)
        assert game.margin() == float(margin), name


def test_ko_recapture_requires_intervening_move():
    game = parse_diagram("""
        . X O . .
        X O . O .
        . X O . .
        . . . . .
        . . . . .
    """)
    game.play("C4")
    for superko in (True, False):
        with pytest.raises(IllegalMoveError, match="B4 repeats"):
            game.play("B4", superko=superko)
    for vertex in ("A1", "E1", "B4"):
        game.play(vertex)
    assert game.stones[1, 2] == EMPTY


def test_illegal_move_leaves_board_unchanged():
    game = parse_diagram(
        """
        . O . . .
        O . . . .
        . . . . .
        . . . . .
        . . . . .
        """,
        to_move=WHITE,
    )
    expected = game.board.tobytes()
    for move, reason in (("A5", "suicide"), ("B5", "occupied"), (26, "off"), (-1, "off")):
        with pytest.raises(IllegalMoveError, match=reason):
            game.play(move, BLACK)
    assert game.board.tobytes() == expected


def test_undo_restores_captures_and_copy_is_independent():
    game = Game(5)
    for vertex in ("A2", "A1"):
        game.play(vertex)
    snapshot = game.copy()
    game.play("B1")
    assert snapshot.stones[4, 0] == WHITE != game.stones[4, 0]
    game.undo()
    assert (game.stones == snapshot.stones).all()
    assert game.to_move == BLACK
    assert game.is_legal(from_gtp("B1", 5))


@pytest.mark.parametrize(("komi", "result"), [(5, "0"), (4.5, "B+0.5"), (7, "W+2"), (-3, "B+8")])
def test_result_includes_komi_and_can_be_draw(komi, result):
    assert format_result(parse_diagram(". . X O .\n" * 5, komi=komi).margin()) == result


@pytest.mark.parametrize(
    "arguments",
    [(4,), (20,), (9, 7.25), (9, float("nan")), (9, 1e9), (9, 0, [Move(BLACK, 3), Move(WHITE, 3)])],
)
def test_game_rejects_invalid_size_komi_or_setup(arguments):
    with pytest.raises(KosumiError):
        Game(*arguments)


def test_move_table_matches_numpy_symmetries():
    points = np.arange(36).reshape(6, 6)
    expected = {tuple(grid.flat) for grid in get_symmetries(points)}
    assert {tuple(moves[:-1]) for moves in get_move_table(6)} == expected


def test_vertices_start_at_bottom_left_and_skip_column_i():
    assert [to_gtp(move, 9) for move in (0, 72, 80, 81)] == ["A9", "A1", "J1", "pass"]
    assert all(from_gtp(to_gtp(move, 19).lower(), 19) == move for move in range(362))


def test_move_filter_masks_true_eyes_and_early_passes():
    game = parse_diagram("""
        . X . X .
        X X X O .
        . . . . .
        . . . . .
        . . . . .
    """)
    true_eye, false_eye = 0, 2
    assert get_move_mask(game)[[true_eye, false_eye, -1]].all()
    assert get_move_mask(game, MoveFilter())[[true_eye, false_eye, -1]].tolist() == [0, 1, 0]
    game.play("pass", WHITE)
    assert get_move_mask(game, MoveFilter())[-1]
