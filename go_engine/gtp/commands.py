"""Handlers for the GTP commands that set up or query a game. `server.py` has those that search.

A handler reads all of its arguments before it acts, so a failed command changes nothing.
"""

import json
import re
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from go_engine.common.errors import KosumiError, format_error
from go_engine.common.files import write_atomically
from go_engine.gtp.arguments import ArgumentReader, GtpSyntaxError, parse_integer
from go_engine.play.session import GameSession
from go_engine.rules.coordinates import to_gtp
from go_engine.rules.game import Game
from go_engine.rules.handicap import (
    get_fixed_handicap_points,
    get_free_handicap_points,
    get_max_fixed_handicap,
)
from go_engine.rules.komi import normalize_komi
from go_engine.rules.moves import IllegalMoveError
from go_engine.rules.rule_sets import parse_rules
from go_engine.rules.scoring import format_result

CommandHandler = Callable[[GameSession, ArgumentReader], str | None]
"""Returns the response text, or None for an empty response. A failure raises `KosumiError`."""


def _handle_boardsize(session: GameSession, arguments: ArgumentReader) -> None:
    """Read a size, or a width and a height as KataGo's clients send them: `9 9` or `9:9`."""
    sizes = [parse_integer(size) for size in re.split("[ :]", " ".join(arguments.read_remaining()))]
    if len(sizes) > 2:
        raise GtpSyntaxError
    if sizes[0] != sizes[-1] or not session.engine.spec.supports_size(sizes[0]):
        raise KosumiError("unacceptable size")
    session.start_game(Game(sizes[0]))


def _handle_komi(session: GameSession, arguments: ArgumentReader) -> None:
    komi = arguments.read_float()
    arguments.expect_end()
    session.game.komi = normalize_komi(komi)


def _handle_set_rules(session: GameSession, arguments: ArgumentReader) -> None:
    session.set_rules(parse_rules(" ".join([arguments.read_word(), *arguments.read_remaining()])))


def _handle_set_rule(session: GameSession, arguments: ArgumentReader) -> None:
    """Change one key of KataGo's rules object."""
    fields = session.game.rules.to_json()
    del fields["tax"]  # it follows from the scoring
    key = arguments.read_word()
    is_boolean = isinstance(fields.get(key), bool)
    fields[key] = arguments.read_boolean() if is_boolean else arguments.read_word().upper()
    arguments.expect_end()
    session.set_rules(parse_rules(fields))


def _handle_get_rules(session: GameSession, arguments: ArgumentReader) -> str:
    return json.dumps(session.game.rules.to_json(), separators=(",", ":"))


def _handle_clear_cache(session: GameSession, arguments: ArgumentReader) -> None:
    session.engine = session.engine.fork()


def _handle_play(session: GameSession, arguments: ArgumentReader) -> None:
    colour = arguments.read_colour()
    move = arguments.read_vertex(session.game.size)
    arguments.expect_end()
    try:
        session.game.play(move, colour, superko=False)  # the client's rules may allow a repetition
    except IllegalMoveError:
        raise KosumiError("illegal move") from None


def _handle_undo(session: GameSession, arguments: ArgumentReader) -> None:
    if not session.game.moves:
        raise KosumiError("cannot undo")
    session.game.undo()


def _handle_fixed_handicap(session: GameSession, arguments: ArgumentReader) -> str:
    max_count = get_max_fixed_handicap(session.game.size)
    return _place_handicap(session, arguments, max_count, get_fixed_handicap_points)


def _handle_place_free_handicap(session: GameSession, arguments: ArgumentReader) -> str:
    max_count = session.game.pass_move - 1
    return _place_handicap(session, arguments, max_count, get_free_handicap_points)


def _handle_set_free_handicap(session: GameSession, arguments: ArgumentReader) -> None:
    game = session.game
    points = []
    while arguments:
        points.append(arguments.read_vertex(game.size, off_board_message="bad vertex list"))
    _require_empty_board(game)
    has_duplicates = len(set(points)) < len(points)
    if has_duplicates or game.pass_move in points or not 2 <= len(points) < game.pass_move:
        raise KosumiError("bad vertex list")
    session.start_handicap_game(points, may_be_setup=True)  # Sabaki sends any setup this way


def _handle_final_status_list(session: GameSession, arguments: ArgumentReader) -> str:
    status = arguments.read_word().lower()
    arguments.expect_end()
    if status not in ("alive", "dead", "seki"):
        raise GtpSyntaxError
    dead_chains = session.get_dead_chains()
    seki_chains = session.get_seki_chains()
    chains_by_status = {
        "dead": dead_chains,
        "seki": seki_chains,
        "alive": [
            chain for chain in session.game.chains() if chain not in dead_chains + seki_chains
        ],
    }
    board_size = session.game.size
    return "\n".join(_format_vertices(chain, board_size) for chain in chains_by_status[status])


def _handle_loadsgf(session: GameSession, arguments: ArgumentReader) -> None:
    # The file name may contain spaces, so only a final number is the move number.
    words = [arguments.read_word(), *arguments.read_remaining()]
    has_move_number = len(words) > 1 and words[-1].isdecimal()
    before_move = max(1, parse_integer(words.pop())) if has_move_number else None
    try:
        session.load_game(Path(" ".join(words)), before_move)
    except KosumiError as error:
        raise KosumiError(f"cannot load file: {error}") from error


def _handle_printsgf(session: GameSession, arguments: ArgumentReader) -> str:
    content = session.to_sgf()
    file_name = " ".join(arguments.read_remaining())
    if file_name in ("", "-"):
        return content.decode().strip()
    try:
        write_atomically(Path(file_name), content)
    except (KosumiError, OSError) as error:
        raise KosumiError(f"cannot write file: {format_error(error)}") from error
    return ""


COMMAND_HANDLERS: dict[str, CommandHandler] = {
    "protocol_version": lambda *_: "2",
    "version": lambda *_: metadata.version("kosumi"),
    "boardsize": _handle_boardsize,
    "rectangular_boardsize": _handle_boardsize,
    "clear_board": lambda session, _: session.start_game(Game(session.game.size)),
    "komi": _handle_komi,
    "get_komi": lambda session, _: f"{session.game.komi:g}",
    "kgs-rules": _handle_set_rules,
    "kata-set-rules": _handle_set_rules,
    "kata-set-rule": _handle_set_rule,
    "kata-get-rules": _handle_get_rules,
    "clear_cache": _handle_clear_cache,
    "play": _handle_play,
    "undo": _handle_undo,
    "fixed_handicap": _handle_fixed_handicap,
    "place_free_handicap": _handle_place_free_handicap,
    "set_free_handicap": _handle_set_free_handicap,
    "final_score": lambda session, _: format_result(session.get_margin()),
    "final_status_list": _handle_final_status_list,
    "showboard": lambda session, _: f"\n{session.game}",
    "loadsgf": _handle_loadsgf,
    "printsgf": _handle_printsgf,
}


def _format_vertices(points: list[int], board_size: int) -> str:
    return " ".join(to_gtp(point, board_size) for point in points)


def _require_empty_board(game: Game) -> None:
    if game.stones.any():
        raise KosumiError("board not empty")


def _place_handicap(
    session: GameSession,
    arguments: ArgumentReader,
    max_count: int,
    get_points: Callable[[int, int], list[int]],
) -> str:
    """Read a stone count, place stones on `get_points(board_size, count)` and return them."""
    count = arguments.read_integer()
    arguments.expect_end()
    _require_empty_board(session.game)
    if not 2 <= count <= max_count:
        raise KosumiError("invalid number of stones")
    points = get_points(session.game.size, count)
    session.start_handicap_game(points)
    return _format_vertices(points, session.game.size)
