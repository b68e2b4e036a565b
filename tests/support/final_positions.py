"""Finished 9x9 positions, each labelled with the status of its stones.

X and O are living stones, x and o are dead, and B and W live in seki. Rows are separated by spaces.
The labels are model-labelled. `test_final_position.py` compares the scores with GNU Go's.
"""

from tests.support.boards import parse_diagram

_ABOVE_WHITE = "XXXXXXXXX OOOOOOOOO .O.....O. ....O.... ........."
_SPLIT = "OOOOXXXXX ...OX.... .O.OX..X. ...OX.... .O.OX..X. ...OX.... ...OX...."

SEKI = {
    "no eyes": f".OB.WX... .OB.WX... .OBBWX... {_SPLIT[:-10]}",
    "no eyes and three shared liberties": f".OB.WX... .OB.WX... .OB.WX... .OBBWX... {_SPLIT[:-20]}",
    "one eye each": f"OB.B.W.WX OBBBWWWWX {_SPLIT}",
    "two-point eye each": f"B..B.W..W BBBBWWWWW {_SPLIT}",
    "no eye between two groups with one": ".W.BBB.W. WWWBBBWWW XXXOOOXXX ..XO.OX.. "
    ".XXOOOXX. ..XO.OX.. XXXOOOXXX ..XO.OX.. ..XOOOX..",
    "straight three inside": f".BBB.WX.. WWWWWWX.. XXXXXXX.. ......... {_ABOVE_WHITE}",
    "straight four inside": f".BBBB.WX. WWWWWWWX. XXXXXXXX. ......... {_ABOVE_WHITE}",
    "straight three inside, outside liberties": f".BBB.W.X. WWWWWW.X. XXXXXXXX. ......... "
    f"{_ABOVE_WHITE}",
    "bent three inside": f".BBWWX... WWB.WX... WWWWWX... XXXXXX... {_ABOVE_WHITE}",
    "twisted four inside": f"W.BBWWWX. WWWBB.WX. XXWWWWWX. .XXXXXXX. {_ABOVE_WHITE}",
}
DEAD_SHAPES = {
    "straight three": f".X.oX.... ooooX.... XXXXX.... ......... {_ABOVE_WHITE}",
    "three stones in four points": f"o.XXooX.. oooXooX.. oooooXX.. XXXXX.... {_ABOVE_WHITE}",
    "square four": f"..oX..... ..oX..... oooX..... XXXX..... {_ABOVE_WHITE}",
    "pyramid four": f"o.X.oX... oo.ooX... XoooXX... XXXXX.... {_ABOVE_WHITE}",
    "bulky five": f".X.oX.... ..ooX.... oooXX.... XXXX..... {_ABOVE_WHITE}",
    "bulky five, nearly filled": f"XX.o.X... X.oo.X... oooXXX... XXXX..... {_ABOVE_WHITE}",
    "crossed five": f"oo.ooX... o.X.oX... oo.ooX... XoooXX... {_ABOVE_WHITE}",
    "rabbity six": f"oo..oX... o.X.oX... oo.ooX... XoooXX... {_ABOVE_WHITE}",
    "bent four": f"XXX.oX... .ooooX... ooXXXX... XXX...... {_ABOVE_WHITE}",
    "bent four around the corner": f"XX.oX.... XoooX.... .oXXX.... ooX...... {_ABOVE_WHITE}",
    "bent four, outside liberties": f"XXX.o.... .oooo.X.. oo.XXX... XXX...... {_ABOVE_WHITE}",
    "false eye": f".oo.oX... ooooXX... XXXXX.... ......... {_ABOVE_WHITE}",
    "L group": f"......... ..oX..... oooX..... XXXX..... {_ABOVE_WHITE}",
    "no eye against an eye": f"OX.X..oXX OXXXoooXX {_SPLIT}",
    "stones in a large territory": f"......... .X..oo.X. ......... ......... {_ABOVE_WHITE}",
}
LIVING_SHAPES = {
    "straight four": f"....OX... OOOOOX... XXXXXX... ......... {_ABOVE_WHITE}",
    "straight six with a dead stone": f".x....OX. OOOOOOOX. XXXXXXXX. ......... {_ABOVE_WHITE}",
    "rectangular six on the side": f"XO...OX.. XO...OX.. XOOOOOX.. XXXXXXX.. {_ABOVE_WHITE}",
    "rectangular six with two outside liberties": f"...O.X... ...O.X... OOOOXX... XXXXX.... "
    f"{_ABOVE_WHITE}",
    "two false eyes in a ring": ".OOOOOOOO OXXXXXXXO OX.....XO OX.X.X.XO OX.....XO OX.X.X.XO "
    "OX.....XO OXXXXXXXO OOOOOOOO.",
    "forced connection": "...XO.... ...XO.O.. .X.XO.... ...XO.O.. ...XO.... .X.XO.O.. ...XO.... "
    "...XOOO.. ....X.O..",
}
FINAL_POSITIONS = {
    f"{kind}: {name}": diagram
    for kind, diagrams in (("seki", SEKI), ("dead", DEAD_SHAPES), ("alive", LIVING_SHAPES))
    for name, diagram in diagrams.items()
}


def build_final_position(diagram, komi=0.5):
    """Return the game of `diagram`, and the points of its dead stones and of those in seki."""
    symbols = diagram.replace(" ", "")
    rows = diagram.translate(str.maketrans("xoBW ", "XOXO\n"))
    dead, seki = (
        {point for point, symbol in enumerate(symbols) if symbol in labels}
        for labels in ("xo", "BW")
    )
    return parse_diagram(rows, komi=komi), dead, seki
