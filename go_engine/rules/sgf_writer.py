"""Serialization of a game to SGF."""

from collections.abc import Mapping

from go_engine.rules.colours import COLOUR_LETTERS
from go_engine.rules.coordinates import to_sgf
from go_engine.rules.game import Game


def write_sgf(game: Game, properties: Mapping[str, str]) -> bytes:
    """Return `game` as UTF-8 SGF, with `properties` (such as PB, PW and RE) in the root node."""
    from pysgf import GoNode  # slow to import, and most GTP sessions never need it

    header = {"FF": "4", "GM": "1", "CA": "UTF-8", "SZ": str(game.size), "KM": f"{game.komi:g}"}
    header["RU"] = game.rules.sgf_name
    if game.handicap:
        header["HA"] = str(game.handicap)
    if game.setup and not game.moves:
        header["PL"] = COLOUR_LETTERS[game.to_move]
    root = GoNode(properties={**header, **properties})
    for colour, point in game.setup:
        root.add_list_property("A" + COLOUR_LETTERS[colour], [to_sgf(point, game.size)])
    node = root
    for colour, point in game.moves:
        node = GoNode(parent=node, properties={COLOUR_LETTERS[colour]: to_sgf(point, game.size)})
    return (root.sgf() + "\n").encode(errors="replace")
