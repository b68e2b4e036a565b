"""Handlers for the GTP commands that set the clocks."""

import math

from go_engine.gtp.arguments import ArgumentReader, GtpSyntaxError
from go_engine.gtp.commands import CommandHandler
from go_engine.play.session import GameSession
from go_engine.play.time_control import Clock

_TIME_SYSTEMS = ("none", "absolute", "byoyomi", "canadian", "fischer", "fischer-capped")


def _handle_time_settings(session: GameSession, arguments: ArgumentReader) -> None:
    clock = _read_overtime_clock(arguments, "canadian")
    arguments.expect_end()
    session.set_clocks(clock)


def _handle_named_time_settings(session: GameSession, arguments: ArgumentReader) -> None:
    match system := arguments.read_word().lower():
        case "none":
            clock = None
        case "absolute":
            clock = Clock("absolute", _read_seconds(arguments))
        case "byoyomi" | "canadian":
            clock = _read_overtime_clock(arguments, system)
        case "fischer" | "fischer-capped":
            clock = _read_fischer_clock(arguments, has_limits=system == "fischer-capped")
        case _:
            raise GtpSyntaxError
    arguments.expect_end()
    session.set_clocks(clock)


def _handle_time_left(session: GameSession, arguments: ArgumentReader) -> None:
    colour = arguments.read_colour()
    seconds = arguments.read_float()
    count = arguments.read_integer()
    arguments.expect_end()
    if session.has_time_limit:
        session.clocks.setdefault(colour, Clock("canadian", 0)).set_time_left(seconds, count)


TIME_COMMAND_HANDLERS: dict[str, CommandHandler] = {
    "time_settings": _handle_time_settings,
    "kgs-time_settings": _handle_named_time_settings,
    "kata-time_settings": _handle_named_time_settings,
    "kata-list_time_settings": lambda *_: " ".join(_TIME_SYSTEMS),
    "time_left": _handle_time_left,
}


def _read_seconds(arguments: ArgumentReader) -> float:
    return max(0, arguments.read_float())


def _read_overtime_clock(arguments: ArgumentReader, system: str) -> Clock | None:
    """Read the main time, the period and a count. Return None if there is no time limit."""
    main_seconds = _read_seconds(arguments)
    period_seconds = _read_seconds(arguments)
    count = arguments.read_integer()  # periods for byo-yomi; stones per period for Canadian
    if system == "canadian" and period_seconds and not count:
        return None  # GTP defines a period with 0 stones as no time limit
    if not period_seconds or not count:
        return Clock("absolute", main_seconds) if main_seconds else None
    if system == "byoyomi":
        return Clock("byoyomi", main_seconds, period_seconds)
    return Clock("canadian", main_seconds, period_seconds, count)


def _read_fischer_clock(arguments: ArgumentReader, has_limits: bool) -> Clock:
    """Read the main time, the increment and, if `has_limits`, the limits on main and move time."""
    clock = Clock("fischer", _read_seconds(arguments), increment_seconds=_read_seconds(arguments))
    if has_limits:
        clock.max_main_seconds = _read_limit(arguments)
        clock.max_move_seconds = _read_limit(arguments)
    return clock


def _read_limit(arguments: ArgumentReader) -> float:
    """Read a number of seconds, where a negative number means no limit."""
    seconds = arguments.read_float()
    return math.inf if seconds < 0 else seconds
