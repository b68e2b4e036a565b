"""Searches a list of games on a `SearchScheduler`, and returns the results in order."""

from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError, Future

from go_engine.rules.game import Game
from go_engine.search.jobs import SearchJob, SearchOptions
from go_engine.search.results import Candidate
from go_engine.search.scheduler import SearchScheduler
from go_engine.search.searcher import Searcher


class _GameJob(SearchJob):
    def __init__(self, game: Game, visits: int) -> None:
        super().__init__(game.size, SearchOptions(visits))
        self.root_moves: Future[list[Candidate]] = Future()
        self._game = game

    def get_game(self) -> Game:
        return self._game

    def report(self, searcher: Searcher, slot: int, is_final: bool) -> None:
        self.root_moves.set_result(searcher.get_root_moves(slot))

    def abort(self, error: Exception | None) -> None:
        self.root_moves.set_exception(error or CancelledError())


def search_games(
    scheduler: SearchScheduler, games: Iterable[Game], visits: int
) -> Generator[list[Candidate], None, None]:
    """Yield the root moves of each of `games`. An error or `close` cancels the other searches."""
    jobs = [_GameJob(game, visits) for game in games]
    try:
        scheduler.submit(jobs)
        for job in jobs:
            yield job.root_moves.result()
    finally:
        scheduler.cancel(set(jobs).__contains__)
        scheduler.wait_until_idle()
