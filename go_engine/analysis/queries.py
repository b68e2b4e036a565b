"""Converts a JSON query to a game, the turns to search, and the options of their searches."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from go_engine.analysis.positions import GameReplay, InitialPosition
from go_engine.analysis.responses import ReportOptions
from go_engine.analysis.schema import AnalysisQuery, AnalysisSettings, MoveList, QueryError
from go_engine.common.errors import KosumiError
from go_engine.network.spec import ModelSpec
from go_engine.play.engine import TREE_BYTES
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.colours import COLOURS_BY_LETTER
from go_engine.rules.coordinates import from_gtp
from go_engine.rules.komi import normalize_komi
from go_engine.rules.moves import IllegalMoveError, Move
from go_engine.rules.rule_sets import RuleSet, parse_rules
from go_engine.search.jobs import SearchOptions
from go_engine.search.searcher import MoveRestriction
from go_engine.search.settings import MAX_VISITS
from go_engine.search.tree import get_node_bytes

_MAX_UNKNOWN_FIELD_WARNINGS = 32
_TEMPERATURE_PER_ROOT_NOISE = 4  # as in KataGo
_COORDINATE_PAIR = re.compile(r"\((\d{1,2}), ?(\d{1,2})\)", re.ASCII)


class Query(NamedTuple):
    """A validated analysis query."""

    id: str
    board_size: int
    replay: GameReplay
    priorities: dict[int, int]  # by turn, for the turns to analyze
    search_options: SearchOptions
    report_options: ReportOptions
    max_line_length: int
    include_policy: bool
    warnings: dict[str, str]  # by field


def parse_query(
    fields: Mapping[str, Any],
    defaults: AnalysisSettings,
    spec: ModelSpec,
    previous: GameReplay | None,
) -> Query:
    """Return the query in `fields`, or raise `QueryError`. It may continue `previous`."""
    query = AnalysisQuery.parse(fields)
    settings = defaults.with_overrides(query.override_settings).with_overrides(query)
    board_size = _get_board_size(query, spec)
    return Query(
        id=query.id,
        board_size=board_size,
        replay=_create_replay(query, previous),
        priorities=_get_priorities(query),
        search_options=_get_search_options(query, settings),
        report_options=ReportOptions(
            COLOURS_BY_LETTER.get(settings.report_analysis_winrates_as),
            query.include_ownership,
            query.include_moves_ownership,
            query.include_pv_visits,
        ),
        max_line_length=1 + settings.analysis_pv_length,
        include_policy=query.include_policy,
        warnings=_get_warnings(query, spec),
    )


def get_max_visits(board_size: int) -> int:
    """Return the visits at which a tree is full, and its search ends whatever `maxVisits` is."""
    return min(TREE_BYTES // get_node_bytes(board_size), MAX_VISITS)


@contextlib.contextmanager
def _attribute_errors(field: str) -> Iterator[None]:
    try:
        yield
    except KosumiError as error:
        raise QueryError(field, f"{field}: {error}") from error


def _get_board_size(query: AnalysisQuery, spec: ModelSpec) -> int:
    width, height = query.board_x_size, query.board_y_size
    if width != height:
        raise QueryError("boardYSize", f"the board must be square, not {width}x{height}")
    with _attribute_errors("boardXSize"):
        spec.check_size(width)
    return width


@functools.lru_cache(maxsize=2**14)  # also lets the queued queries share their `Move` objects
def _parse_move(player: str, location: str, size: int) -> Move:
    """Parse `location`, which is a GTP vertex or `(column,row)` from the top left."""
    if match := _COORDINATE_PAIR.fullmatch(location):
        column, row = map(int, match.groups())
        if max(column, row) >= size:
            raise KosumiError(f"{location[:20]} is off the {size}x{size} board")
        return Move(COLOURS_BY_LETTER[player], row * size + column)
    return Move(COLOURS_BY_LETTER[player], from_gtp(location[:20], size))


def _create_replay(query: AnalysisQuery, previous: GameReplay | None) -> GameReplay:
    """Return the game of `query`, after checking that all its moves are legal."""
    size = query.board_x_size
    rules = _get_rules(query)
    default_komi = 6.5 if rules.has_territory_scoring else 7.5
    komi = default_komi if query.komi is None else normalize_komi(query.komi)
    with _attribute_errors("moves"):
        moves = [_parse_move(*pair, size) for pair in query.moves]
    with _attribute_errors("initialStones"):
        stones = (_parse_move(*pair, size) for pair in query.initial_stones)
        setup = list({stone.point: stone for stone in stones}.values())
        to_move = _get_initial_player(query, setup, moves)
        replay = GameReplay(InitialPosition(size, komi, setup, rules, to_move), moves, previous)
    try:
        replay.get_position(len(moves))
    except IllegalMoveError as error:
        raise QueryError("moves", f"Illegal {error}") from error  # KaTrain matches "Illegal move"
    return replay


def _get_rules(query: AnalysisQuery) -> RuleSet:
    with _attribute_errors("rules"):
        rules = parse_rules(query.rules)
    if (bonus := query.white_handicap_bonus) is None:
        return rules
    return dataclasses.replace(rules, handicap_compensation=bonus or "0")


def _get_initial_player(query: AnalysisQuery, setup: list[Move], moves: list[Move]) -> int:
    if query.initial_player:
        return COLOURS_BY_LETTER[query.initial_player]
    if moves:
        return moves[0].colour
    is_handicap = len(setup) > 1 and all(stone.colour == BLACK for stone in setup)
    return WHITE if is_handicap else BLACK


def _get_priorities(query: AnalysisQuery) -> dict[int, int]:
    move_count = len(query.moves)
    turns = query.analyze_turns or [move_count]
    if not all(0 <= turn <= move_count for turn in turns):
        message = f"each of analyzeTurns must be from 0 to {move_count}, the number of moves"
        raise QueryError("analyzeTurns", message)
    if query.priorities is None:
        return dict.fromkeys(sorted(turns), query.priority)
    if len(query.priorities) != len(turns):
        message = f"priorities has {len(query.priorities)} elements for {len(turns)} analyzeTurns"
        raise QueryError("priorities", message)
    return dict(sorted(zip(turns, query.priorities, strict=True)))


def _get_search_options(query: AnalysisQuery, settings: AnalysisSettings) -> SearchOptions:
    size = query.board_x_size
    with _attribute_errors("avoidMoves"):
        restrictions = [_parse_restriction(entry, size) for entry in query.avoid_moves]
    with _attribute_errors("allowMoves"):
        restrictions += [
            _parse_restriction(entry, size).invert(size) for entry in query.allow_moves
        ]
    noise_temperature = 1 + _TEMPERATURE_PER_ROOT_NOISE * settings.wide_root_noise
    interval_seconds = query.report_during_search_every
    return SearchOptions(
        visits=min(settings.max_visits, get_max_visits(size)),
        seconds=settings.max_time,
        restrictions=restrictions,
        root_temperature_factor=settings.root_policy_temperature * noise_temperature,
        first_report_seconds=query.first_report_during_search_after or interval_seconds,
        report_interval_seconds=interval_seconds,
    )


def _parse_restriction(entry: MoveList, size: int) -> MoveRestriction:
    moves = [_parse_move(entry.player, location, size).point for location in entry.moves]
    return MoveRestriction(COLOURS_BY_LETTER[entry.player], moves, entry.until_depth)


def _get_warnings(query: AnalysisQuery, spec: ModelSpec) -> dict[str, str]:
    unknown_fields = itertools.islice(query.model_extra or (), _MAX_UNKNOWN_FIELD_WARNINGS)
    warnings = dict.fromkeys(unknown_fields, "this field is not supported, and is ignored")
    if unknown_settings := query.override_settings.model_extra:
        names = ", ".join(unknown_settings)
        warnings["overrideSettings"] = f"these settings are not supported, and are ignored: {names}"
    if query.komi is not None and (komi := normalize_komi(query.komi)) != query.komi:
        warnings["komi"] = f"komi {query.komi:g} is read as {komi:g}"
    requests_ownership = query.include_ownership or query.include_moves_ownership
    if requests_ownership and not spec.network.predicts_ownership:
        warnings["includeOwnership"] = "this model predicts neither ownership nor score"
    return warnings
