"""An in-process GTP client for tests."""

import io
import os
import queue
import threading

from go_engine.gtp.protocol import Channel
from go_engine.gtp.server import GtpServer
from go_engine.play.engine import Engine
from go_engine.play.session import GameSession, SessionOptions
from go_engine.rules.colours import COLOUR_LETTERS
from go_engine.rules.coordinates import to_gtp
from go_engine.rules.rule_sets import parse_rules


class _LineQueue(io.TextIOBase):
    """A text stream that puts each complete line in a queue."""

    def __init__(self):
        self.lines = queue.SimpleQueue()
        self._partial_line = ""

    def write(self, text):
        *complete_lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in complete_lines:
            self.lines.put(line)


class InProcessClient:
    """Runs a real server on a thread, and sends it commands through a pipe."""

    def __init__(self, model, board_size=9, **options):
        """`options` are `SessionOptions` fields. A `board_size` of None keeps the default."""
        options["rules"] = parse_rules(options.get("rules", "chinese"))
        session_options = SessionOptions(**{"visits": 32} | options)
        self.session = GameSession(Engine(model, seed=1), session_options)
        self._server_input, self._pipe = map(os.fdopen, os.pipe(), ("rb", "wb"))
        self._server_output = _LineQueue()
        server = GtpServer(self.session, Channel(self._server_input, self._server_output))
        self._thread = threading.Thread(target=server.serve, daemon=True)
        self._thread.start()
        if board_size:
            self.send_command(f"boardsize {board_size}")

    def close(self):
        self._pipe.close()
        self._thread.join(60)
        assert not self._thread.is_alive()

    def write_line(self, line):
        """Write a string and a newline, or bytes unchanged."""
        self._pipe.write(line if isinstance(line, bytes) else line.encode() + b"\n")
        self._pipe.flush()

    def read_line(self):
        return self._server_output.lines.get(timeout=120)

    def read_response(self):
        return "\n".join(iter(self.read_line, ""))

    def send_unchecked(self, line):
        """Send `line` and return the response, including its `=` or `?`."""
        self.write_line(line)
        return self.read_response().strip()

    def send_command(self, *lines):
        """Send each of `lines`, assert that it succeeds, and return the last response's text."""
        for line in lines:
            response = self.send_unchecked(line)
            assert response.startswith("="), f"{line}: {response}"
        return response[1:].strip()

    def send_position(self, game):
        """Send the board size and komi of `game`, and its setup stones as moves."""
        self.send_command(f"boardsize {game.size}", f"komi {game.komi}")
        for colour, point in sorted(game.setup):  # mixed colours could resemble a handicap
            self.send_command(f"play {COLOUR_LETTERS[colour]} {to_gtp(point, game.size)}")

    def get_state(self):
        """Return a comparable snapshot of the server's game and clocks."""
        session = self.session
        return repr(
            (session.to_sgf(), session.game.to_move, session.game.area_komi, session.clocks)
        )
