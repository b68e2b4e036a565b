"""The GTP request loop, and the handlers of the commands that search."""

import functools
import time
from collections.abc import Callable

from go_engine.common.errors import KosumiError, format_error
from go_engine.gtp.analysis import AnalysisReporter, Dialect, read_query
from go_engine.gtp.arguments import ArgumentReader
from go_engine.gtp.commands import COMMAND_HANDLERS
from go_engine.gtp.parameters import SearchParameters
from go_engine.gtp.protocol import MAX_LINE_BYTES, Channel, Request
from go_engine.gtp.raw_evaluation import handle_raw_evaluation
from go_engine.gtp.time_commands import TIME_COMMAND_HANDLERS
from go_engine.play.move_selection import select_move
from go_engine.play.session import GameSession
from go_engine.rules.coordinates import to_gtp


class GtpServer:
    """Executes the requests from a channel on one game session."""

    def __init__(self, session: GameSession, channel: Channel, name: str = "Kosumi") -> None:
        """`name` is the response to the `name` command, from which clients infer features."""
        self._session = session
        self._channel = channel
        self._has_just_moved = False
        parameters = SearchParameters(session)
        self._handlers: dict[str, Callable[[ArgumentReader], str | None]] = {
            command: functools.partial(handler, session)
            for command, handler in (COMMAND_HANDLERS | TIME_COMMAND_HANDLERS).items()
        }
        self._handlers |= {
            "name": lambda _: " ".join(name.split()),  # a line break could end the response
            "known_command": self._handle_known_command,
            "list_commands": lambda _: "\n".join(self._handlers),
            "quit": lambda _: None,
            "stop": lambda _: None,  # any command ends analysis and pondering
            "kata-list-params": parameters.handle_list,
            "kata-get-param": parameters.handle_get,
            "kata-set-param": parameters.handle_set,
            "kata-raw-nn": functools.partial(handle_raw_evaluation, session),
            "genmove": self._handle_genmove,
            "reg_genmove": functools.partial(self._handle_genmove, should_play=False),
            "kgs-genmove_cleanup": functools.partial(self._handle_genmove, cleanup=True),
            "kata-analyze": functools.partial(self._handle_analyze, "kata"),
            "lz-analyze": functools.partial(self._handle_analyze, "lz"),
            "kata-genmove_analyze": functools.partial(self._handle_genmove_analyze, "kata"),
            "lz-genmove_analyze": functools.partial(self._handle_genmove_analyze, "lz"),
        }

    def serve(self) -> None:
        """Handle requests until `quit` or the end of the input, pondering if that is enabled."""
        while request := self._channel.receive_request():
            self._has_just_moved = False
            try:
                self._channel.send_response(self._dispatch_request(request) or "")
            except KosumiError as error:
                self._channel.send_response(format_error(error), success=False)
                continue
            if request.name == "quit":
                return
            if self._has_just_moved and self._session.options.ponder:
                self._ponder()

    def _dispatch_request(self, request: Request) -> str | None:
        if request.is_too_long:
            raise KosumiError(f"syntax error: a line may have at most {MAX_LINE_BYTES} bytes")
        if request.name not in self._handlers:
            raise KosumiError("unknown command")
        return self._handlers[request.name](ArgumentReader(request.arguments))

    def _ponder(self) -> None:
        """Search the current position until input arrives or the tree is full."""
        self._session.engine.search(self._session.game, visits=None, should_continue=self._is_idle)

    def _is_idle(self) -> bool:
        return not self._channel.has_input()

    def _handle_known_command(self, arguments: ArgumentReader) -> str:
        return "true" if arguments.read_word() in self._handlers else "false"

    def _handle_genmove(
        self, arguments: ArgumentReader, should_play: bool = True, cleanup: bool = False
    ) -> str:
        start_time = time.monotonic()
        colour = arguments.read_colour()
        arguments.expect_end()
        move = select_move(self._session, colour, cleanup=cleanup)
        if should_play:
            self._play_move(colour, move, start_time)
        return self._format_move(move)

    def _handle_genmove_analyze(self, dialect: Dialect, arguments: ArgumentReader) -> str:
        start_time = time.monotonic()
        session = self._session
        query = read_query(arguments, dialect, session.game)
        game = session.copy_game(to_move=query.colour)
        reporter = AnalysisReporter(session.engine, game, query, self._channel.send_line)
        game.check_move_limit()  # a stream cannot report a failure once it has begun
        self._channel.begin_stream()
        move = select_move(
            session,
            query.colour,
            restrictions=query.restrictions,
            should_continue=reporter.send_report_if_due,
        )
        reporter.send_report()
        self._play_move(query.colour, move, start_time)
        return f"play {self._format_move(move)}"

    def _handle_analyze(self, dialect: Dialect, arguments: ArgumentReader) -> None:
        session = self._session
        query = read_query(arguments, dialect, session.game)
        game = session.copy_game(to_move=query.colour)
        reporter = AnalysisReporter(session.engine, game, query, self._channel.send_line)
        self._channel.begin_stream()
        session.engine.search(
            game,
            visits=None,
            restrictions=query.restrictions,
            should_continue=lambda: reporter.send_report_if_due() and self._is_idle(),
        )
        # If the search stopped because its tree is full, repeat the last report until input comes.
        while not self._channel.has_input(query.interval_seconds):
            reporter.send_report()

    def _play_move(self, colour: int, move: int | None, start_time: float) -> None:
        self._session.play_engine_move(colour, move, time.monotonic() - start_time)
        self._has_just_moved = move is not None

    def _format_move(self, move: int | None) -> str:
        return "resign" if move is None else to_gtp(move, self._session.game.size)
