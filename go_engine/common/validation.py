"""Argument checks for public calls. The compiled kernels check neither types nor bounds.

Each check raises KosumiError naming the parameter, what is allowed and the value received. Numeric
checks accept NumPy scalars, reject bools and return built-in numbers, which cannot overflow.
"""

import math
import numbers
import operator
import reprlib
from collections.abc import Sequence
from typing import Any

from go_engine.common.errors import KosumiError


def format_rejection(name: str, value: object, allowed: str) -> str:
    """Return the one-line message "`name` must be `allowed`, not `value`", abbreviating `value`."""
    try:
        text = " ".join(reprlib.repr(value).split())
    except ValueError:  # exceeds the interpreter's limit for integer string conversion
        text = f"an oversized {type(value).__name__}"
    return f"{name} must be {allowed}, not {text}"


def convert_integer(value: Any) -> int | None:
    """Return `value` as an int, or None if it is not of an integer type."""
    try:
        return None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        return None


def convert_real(value: object) -> float:
    """Return `value` as a float, or NaN if it is not a real number that a float can represent."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.nan


def check_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an int from `minimum` to `maximum` inclusive."""
    integer = convert_integer(value)
    if integer is None or integer < minimum or (maximum is not None and integer > maximum):
        bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise KosumiError(format_rejection(name, value, f"an integer {bounds}"))
    return integer


def check_duration(name: str, value: object) -> float:
    """Return `value` as a number of seconds from 0 to infinity inclusive."""
    if not (seconds := convert_real(value)) >= 0:
        raise KosumiError(format_rejection(name, value, "a number of at least 0"))
    return seconds


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise KosumiError(format_rejection(name, value, f"one of {', '.join(choices)}"))


def check_type(name: str, value: object, expected: type | tuple[type, ...], allowed: str) -> None:
    """Check that `value` is an instance of `expected`, which `allowed` describes to the user."""
    if not isinstance(value, expected):
        raise KosumiError(format_rejection(name, value, allowed))
