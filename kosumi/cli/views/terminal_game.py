"""An interactive game between the user and a model in the terminal."""

import difflib
import os
import re
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from go_engine.common.arrays import Array
from go_engine.common.errors import KosumiError, format_error
from go_engine.play.advice import estimate_position, suggest_move
from go_engine.play.move_selection import select_move
from go_engine.play.session import GameSession
from go_engine.rules.board import BLACK, WHITE, get_opponent
from go_engine.rules.colours import COLOUR_LETTERS, COLOUR_NAMES
from go_engine.rules.coordinates import to_gtp
from go_engine.rules.scoring import format_result
from go_engine.rules.sgf_writer import write_sgf
from kosumi.cli.views.board import render_board

_COMMANDS = ("pass", "undo", "hint", "estimate", "save", "load", "resign", "quit", "help")
_USAGE = "Type a point such as D4, or pass, undo, hint, estimate, save, load, resign or quit."
_GAME_OVER_USAGE = "Type save FILE, load FILE or undo, or press Enter to quit."


def load_record(session: GameSession, path: Path, before_move: int | None = None) -> None:
    """Make the record in `path` the game of `session`. An error names `path`."""
    try:
        session.load_game(path, before_move)
    except KosumiError as error:
        raise KosumiError(f"cannot load {path}: {error}") from error


class TerminalGame:
    """Alternates between the user's commands and the engine's moves."""

    def __init__(self, session: GameSession, user_colour: int, console: Console) -> None:
        self._session = session
        self._user_colour = user_colour
        self._console = console
        self._result: str | None = None  # the SGF property RE, once the game is over
        self._should_quit = False

    def run(self) -> None:
        """Play until `quit`, `resign` or the end of the input.

        When the game ends, a user at a terminal can still save it or undo.
        """
        self._print_settings()
        self._print_message(_USAGE)
        while not self._should_quit:
            game = self._session.game
            if self._result is not None:
                if not sys.stdin.isatty():
                    return
                self._print_message(_GAME_OVER_USAGE)
                self._run_user_commands("Game over: ")
            elif game.is_over:
                self._print_board()
                self._score_game()
            elif game.to_move == self._user_colour:
                self._print_board()
                self._run_user_commands("Your move: ")
            else:
                self._play_engine_turn()

    def _play_engine_turn(self) -> None:
        game = self._session.game
        with self._console.status("Thinking..."):
            move = select_move(self._session, game.to_move)
        if move is None:
            self._result = f"{COLOUR_LETTERS[self._user_colour]}+R"
            self._print_message("Kosumi resigns. You win.")
            return
        game.play(move)
        action = "passes" if move == game.pass_move else f"plays {to_gtp(move, game.size)}"
        self._print_message(f"Kosumi {action}.")

    def _run_user_commands(self, prompt: str) -> None:
        """Prompt until a command changes the position or ends the program."""
        while True:
            try:
                if self._run_command(self._console.input(prompt)):
                    return
            except EOFError:
                self._console.print()
                self._should_quit = True
                return
            except (KosumiError, OSError) as error:
                self._print_message(format_error(error))

    def _run_command(self, line: str) -> bool:
        """Run one line of input. Return whether it changed the position or ends the program."""
        command, argument = [*line.strip().split(maxsplit=1), "", ""][:2]
        match command.lower(), argument:
            case "save", _:
                self._save_game(_parse_path("save", argument))
                return False
            case "load", _:
                self._load_game(_parse_path("load", argument))
            case "undo", "":
                self._undo_turn()
            case "quit" | "exit", "":
                self._should_quit = True
            case "", "" if self._result is not None:
                self._should_quit = True
            case _ if self._result is not None:
                raise KosumiError(_GAME_OVER_USAGE)
            case "resign", "":
                winner = COLOUR_NAMES[get_opponent(self._user_colour)]
                self._print_message(f"{winner} wins by resignation.")
                self._should_quit = True
            case "hint", "":
                self._print_hint()
                return False
            case "estimate", "":
                self._print_estimate()
                return False
            case "" | "help" | "?", _:
                self._print_message(_USAGE)
                return False
            case _:
                self._session.game.play(_parse_vertex(line))
        return True

    def _undo_turn(self) -> None:
        """Undo the user's last move, and the engine's moves after it."""
        game = self._session.game
        colours = [move.colour for move in reversed(game.moves)]
        if self._user_colour not in colours:
            raise KosumiError("You have no move to undo.")
        for _ in range(colours.index(self._user_colour) + 1):
            game.undo()
        self._result = None

    def _save_game(self, path: Path) -> None:
        """Write the game as SGF to `path`, which must not exist."""
        engine_letter = COLOUR_LETTERS[get_opponent(self._user_colour)]
        properties = {f"P{engine_letter}": f"Kosumi level {self._session.options.level.number}"}
        if self._result is not None:
            properties["RE"] = self._result
        with path.open("xb") as file:
            file.write(write_sgf(self._session.game, properties))
        self._print_message(f"Saved {path}.")

    def _load_game(self, path: Path) -> None:
        """Continue the record in `path`, with the user as the side to move."""
        load_record(self._session, path)
        self._user_colour = self._session.game.to_move
        self._result = None
        self._print_settings()

    def _score_game(self) -> None:
        session = self._session
        dead_points = [point for chain in session.get_dead_chains() for point in chain]
        if dead_points:
            vertices = " ".join(to_gtp(point, session.game.size) for point in dead_points)
            self._print_message(f"Dead stones: {vertices}")
        try:
            margin = session.get_margin()
        except KosumiError as error:
            self._result = "?"  # SGF's unknown result
            self._print_message(format_error(error))
            return
        self._result = format_result(margin)
        winner = COLOUR_NAMES[BLACK if margin > 0 else WHITE]
        self._print_message(f"{winner} wins by {abs(margin):g}." if margin else "It is a draw.")

    def _print_hint(self) -> None:
        with self._console.status("Thinking..."):
            move = suggest_move(self._session)
        self._print_message(f"Hint: {to_gtp(move, self._session.game.size)}.")

    def _print_estimate(self) -> None:
        with self._console.status("Thinking..."):
            win_rate, lead, owners = estimate_position(self._session)
        if lead is not None:
            self._print_board(owners)
            self._print_message("b and w mark each side's likely territory and prisoners.")
            leader = self._user_colour if lead > 0 else get_opponent(self._user_colour)
            self._print_message(f"{COLOUR_NAMES[leader]} leads by about {abs(lead):.1f} points.")
        self._print_message(f"With best play by both sides, your win rate is {win_rate:.0%}.")

    def _print_settings(self) -> None:
        game = self._session.game
        self._print_message(
            f"You are {COLOUR_NAMES[self._user_colour]}. Komi is {game.komi:g}. "
            f"The rules are {game.rules.sgf_name}. "
            f"Kosumi plays at level {self._session.options.level.number}."
        )

    def _print_board(self, owners: Array | None = None) -> None:
        game = self._session.game
        use_colour = self._console.color_system is not None and not self._console.no_color
        self._console.print(render_board(game, use_colour, owners))
        self._print_message(
            f"Captures: Black {game.count_prisoners(BLACK)}, White {game.count_prisoners(WHITE)}\n"
        )

    def _print_message(self, message: str) -> None:
        self._console.print(Text(message))  # Text keeps rich from parsing user input as markup


def _parse_path(command: str, argument: str) -> Path:
    """Return `argument` as a path, without the quotes that a terminal adds to a dropped file."""
    if not argument:
        raise KosumiError(f"Give a file name, as in: {command} game.sgf")
    # Path.expanduser raises an error for a name such as ~game.sgf.
    return Path(os.path.expanduser(argument.strip("'\"")))  # noqa: PTH111


def _parse_vertex(line: str) -> str:
    """Return `line` as a vertex or `pass`, or raise a `KosumiError` that suggests a correction."""
    text = "".join(line.lower().split())  # accepts "D 4" for D4
    if re.fullmatch(r"i\d+", text):
        raise KosumiError("There is no column I: J follows H.")
    if re.fullmatch(r"pass|[a-z]\d+", text):
        return text.upper()
    matches = difflib.get_close_matches(line.lower().split()[0], _COMMANDS, n=1)
    advice = f"Did you mean {matches[0]}?" if matches else _USAGE
    raise KosumiError(f"{line.strip()[:40]!r} is not a vertex or a command. {advice}")
