"""Splits SGF text into delimiters and properties, in linear time."""

import re
from collections.abc import Iterator

from go_engine.common.errors import KosumiError
from go_engine.rules.game import MAX_GAME_MOVES

MAX_NESTING = 2 * MAX_GAME_MOVES  # some servers open a variation at every move

_GAME_START = re.compile(r"\(\s*;")
# Matches a delimiter, or a property name followed by its bracketed values.
_TOKEN = re.compile(r"\s*+(?:([();])|(\w++)((?:\s*+\[(?:[^\]\\]++|\\.)*+\])++))", re.DOTALL)


def iterate_tokens(text: str) -> Iterator[tuple[str, str]]:
    """Yield the tokens of the first game in `text`, or raise `KosumiError` on reaching a fault.

    A token is a property's identifier and its bracketed values, or else `(`, `)` or `;` and "".
    """
    if not (start := _GAME_START.search(text)):
        raise KosumiError("the file is not SGF, which begins with (;")
    offset = start.start()
    depth = 0
    while match := _TOKEN.match(text, offset):
        offset = match.end()
        delimiter, name, values = match.groups("")
        depth += (delimiter == "(") - (delimiter == ")")
        if depth > MAX_NESTING:
            raise KosumiError(f"variations are nested more than {MAX_NESTING} deep")
        yield delimiter or re.sub("[a-z]", "", name) or name, values  # FF[1] has SiZe for SZ
        if depth == 0:
            return
    excerpt = text[offset : offset + 100].strip()[:20]
    raise KosumiError(f"the file is truncated or not valid SGF, at {excerpt!r}")


def split_collection(text: str) -> Iterator[str]:
    """Yield the text of each game, and at least one item. An invalid game extends to the end."""
    start = _GAME_START.search(text)
    if not start:
        yield text
    while start:
        offset = start.start()
        depth = 0
        while match := _TOKEN.match(text, offset):
            offset = match.end()
            depth += (match[1] == "(") - (match[1] == ")")
            if depth == 0:
                break
        end = offset if match else len(text)
        yield text[start.start() : end]
        start = _GAME_START.search(text, end)
