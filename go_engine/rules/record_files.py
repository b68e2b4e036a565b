"""Decoding of game record files to SGF text: SGF itself, WBaduk's NGF and Tygem's GIB."""

from pathlib import Path
from typing import Self

from pysgf import GoGame, ParseError

from go_engine.common.errors import KosumiError
from go_engine.rules.game import MAX_GAME_MOVES
from go_engine.rules.rule_sets import KOREAN

MAX_BYTES = 4 * 2**20
_MAX_LINES = 3 * MAX_GAME_MOVES  # of NGF and GIB, which have one line per move


class _RecordDecoder(GoGame):  # type: ignore[misc]
    """Uses pysgf to detect the encoding and format of a file, and leaves SGF text in `contents`."""

    @classmethod
    def from_string(cls, input_str: str, ext: str = "sgf") -> Self:
        record: Self = cls.__new__(cls)
        record.contents = input_str if ext == "sgf" else _convert_to_sgf(input_str, ext)
        return record


def read_sgf_text(path: Path) -> str:
    """Return the record in `path` as SGF text, which is not validated.

    A file whose name ends in `.ngf` or `.gib` is converted from that format.

    Raises:
        KosumiError: if the file cannot be read or converted. The message omits `path`.
    """
    try:
        if not path.is_file():
            raise KosumiError("there is no such file")
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise KosumiError(f"the file is empty, or over the limit of {MAX_BYTES} bytes")
        return str(_RecordDecoder.from_file(str(path)).contents)
    except OSError as error:
        raise KosumiError(error.strerror) from error
    except (ValueError, TypeError) as error:
        raise KosumiError(f"the file is not text in a known encoding: {error}") from error


def _convert_to_sgf(text: str, extension: str) -> str:
    lines = text.splitlines()
    if len(lines) > _MAX_LINES:
        raise KosumiError(f"the file has over {_MAX_LINES} lines")
    try:
        root = GoGame.from_string("\n".join(lines), extension).root
    except (ParseError, ValueError, IndexError) as error:
        raise KosumiError(f"the file is not valid {extension.upper()}: {error}") from error
    # pysgf replaces an NGF header that it cannot parse with defaults, which have no player names.
    if extension == "ngf" and "PW" not in root.properties:
        raise KosumiError("the NGF header lacks a board size, player, handicap or komi")
    root.set_property("KM", root.get_property("KM", 0))  # pysgf omits a komi of 0
    root.set_property("RU", KOREAN.sgf_name)  # neither format states its server's rules
    return str(root.sgf())
