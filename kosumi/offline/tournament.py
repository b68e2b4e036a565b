"""Tournaments, which rate any number of models and engines on one scale."""

import contextlib
from collections.abc import Generator, Mapping
from pathlib import Path

from evaluator.bradley_terry import PairResult
from evaluator.match import GameResult, MatchScore
from evaluator.match_runner import MatchRunner
from evaluator.pairing import count_games, select_pairing
from go_engine.inference.backend import BackendName
from kosumi.model_loading import load_model
from kosumi.run.tournament_log import TournamentConfig, TournamentLog, TournamentPlayer


def resolve_board(
    sources: Mapping[TournamentPlayer, str], board_size: int | None, komi: float | None
) -> tuple[int, float]:
    """Return `board_size` and `komi`, which default to those of the first model.

    Every player is loaded once, so that an unusable one is rejected before the first game.
    """
    for player in sorted(sources, key=lambda player: player.checksum is None):
        runner = MatchRunner(
            (sources[player], "random"), load_model, board_size=board_size, komi=komi
        )
        board_size, komi = runner.board_size, runner.komi
    return runner.board_size, runner.komi


class Tournament:
    """Plays the matches that `output_directory` does not record yet, and saves their games.

    The default `output_directory` is named after `config`, so that the same command resumes.
    """

    def __init__(
        self,
        config: TournamentConfig,
        sources: Mapping[TournamentPlayer, str],
        output_directory: Path | None,
        backend: BackendName,
    ) -> None:
        self._config = config
        self._sources = {player.name: source for player, source in sources.items()}
        self._backend = backend
        directory = output_directory or Path("tournaments", config.compute_digest())
        self.log = TournamentLog(directory, config)
        self.log.create_if_missing()
        self.results = self.log.load_results()
        self._sgf_directory = directory / "games"
        self._sgf_directory.mkdir(exist_ok=True)

    def play_games(
        self, total_game_count: int, thread_count: int | None
    ) -> Generator[GameResult, None, None]:
        """Yield each game as it ends, until `results` has `total_game_count` games."""
        while pairing := select_pairing(self._config.player_names, self.results, total_game_count):
            runner = self._create_runner(pairing.pair)
            first_number = count_games(self.results) + 1
            seed = None if self._config.seed is None else self._config.seed + len(self.results)
            games = []
            with contextlib.closing(
                runner.play_match(pairing.game_count, thread_count, seed)
            ) as stream:
                for game in stream:
                    path = self._sgf_directory / f"{first_number + game.spec.game_index:05}.sgf"
                    path.write_bytes(runner.to_sgf(game, pairing.pair))
                    games.append(game)
                    yield game
            self.results.append(PairResult(*pairing.pair, MatchScore.from_results(games)))
            self.log.record_result(self.results[-1])

    def _create_runner(self, pair: tuple[str, str]) -> MatchRunner:
        return MatchRunner(
            (self._sources[pair[0]], self._sources[pair[1]]),
            load_model,
            board_size=self._config.board_size,
            komi=self._config.komi,
            visits=self._config.visits,
            seconds_per_move=self._config.seconds_per_move,
            backend=self._backend,
        )
