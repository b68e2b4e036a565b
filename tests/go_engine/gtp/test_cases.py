"""Runs each script in `cases` under the eight symmetries, and with the colours swapped.

A line `#? [REGEX]` is the expected response to the command before it, and `[!REGEX]` negates it.
The expected responses are model-labelled. Each script names the reference that confirms them.
"""

import contextlib
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from go_engine.rules.coordinates import from_gtp, from_sgf, to_gtp, to_sgf
from go_engine.rules.symmetry import SYMMETRY_COUNT, get_move_table
from tests.support.gtp import InProcessClient

CASE_DIRECTORY = Path(__file__).parent / "cases"
DEFAULT_VISITS = 8
VISITS_BY_CASE = {"ladder-extends-dead-chain": 100, "pass-instead-of-vital-point": 200}
CASES_WITHOUT_SWAP = {"handicap-sent-as-moves"}  # only Black can take a handicap
SWAP_COLOUR_LETTERS = str.maketrans("BWbw", "WBwb")


class Transform(NamedTuple):
    """Rewrites scripts and records under a symmetry, and optionally swaps the colours."""

    board_size: int
    symmetry: int
    swaps_colours: bool

    def apply_to_script(self, text):
        text = re.sub(r"\b[A-HJ-T]\d{1,2}\b", self._map_vertex, text)
        if self.swaps_colours:  # GTP has no command for white setup stones, so clients play them
            text = re.sub(r"set_free_handicap (.*)", _expand_to_moves, text)
        return self._swap(text, r"(?<= )[bw]\b|[BW](?=\\\+)", r"(?<=\nkomi )\S+")

    def apply_to_sgf(self, text):
        text = re.sub(r"(?<=\[)[a-s]{2}(?=\])", lambda match: self._map_point(match[0]), text)
        return self._swap(text, r"[BW](?=\[)", r"(?<=KM\[)[^]]+")

    def apply_to_ngf(self, text):
        def map_move(match):
            point = _shift_letters(self._map_point(_shift_letters(match[1].lower(), -1)), 1).upper()
            return point + point[::-1]

        text = re.sub(r"(?<=PM..[BW])(..)..", map_move, text)
        return self._swap(text, r"(?<=PM..)[BW]", r"(?m)^\d+(?=\n\d{8} )")

    def _map_move(self, move):
        return int(get_move_table(self.board_size)[self.symmetry, move])

    def _map_vertex(self, match):
        return to_gtp(self._map_move(from_gtp(match[0], self.board_size)), self.board_size)

    def _map_point(self, point):
        return to_sgf(self._map_move(from_sgf(point, self.board_size)), self.board_size)

    def _swap(self, text, colour_pattern, komi_pattern):
        if not self.swaps_colours:
            return text
        text = re.sub(colour_pattern, lambda match: match[0].translate(SWAP_COLOUR_LETTERS), text)
        return re.sub(komi_pattern, lambda match: f"{-float(match[0]):g}", text)


def _shift_letters(text, offset):
    return "".join(chr(ord(letter) + offset) for letter in text)


def _expand_to_moves(match):
    return "\n".join(f"play b {vertex}" for vertex in match[1].split())


def read_case(name):
    """Return the script without comments, its records by file name, and its board size."""
    script = re.sub(r"(?m)^#(?!\?).*\n", "", (CASE_DIRECTORY / f"{name}.gtp").read_text())
    records = {
        file_name: (CASE_DIRECTORY / file_name).read_text()
        for file_name in re.findall(r"loadsgf (\S+)", script)
    }
    sizes = re.findall(r"(?:boardsize |SZ\[)(\d+)", script + "".join(records.values()))
    return script, records, int(sizes[0]) if sizes else 19


def find_failures(client, script):
    """Yield a description of each response to `script` that is not the expected one."""
    for command, expected in re.findall(r"(?m)^(.+)\n(?:#\? \[(.*\])\n)?", script):
        response = re.sub(r"^=\d* ?|(?<=^\?)\d*", "", client.send_unchecked(command)).strip()
        pattern = expected.removesuffix("]") if expected else r"!\?.*"
        is_match = re.fullmatch(pattern.removeprefix("!"), response, re.DOTALL) is not None
        if is_match == pattern.startswith("!"):
            yield f"{command}: expected [{pattern}], got {response[-200:]!r}"


@pytest.mark.parametrize(
    "symmetries",
    [
        pytest.param([0], id="identity"),
        pytest.param(range(1, SYMMETRY_COUNT), id="others", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", sorted(path.stem for path in CASE_DIRECTORY.glob("*.gtp")))
def test_case_passes_under_symmetries(name, symmetries, bundled_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script, records, board_size = read_case(name)
    assert "#? [" in script
    visits = VISITS_BY_CASE.get(name, DEFAULT_VISITS)
    swaps = [False] if name in CASES_WITHOUT_SWAP else [False, True]
    failures = []
    for symmetry, swaps_colours in itertools.product(symmetries, swaps):
        transform = Transform(board_size, symmetry, swaps_colours)
        for file_name, text in records.items():
            is_ngf = file_name.endswith(".ngf")
            apply = transform.apply_to_ngf if is_ngf else transform.apply_to_sgf
            Path(file_name).write_text(apply(text))
        with contextlib.closing(InProcessClient(bundled_model, None, visits=visits)) as client:
            responses = find_failures(client, transform.apply_to_script(script))
            failures += [f"{transform}: {failure}" for failure in responses]
    assert not failures, "\n".join(failures)


def test_transform_rewrites_vertices_colours_and_komi():
    transform = Transform(9, symmetry=1, swaps_colours=True)
    script = "boardsize 9\nkomi 7.5\nplay b A1\ngenmove w\n#? [C2|B\\+1]\n"
    expected_script = "boardsize 9\nkomi -7.5\nplay w A9\ngenmove b\n#? [C8|W\\+1]\n"
    assert transform.apply_to_script(script) == expected_script
    assert transform.apply_to_sgf("(;KM[3]AB[aa][bb];W[cc])") == "(;KM[-3]AW[ai][bh];B[cg])"
    assert transform.apply_to_ngf("PMABBBBBB") == "PMABWBJJB"
