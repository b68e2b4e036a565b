"""Loading of games from SGF, including the nonstandard files of common servers and editors."""

import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from pysgf import GoGame, GoNode, ParseError

from go_engine.common.errors import KosumiError
from go_engine.rules.board import BLACK, EMPTY, WHITE
from go_engine.rules.colours import COLOURS_BY_LETTER
from go_engine.rules.coordinates import check_board_size, from_sgf
from go_engine.rules.game import MAX_GAME_MOVES, Game
from go_engine.rules.handicap import get_fixed_handicap_points, get_max_fixed_handicap
from go_engine.rules.komi import normalize_komi
from go_engine.rules.moves import Move
from go_engine.rules.record_files import read_sgf_text
from go_engine.rules.rule_sets import CHINESE, RuleSet, find_mentioned_rules, parse_rules
from go_engine.rules.sgf_tokens import iterate_tokens

logger = logging.getLogger(__name__)

_MAX_ELEMENTS = 3 * MAX_GAME_MOVES  # nodes plus property values in the main line

_USED_PROPERTIES = {"GM", "SZ", "KM", "RU", "HA", "PL", "AB", "AW", "AE", "B", "W"}
_COLOURS_BY_SETUP_PROPERTY = {"AE": EMPTY, "AB": BLACK, "AW": WHITE}
_COLOURS_BY_PL_VALUE = COLOURS_BY_LETTER | {"1": BLACK, "2": WHITE}


def load_game(
    path: Path, before_move: int | None = None, *, rules: RuleSet = CHINESE, komi: float = 7.5
) -> Game:
    """Return the main line of the first game in `path`, with its rules, komi and handicap.

    Args:
        path: An SGF, NGF or GIB file.
        before_move: If given, stop before the move with this number, counting from 1.
        rules: The rules if the record states none.
        komi: The komi if the record states none.

    Raises:
        KosumiError: if the file is unreadable or invalid. The message omits `path`.
    """
    positions = replay_main_line(read_sgf_text(path), rules=rules, komi=komi)
    return next(
        game
        for move_number, (game, move) in enumerate(positions, 1)
        if move is None or move_number == before_move
    )


def replay_main_line(
    text: str, *, rules: RuleSet = CHINESE, komi: float = 7.5
) -> Iterator[tuple[Game, Move | None]]:
    """Yield the game before each move of the SGF `text` with that move, and at its end with None.

    The next iteration modifies a yielded game, so copy it to keep it. See `load_game` for the rest.
    """
    root = _parse_main_line(text)
    game = _create_initial_game(root, _read_rules(root, rules), _read_komi(root, komi))
    move_number = 1
    for node in _iterate_main_line(root):
        with _prefix_error(f"before move {move_number}"):
            game = _apply_setup_properties(game, node)
        for letter, colour in COLOURS_BY_LETTER.items():
            for value in node.get_list_property(letter, []):
                with _prefix_error(f"move {move_number}"):
                    move = Move(colour, from_sgf(value, game.size))
                game.to_move = colour
                yield game, move
                game.play_moves([move], move_number)
                move_number += 1
    yield game, None


@contextlib.contextmanager
def _prefix_error(location: str) -> Iterator[None]:
    try:
        yield
    except KosumiError as error:
        raise KosumiError(f"{location}: {error}") from error


def _parse_main_line(text: str) -> GoNode:
    try:
        root = GoGame.parse_sgf(_extract_main_line(text))
    except (ParseError, ValueError) as error:
        raise KosumiError(f"the file is not valid SGF: {error}") from error
    if (game_type := root.get_property("GM", "1")) != "1":
        raise KosumiError(f"the file records a game other than Go: GM is {game_type[:20]!r}")
    return root


def _extract_main_line(text: str) -> str:
    """Return the first game of `text` without variations or unused properties.

    The main line takes the first variation at every branch, so it ends at the first `)`. pysgf
    needs this, because it takes quadratic time in the length of its input and recurses on branches.
    """
    # Fox writes KM[0] for its default komi, which pysgf derives from AP and RU.
    used_properties = _USED_PROPERTIES | ({"AP"} if "KM[0]" in text else set())
    tokens: list[str] = []
    element_count = 0
    for token, values in iterate_tokens(text):
        if token == ")":
            break
        if token == ";" or token in used_properties:
            tokens.append(token + re.sub(r"\s+", " " if token == "RU" else "", values))
            element_count += max(1, values.count("["))
        if element_count > _MAX_ELEMENTS:
            raise KosumiError(f"the main line has over {_MAX_ELEMENTS} nodes, moves and stones")
    return "(" + "".join(tokens) + ")"


def _iterate_main_line(node: GoNode) -> Iterator[GoNode]:
    while node is not None:
        yield node
        node = next(iter(node.children), None)


def _create_initial_game(root: GoNode, rules: RuleSet, komi: float) -> Game:
    """Return an empty board, or one with the handicap stones that the file only implies."""
    size = _read_board_size(root)
    handicap = root.handicap if 2 <= root.handicap < size * size else None
    game = Game(size, komi, rules=rules, handicap=handicap)
    if handicap and handicap <= get_max_fixed_handicap(size) and _omits_handicap_stones(root):
        points = get_fixed_handicap_points(size, handicap)
        game = game.replace_stones(Move(BLACK, point) for point in points)
        game.to_move = WHITE
    return game


def _omits_handicap_stones(root: GoNode) -> bool:
    """Return whether White moves before any stone is placed. Some servers write only HA."""
    for node in _iterate_main_line(root):
        if identifiers := node.properties.keys() & {"AB", "AW", "B", "W"}:
            return bool(identifiers == {"W"})
    return False


def _apply_setup_properties(game: Game, node: GoNode) -> Game:
    """Return `game` after the AB, AW, AE and PL properties of `node`.

    Adding or removing stones starts a new game with an empty move history.
    """
    changes = {
        point: colour
        for identifier, colour in _COLOURS_BY_SETUP_PROPERTY.items()
        for value in node.get_list_property(identifier, [])
        for point in _expand_points(value, game.size)
    }
    if changes:
        colours = {point: colour for colour, point in game.placed_stones()} | changes
        is_handicap = not game.moves and not game.setup and set(colours.values()) == {BLACK}
        game = game.replace_stones(
            Move(colour, point) for point, colour in colours.items() if colour
        )
        game.to_move = WHITE if is_handicap else game.to_move
    player = node.get_property("PL", "")[:1].upper()
    game.to_move = _COLOURS_BY_PL_VALUE.get(player, game.to_move)
    return game


def _expand_points(value: str, size: int) -> list[int]:
    """Return the points of a setup value: a point, a rectangle such as `aa:cc`, or nothing."""
    corners = [from_sgf(corner, size) for corner in value.split(":")]
    if size * size in corners:
        return []
    rows, columns = zip(*(divmod(corner, size) for corner in corners), strict=True)
    return [
        row * size + column
        for row in range(min(rows), max(rows) + 1)
        for column in range(min(columns), max(columns) + 1)
    ]


def _read_board_size(root: GoNode) -> int:
    try:
        width, height = root.board_size
    except ValueError:
        raise KosumiError(f"board size {root.get_property('SZ')[:20]!r} is not a number") from None
    if width != height:
        raise KosumiError(f"unacceptable size: the board is {width}x{height}, not square")
    return check_board_size(width)


def _read_komi(root: GoNode, default: float) -> float:
    """Return the KM property in points, or `default` if it is missing or empty."""
    if not (text := str(root.get_property("KM", ""))):
        return default
    try:
        return normalize_komi(float(text.replace(",", ".")), is_from_record=True)
    except ValueError:
        raise KosumiError(f"komi {text[:20]!r} is not a number") from None


def _read_rules(root: GoNode, default: RuleSet) -> RuleSet:
    """Return the rules that the RU property names or mentions, or `default` if it is empty."""
    if not (text := root.get_property("RU", "").strip()):
        return default
    try:
        return parse_rules(text)
    except KosumiError:
        if not (rules := find_mentioned_rules(text)):
            raise
    if rules.is_approximation:
        logger.warning("%r rules are not implemented: estimates ignore the variant.", text[:60])
    return rules
