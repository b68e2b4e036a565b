"""The komi that a `Game` accepts, and conversion from what records and clients give."""

import math

from go_engine.common.errors import KosumiError
from go_engine.common.validation import convert_real, format_rejection

MAX_KOMI = 1000
_MIN_KOMI_IN_HUNDREDTHS = 200
_MAX_KOMI_IN_STONES = 5


def check_komi(komi: float) -> float:
    """Return `komi` as a float, or raise `KosumiError` unless it is a multiple of 0.5 in range."""
    number = convert_real(komi)
    if not (abs(number) <= MAX_KOMI and (2 * number) % 1 == 0):
        allowed = f"a multiple of 0.5 from {-MAX_KOMI} to {MAX_KOMI}"
        raise KosumiError(format_rejection("komi", komi, allowed))
    return number


def normalize_komi(komi: float, *, is_from_record: bool = False) -> float:
    """Return `komi`, which must not be NaN, in points: a multiple of 0.5 within MAX_KOMI.

    Fox writes hundredths, and Chinese records count stones, which are worth two points each. So
    750, 375 and 3.75 all mean 7.5. A multiple of 100 is in hundredths only if `is_from_record`,
    because a user may mean it literally. Any other fraction becomes a half, which keeps the winner.
    """
    komi = min(max(komi, -MAX_KOMI), MAX_KOMI)
    if komi >= _MIN_KOMI_IN_HUNDREDTHS and komi % 25 == 0 and (is_from_record or komi % 100):
        komi /= 100
    if abs(komi) < _MAX_KOMI_IN_STONES and komi % 0.5 == 0.25:
        komi *= 2
    return math.floor(komi) + (0.5 if komi % 1 else 0.0)
