"""`kosumi tournament`."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from go_engine.common.errors import KosumiError
from kosumi.cli.options import (
    PLAYER_HELP,
    AsJson,
    Backend,
    MatchBoardSize,
    MatchKomi,
    MatchThreads,
    SecondsPerMove,
    Seed,
    Visits,
)

_DEFAULT_GAMES_PER_PLAYER = 40


def run_tournament(
    arguments: Annotated[list[str], Argument(metavar="PLAYER...", help=PLAYER_HELP)],
    checkpoint_count: Annotated[
        int,
        Option(
            "--checkpoints",
            min=1,
            max=200,
            help="Number of evenly spaced models that each run stands for, ending with its best.",
        ),
    ] = 1,
    game_count: Annotated[
        int | None,
        Option(
            "--games",
            min=1,
            max=1_000_000,
            help=f"Total number of games. Default: {_DEFAULT_GAMES_PER_PLAYER} times the players.",
        ),
    ] = None,
    visits: Visits = 400,
    seconds_per_move: SecondsPerMove = None,
    board_size: MatchBoardSize = None,
    komi: MatchKomi = None,
    output_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="Output directory. Default: one in tournaments/."),
    ] = None,
    thread_count: MatchThreads = None,
    backend: Backend = "auto",
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """Rate models, runs and engines on one Elo scale. The same command resumes."""
    from evaluator.pairing import MIN_MATCH_GAMES, count_games
    from kosumi.cli.views.progress import track_progress
    from kosumi.cli.views.tournament import format_tournament_json, print_tournament
    from kosumi.offline.tournament import Tournament, resolve_board
    from kosumi.offline.tournament_players import resolve_players
    from kosumi.run.tournament_log import TournamentConfig

    sources = resolve_players(arguments, checkpoint_count)
    game_count = game_count or _DEFAULT_GAMES_PER_PLAYER * len(sources)
    if game_count < (min_game_count := MIN_MATCH_GAMES * (len(sources) - 1)):
        raise KosumiError(
            f"--games must be at least {min_game_count} for {len(sources)} players, "
            f"not {game_count}"
        )
    board_size, komi = resolve_board(sources, board_size, komi)
    config = TournamentConfig(list(sources), board_size, komi, visits, seconds_per_move, seed)
    tournament = Tournament(config, sources, output_directory, backend)
    games_left = game_count - count_games(tournament.results)
    with contextlib.closing(tournament.play_games(game_count, thread_count)) as games:
        for _ in track_progress(games, "Playing", games_left):
            pass
    if as_json:
        print(format_tournament_json(tournament.log))
    else:
        print_tournament(tournament.log)
