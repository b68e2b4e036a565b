"""The search of one turn of a query, and its responses."""

import functools
from collections.abc import Callable
from typing import Any

from go_engine.analysis.output import ResponseWriter
from go_engine.analysis.positions import resume_if_unsettled
from go_engine.analysis.queries import Query
from go_engine.analysis.responses import format_analysis, format_policy
from go_engine.common.errors import KosumiError
from go_engine.play.engine import Engine
from go_engine.rules.game import Game
from go_engine.search.jobs import SearchJob
from go_engine.search.searcher import Searcher


class TurnJob(SearchJob):
    def __init__(
        self,
        query: Query,
        turn: int,
        engine: Engine,
        writer: ResponseWriter,
        on_end: Callable[[], None],
    ) -> None:
        """`on_end` is called just before the last response is sent."""
        options = query.search_options._replace(priority=query.priorities[turn])
        super().__init__(query.board_size, options)
        self.query = query
        self.turn = turn
        self._engine = engine
        self._writer = writer
        self._on_end = on_end

    def get_game(self) -> Game:
        return self._game

    def report(self, searcher: Searcher, slot: int, is_final: bool) -> None:
        analysis = searcher.get_analysis(slot, max_line_length=self.query.max_line_length)
        fields = format_analysis(analysis, self._game, self.query.report_options)
        if self.query.include_policy:
            fields["policy"] = self._policy
        # Waiting suspends the search while the client does not read, which bounds the memory.
        self._send_response(fields, is_final, wait=True)

    def abort(self, error: Exception | None) -> None:
        fields: dict[str, Any] = {"noResults": True}
        if error:
            fields["error"] = str(error) if isinstance(error, KosumiError) else repr(error)
        self._send_response(fields, is_final=True, wait=False)

    @functools.cached_property
    def _game(self) -> Game:
        return resume_if_unsettled(self._engine, self.query.replay.get_position(self.turn))

    @functools.cached_property
    def _policy(self) -> list[float]:
        """The network's policy. The root's priors differ by temperature and restrictions."""
        [evaluation] = self._engine.evaluate_batch([self._game], symmetry_count=1)
        return format_policy(evaluation.policy, self._game)

    def _send_response(self, fields: dict[str, Any], is_final: bool, wait: bool) -> None:
        if is_final:
            self._on_end()
        header = {"id": self.query.id, "turnNumber": self.turn, "isDuringSearch": not is_final}
        self._writer.send(header | fields, wait=wait)
