"""External GTP engines as match players."""

import os
import shlex
import shutil
from collections.abc import Sequence

from evaluator.match import RESIGN
from go_engine.common.errors import KosumiError
from go_engine.gtp.client import DEFAULT_TIMEOUT_SECONDS, GtpClient
from go_engine.rules.colours import COLOUR_LETTERS
from go_engine.rules.coordinates import from_gtp, to_gtp
from go_engine.rules.game import Game

# Without the last three options, GNU Go resigns or leaves dead stones on the board, which
# Tromp-Taylor scoring counts as alive. Either would credit its opponent with false wins.
_GNUGO_OPTIONS = (
    "--mode gtp --level 10 --chinese-rules --positional-superko "
    "--capture-all-dead --play-out-aftermath --never-resign"
)


def get_engine_command(name: str) -> list[str] | None:
    """Return the argument list for the player `gnugo` or `gtp:COMMAND`, or None for other names.

    Raises:
        KosumiError: if the command cannot be parsed, or its program is not installed.
    """
    if name == "gnugo":
        return [find_gnugo(), *_GNUGO_OPTIONS.split()]
    if not name.startswith("gtp:"):
        return None
    try:
        command = shlex.split(name.removeprefix("gtp:"))
    except ValueError as error:
        raise KosumiError(f"cannot parse the command in {name!r}: {error}") from error
    if not command or shutil.which(command[0]) is None:
        raise KosumiError(f"{name!r} does not name an executable program")
    return command


def find_gnugo() -> str:
    # Debian installs it in /usr/games, which is not on root's PATH.
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/games"])
    program = shutil.which("gnugo", path=search_path)
    if program is None:
        raise KosumiError("gnugo is not installed: it is not on PATH or in /usr/games")
    return program


class GtpPlayer(GtpClient):
    """A `Player` backed by one engine process, and therefore limited to one game at a time."""

    def __init__(
        self, command: Sequence[str], timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        super().__init__(command, timeout_seconds)
        self._game: Game | None = None
        self._engine_move_count = 0  # moves of `_game` that are on the engine's board

    def select_moves(self, games: dict[int, Game]) -> dict[int, int]:
        return {slot: self._select_move(game) for slot, game in games.items()}

    def _select_move(self, game: Game) -> int:
        self.synchronize_board(game)
        vertex = self.send_command(f"genmove {COLOUR_LETTERS[game.to_move]}")
        self._engine_move_count += 1
        if vertex.lower() == "resign":
            return RESIGN
        try:
            move = from_gtp(vertex, game.size)
        except KosumiError:
            raise KosumiError(
                f"GTP engine {self.program} answered genmove with {vertex[:40]!r}, "
                "which is not a move on this board"
            ) from None
        if not game.is_legal(move):
            raise KosumiError(
                f"GTP engine {self.program} played {vertex} at move {len(game.moves) + 1}, "
                "which is illegal under Tromp-Taylor rules"
            )
        return move

    def synchronize_board(self, game: Game) -> None:
        """Send the moves that the engine has not seen, on a cleared board if `game` is new."""
        if game is not self._game:
            for command in (f"boardsize {game.size}", "clear_board", f"komi {game.komi:g}"):
                self.send_command(command)
            for colour, point in game.setup:
                self._send_move(colour, point, game.size)
            self._game = game
            self._engine_move_count = 0
        for colour, point in game.moves[self._engine_move_count :]:
            self._send_move(colour, point, game.size)
        self._engine_move_count = len(game.moves)

    def _send_move(self, colour: int, point: int, board_size: int) -> None:
        self.send_command(f"play {COLOUR_LETTERS[colour]} {to_gtp(point, board_size)}")
