"""Conversion of setting values from and to TOML."""

import tomllib
from collections.abc import Mapping
from typing import Any, Self


class _FloatLiteral(float):
    """A float whose `repr` is its source text, so that errors quote `100.000` and not `100.0`."""

    _text: str

    def __new__(cls, text: str) -> Self:
        literal = super().__new__(cls, text)
        literal._text = str(text)  # pickle and copy pass a float, then restore the attribute
        return literal

    def __repr__(self) -> str:
        return self._text


def parse_toml(text: str) -> dict[str, Any]:
    """Parse a TOML document, reading a whole number in exponent notation (1e6) as an integer."""
    return tomllib.loads(text, parse_float=_parse_float)


def format_value(value: object) -> str:
    """Return `value` in the syntax of `--set`, which is TOML with the addition of `none`."""
    match value:
        case None | bool():
            return str(value).lower()
        case list() | tuple():
            return f"[{', '.join(map(format_value, value))}]"
        case Mapping():
            # TOML cannot express None inside a table, where omitting the key is equivalent.
            items = (
                f"{key} = {format_value(item)}" for key, item in value.items() if item is not None
            )
            return f"{{{', '.join(items)}}}"
        case _:
            return repr(value)


def _parse_float(text: str) -> float:
    value = _FloatLiteral(text)
    return int(value) if "e" in text.lower() and value.is_integer() else value
