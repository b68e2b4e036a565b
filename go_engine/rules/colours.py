"""The letters and names of the stone colours, and validation of a colour argument."""

from go_engine.common.errors import KosumiError
from go_engine.common.validation import convert_integer, format_rejection
from go_engine.rules.board import BLACK, WHITE

COLOUR_LETTERS = {BLACK: "B", WHITE: "W"}
"""The letter of each colour in SGF, GTP and game results."""

COLOUR_NAMES = {BLACK: "Black", WHITE: "White"}

COLOURS_BY_LETTER = {letter: colour for colour, letter in COLOUR_LETTERS.items()}

COLOURS_BY_GTP_NAME = {
    name.lower(): colour
    for names in (COLOUR_LETTERS, COLOUR_NAMES)
    for colour, name in names.items()
}
"""The colour for each spelling that GTP accepts, in lower case: b, w, black and white."""


def check_colour(name: str, value: object) -> int:
    """Return `value` as a colour, or raise a `KosumiError` that names the parameter `name`."""
    colour = convert_integer(value)
    if colour is None or colour not in (BLACK, WHITE):
        raise KosumiError(format_rejection(name, value, f"BLACK ({BLACK}) or WHITE ({WHITE})"))
    return colour
