import numpy as np
import pytest

from go_engine.rules.board import BLACK, WHITE, get_cell
from go_engine.scoring.capture_search import solve_capture
from go_engine.scoring.fights import Fight
from tests.support.boards import parse_diagram


def solve_corner(rows, first_colour, max_nodes=100_000):
    """Search the capture of the last white stone in `rows`, which Black's stones surround."""
    rows = rows.split()
    padded = [row.ljust(8, "X") + "." for row in rows] + ["X" * 9] + ["." * 9] * (8 - len(rows))
    cells = {
        get_cell(row, column): symbol
        for row, symbols in enumerate(rows)
        for column, symbol in enumerate(symbols)
    }
    fight = Fight(parse_diagram("\n".join(padded)).board, np.array(list(cells)), 0, 0)
    target = max(cell for cell, symbol in cells.items() if symbol == "O")
    return solve_capture(fight, target, [], first_colour, max_nodes)


# The textbook status of each eye shape, with Black and then White to move.
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param("..O OOO", [True, True], id="two points"),
        pytest.param("...O OOOO", [True, False], id="straight three"),
        pytest.param("....O OOOOO", [False, False], id="straight four"),
        pytest.param("..O ..O OOO", [True, True], id="square four"),
        pytest.param("...O ..OO OOO", [True, False], id="bulky five"),
        pytest.param("...O ...O OOOO", [True, False], id="rectangular six in the corner"),
        pytest.param("...O. ...O. OOOO", [False, False], id="the same with two liberties"),
        pytest.param(".XXX.O OOOOOO", [False, False], id="seki"),
        pytest.param("XXX.O .OOOO OO", [True, True], id="bent four in the corner"),
    ],
)
def test_eye_shapes_have_textbook_status(rows, expected):
    assert [solve_corner(rows, colour).is_captured for colour in (BLACK, WHITE)] == expected


@pytest.mark.parametrize("colour", [BLACK, WHITE])
def test_winning_move_is_vital_point(colour):
    assert solve_corner("...O ..OO OOO", colour).winning_cell == get_cell(0, 1)


def test_node_limit_leaves_result_unknown():
    result = solve_corner("...O ...O OOOO", BLACK, max_nodes=5)
    assert (result.is_captured, result.node_count) == (None, 5)
