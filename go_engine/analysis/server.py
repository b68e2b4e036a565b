"""The request loop of KataGo's JSON analysis protocol."""

import codecs
import functools
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

import pydantic_core

from go_engine.analysis.output import ResponseWriter
from go_engine.analysis.positions import GameReplay
from go_engine.analysis.queries import parse_query
from go_engine.analysis.schema import Action, AnalysisSettings, QueryError
from go_engine.analysis.turn_job import TurnJob
from go_engine.common.errors import KosumiError
from go_engine.common.validation import format_rejection
from go_engine.play.engine import Engine
from go_engine.search.jobs import SearchJob

MAX_LINE_BYTES = 2**20
MAX_ID_LENGTH = 1000
MAX_PENDING_TURNS = 100_000
MAX_PENDING_BYTES = 2**28

_MAX_CACHED_POSITIONS = 1000
# Clients choose the fields to send by this version of KataGo.
_VERSION_FIELDS = {"version": "1.13.0", "git_hash": "<omitted>"}


class _PendingWork:
    """Counts the unanswered turns, and the bytes of their queries. It is thread-safe."""

    def __init__(self) -> None:
        self.turn_count = 0
        self._byte_count = 0
        self._lock = threading.Lock()

    def add_turns(self, turn_count: int, bytes_per_turn: int) -> None:
        """Count the turns of a query, or raise `KosumiError` if they would exceed a limit."""
        with self._lock:
            new_turn_count = self.turn_count + turn_count
            new_byte_count = self._byte_count + turn_count * bytes_per_turn
            if new_turn_count > MAX_PENDING_TURNS or new_byte_count > MAX_PENDING_BYTES:
                raise KosumiError(
                    f"the queue is full: its limit is {MAX_PENDING_TURNS} turns, "
                    f"from {MAX_PENDING_BYTES} bytes of queries"
                )
            self.turn_count, self._byte_count = new_turn_count, new_byte_count

    def remove_turn(self, byte_count: int) -> None:
        with self._lock:
            self.turn_count -= 1
            self._byte_count -= byte_count


class AnalysisServer:
    """Reads queries on the calling thread, while the engine's scheduler searches and responds."""

    def __init__(self, engine: Engine, settings: AnalysisSettings, output_stream: BinaryIO) -> None:
        self._engine = engine
        self._scheduler = engine.scheduler
        self._settings = settings
        self._pending_work = _PendingWork()
        self._latest_replay: GameReplay | None = None
        self._writer = ResponseWriter(output_stream, 2 * MAX_PENDING_TURNS, self._cancel_all)

    def serve(self, input_stream: BinaryIO, *, waits_for_queue: bool = True) -> None:
        """Handle each line of `input_stream`, and then finish the queue or terminate it.

        Raises:
            OSError: if the output cannot be written.
        """
        try:
            for line in _read_lines(input_stream):
                self._handle_line(line)
                if self._writer.error:
                    raise self._writer.error
            if waits_for_queue:
                self._scheduler.wait_until_idle()
        finally:
            self._cancel_all()
            self._scheduler.wait_until_idle()
            self._writer.close()
        if self._writer.error:
            raise self._writer.error

    def _handle_line(self, line: bytes) -> None:
        header = {}
        try:
            fields = _decode_line(line)
            header["id"] = fields["id"]
            if "action" in fields:
                self._handle_action(fields)
            else:
                self._handle_query(fields, len(line))
        except QueryError as error:
            self._writer.send(header | {"error": str(error), "field": error.field})
        except KosumiError as error:
            self._writer.send(header | {"error": str(error)})

    def _handle_query(self, fields: dict[str, Any], byte_count: int) -> None:
        query = parse_query(fields, self._settings, self._engine.spec, self._latest_replay)
        bytes_per_turn = byte_count // len(query.priorities)
        self._pending_work.add_turns(len(query.priorities), bytes_per_turn)
        if self._latest_replay and self._pending_work.turn_count > _MAX_CACHED_POSITIONS:
            self._latest_replay.clear_cache()
        self._latest_replay = query.replay
        for field, message in query.warnings.items():
            self._writer.send({"id": query.id, "field": field, "warning": message})
        on_end = functools.partial(self._pending_work.remove_turn, bytes_per_turn)
        self._scheduler.submit(
            [TurnJob(query, turn, self._engine, self._writer, on_end) for turn in query.priorities]
        )

    def _handle_action(self, fields: dict[str, Any]) -> None:
        """Echo `fields` and terminate turns. No cached evaluation outlives its search."""
        request = Action.parse(fields)
        if request.action == "terminate" and request.terminate_id is None:
            raise QueryError("terminateId", "terminateId is required")
        self._writer.send(fields | _VERSION_FIELDS if request.action == "query_version" else fields)
        turns = None if request.turn_numbers is None else set(request.turn_numbers)

        def is_selected(job: SearchJob) -> bool:
            return (
                isinstance(job, TurnJob)
                and (request.action == "terminate_all" or job.query.id == request.terminate_id)
                and (turns is None or job.turn in turns)
            )

        if request.action in ("terminate", "terminate_all"):
            self._scheduler.cancel(is_selected)

    def _cancel_all(self) -> None:
        self._scheduler.cancel(lambda job: True)


def _read_lines(stream: BinaryIO) -> Iterator[bytes]:
    """Yield the lines that are not blank. One over MAX_LINE_BYTES is truncated just past that."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES or line.removeprefix(codecs.BOM_UTF8).strip():
            yield line
        while line and not line.endswith(b"\n"):
            line = stream.readline(MAX_LINE_BYTES)


def _decode_line(line: bytes) -> dict[str, Any]:
    """Return the JSON object in `line`, which has a valid `id`, or raise `KosumiError`."""
    if len(line) > MAX_LINE_BYTES:
        raise KosumiError(f"a line may have at most {MAX_LINE_BYTES} bytes")
    try:
        fields = pydantic_core.from_json(line.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        raise KosumiError(f"the line is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise KosumiError(format_rejection("a query", fields, "a JSON object"))
    query_id = fields.get("id")
    if not isinstance(query_id, str) or len(query_id) > MAX_ID_LENGTH:
        allowed = f"a string of at most {MAX_ID_LENGTH} characters"
        raise QueryError("id", format_rejection("id", query_id, allowed))
    return fields
