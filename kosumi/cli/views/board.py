"""The diagram of a board in the terminal."""

from rich.text import Text

from go_engine.common.arrays import Array
from go_engine.rules.board import BLACK, EMPTY, WHITE
from go_engine.rules.coordinates import GTP_COLUMNS
from go_engine.rules.game import Game
from go_engine.rules.handicap import get_fixed_handicap_points, get_max_fixed_handicap

_BOARD_COLOUR = "#dcb35c"
_FOREGROUND_COLOURS = {EMPTY: "#6b4f1d", BLACK: "#000000", WHITE: "#ffffff"}
_COLOURED_STONE_SYMBOLS = {BLACK: "●", WHITE: "●"}
_PLAIN_STONE_SYMBOLS = {BLACK: "X", WHITE: "O"}
_TERRITORY_SYMBOLS = {BLACK: "b", WHITE: "w"}


def render_board(game: Game, use_colour: bool, owners: Array | None = None) -> Text:
    """Return a diagram of `game`, with the last move in parentheses.

    `owners` is an [area] array of colours. A point is marked `b` or `w` if it has an owner and no
    stone of that owner, so the marks cover dead stones.
    """
    size = game.size
    last_move = game.moves[-1].point if game.moves else None
    star_points = _get_star_points(size)
    stone_symbols = _COLOURED_STONE_SYMBOLS if use_colour else _PLAIN_STONE_SYMBOLS
    column_labels = "    " + "  ".join(GTP_COLUMNS[:size])
    text = Text(f"{column_labels}\n")
    for row, stones in enumerate(game.stones):
        text.append(f"{size - row:2} ")
        for point, colour in enumerate(stones, row * size):
            symbol = stone_symbols.get(colour, "+" if point in star_points else ".")
            if owners is not None and owners[point] not in (EMPTY, colour):
                colour = owners[point]
                symbol = _TERRITORY_SYMBOLS[colour]
            style = f"{_FOREGROUND_COLOURS[colour]} on {_BOARD_COLOUR}"
            text.append(f"({symbol})" if point == last_move else f" {symbol} ", style)
        text.append(f" {size - row}\n")
    return text.append(column_labels)


def _get_star_points(size: int) -> list[int]:
    if size < 9:
        return []
    return get_fixed_handicap_points(size, get_max_fixed_handicap(size) if size > 13 else 4)
