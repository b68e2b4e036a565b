"""Streaming analysis in the formats of `lz-analyze` (Leela Zero) and `kata-analyze` (KataGo)."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from go_engine.analysis.responses import ReportOptions, format_analysis
from go_engine.gtp.arguments import ArgumentReader, GtpSyntaxError, parse_vertex
from go_engine.play.engine import Engine
from go_engine.rules.board import MAX_POLICY_SIZE
from go_engine.rules.colours import COLOURS_BY_GTP_NAME
from go_engine.rules.game import Game
from go_engine.search.searcher import MoveRestriction

Dialect = Literal["lz", "kata"]

_MIN_INTERVAL_SECONDS = 0.01
_LZ_PROBABILITY_SCALE = 10_000
_LZ_PROBABILITY_KEYS = ("winrate", "prior", "lcb")

_KATA_FLAGS = {
    *("rootinfo", "ownership", "movesownership", "pvvisits", "pvedgevisits"),
    *("ownershipstdev", "movesownershipstdev", "noresultvalue"),  # accepted, but not reported
}


@dataclass
class AnalysisQuery:
    """The arguments of an analysis command."""

    dialect: Dialect
    colour: int
    interval_seconds: float = 1.0
    min_moves: int = 1
    max_moves: int = MAX_POLICY_SIZE
    flags: dict[str, bool] = field(default_factory=dict)  # keyed by _KATA_FLAGS
    restrictions: list[MoveRestriction] = field(default_factory=list)


def read_query(arguments: ArgumentReader, dialect: Dialect, game: Game) -> AnalysisQuery:
    """Read an optional colour, then options. A number without a keyword is the interval."""
    has_colour = arguments.peek() in COLOURS_BY_GTP_NAME
    query = AnalysisQuery(dialect, arguments.read_colour() if has_colour else game.to_move)
    while arguments:
        keyword = "interval" if arguments.peek().isdecimal() else arguments.read_word().lower()
        match keyword:
            case "interval":
                centiseconds = arguments.read_integer()
                query.interval_seconds = max(_MIN_INTERVAL_SECONDS, centiseconds / 100)
            case "minmoves":
                query.min_moves = max(1, arguments.read_integer())
            case "maxmoves":
                query.max_moves = max(1, arguments.read_integer())
            case _ if dialect == "kata" and keyword in _KATA_FLAGS:
                query.flags[keyword] = arguments.read_boolean()
            case "avoid" | "allow":
                restriction = _read_restriction(arguments, game.size, is_allow=keyword == "allow")
                query.restrictions.append(restriction)
            case _:
                raise GtpSyntaxError
    return query


def _read_restriction(
    arguments: ArgumentReader, board_size: int, is_allow: bool
) -> MoveRestriction:
    """Read `COLOUR VERTEX,VERTEX,... DEPTH`. With `is_allow`, every other move is excluded."""
    colour = arguments.read_colour()
    moves = {
        parse_vertex(vertex, board_size, off_board_message="syntax error")
        for vertex in arguments.read_word().lower().split(",")
        if vertex not in ("", "resign")
    }
    restriction = MoveRestriction(colour, sorted(moves), arguments.read_integer())
    return restriction.invert(board_size) if is_allow else restriction


class AnalysisReporter:
    """Sends the results of the engine's current search, as one line per interval."""

    def __init__(
        self, engine: Engine, game: Game, query: AnalysisQuery, send_line: Callable[[str], None]
    ) -> None:
        self._engine = engine
        self._game = game
        self._query = query
        self._send_line = send_line
        self._options = ReportOptions(
            include_ownership=query.flags.get("ownership", False),
            include_moves_ownership=query.flags.get("movesownership", False),
            include_pv_visits=True,
        )
        self._next_report_time = time.monotonic() + query.interval_seconds

    def send_report_if_due(self) -> bool:
        """Send a report if the interval has elapsed. Return True, to serve as `should_continue`."""
        if time.monotonic() >= self._next_report_time:
            self.send_report()
        return True

    def send_report(self) -> None:
        analysis = self._engine.get_analysis(self._query.min_moves)
        analysis = analysis._replace(moves=analysis.moves[: self._query.max_moves])
        report = format_analysis(analysis, self._game, self._options)
        format_report = (
            _format_lz_report if self._query.dialect == "lz" else self._format_kata_report
        )
        self._send_line(" ".join(format_report(report)))
        self._next_report_time = time.monotonic() + self._query.interval_seconds

    def _format_kata_report(self, report: Mapping[str, Any]) -> Iterable[str]:
        """Yield the parts of a line. Clients read each list up to the next key, in this order."""
        flags = self._query.flags
        for move in report["moveInfos"]:
            yield f"info move {move['move']} {self._format_numbers(move)} pv {' '.join(move['pv'])}"
            for key in ("pvVisits", "pvEdgeVisits"):
                if flags.get(key.lower()):
                    yield f"{key} {' '.join(map(str, move[key]))}"
            if "ownership" in move:
                yield f"movesOwnership {_format_ownership(move['ownership'])}"
        if flags.get("rootinfo"):
            yield f"rootInfo {self._format_numbers(report['rootInfo'])}"
        if "ownership" in report:
            yield f"ownership {_format_ownership(report['ownership'])}"

    def _format_numbers(self, fields: Mapping[str, Any]) -> str:
        """Return the numeric `fields` as keys and values, without scores that the model lacks."""
        has_score = self._engine.spec.network.predicts_ownership
        return " ".join(
            f"{key} {value:.6f}" if isinstance(value, float) else f"{key} {value}"
            for key, value in fields.items()
            if isinstance(value, int | float) and (has_score or not key.startswith("score"))
        )


def _format_lz_report(report: Mapping[str, Any]) -> Iterable[str]:
    for move in report["moveInfos"]:
        yield f"info move {move['move']} visits {move['visits']}"
        for key in _LZ_PROBABILITY_KEYS:
            yield f"{key} {round(_LZ_PROBABILITY_SCALE * move[key])}"
        yield f"order {move['order']} pv {' '.join(move['pv'])}"


def _format_ownership(ownership: Iterable[float]) -> str:
    return " ".join(f"{value:.3f}" for value in ownership)
