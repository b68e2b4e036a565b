"""`kosumi match`: play two players against each other, and estimate their Elo difference."""

import contextlib
import tempfile
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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


def run_match(
    first_player: Annotated[str, Argument(metavar="A", help=PLAYER_HELP)],
    second_player: Annotated[str, Argument(metavar="B", help=PLAYER_HELP)],
    game_count: Annotated[int, Option("--games", min=1, max=20_000, help="Number of games.")] = 20,
    visits: Visits = 400,
    seconds_per_move: SecondsPerMove = None,
    board_size: MatchBoardSize = None,
    komi: MatchKomi = None,
    handicap: Annotated[
        int | None,
        Option(
            "--handicap",
            min=2,
            max=9,
            help="Handicap stones for B, who is then always Black. Komi defaults to 0.5.",
        ),
    ] = None,
    sgf_parent_directory: Annotated[
        Path, Option("--sgf", metavar="DIR", help="Save the games in a new subdirectory of DIR.")
    ] = Path("matches"),
    thread_count: MatchThreads = None,
    backend: Backend = "auto",
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """Play A against B from random openings, each with both colours."""
    from evaluator.match import MatchScore
    from evaluator.match_runner import MatchRunner
    from kosumi.cli.views.match import format_match_json, format_match_text, track_match
    from kosumi.model_loading import load_model

    player_names = first_player, second_player
    runner = MatchRunner(
        player_names,
        load_model,
        board_size=board_size,
        komi=komi,
        handicap=handicap or 0,
        visits=visits,
        seconds_per_move=seconds_per_move,
        backend=backend,
    )
    sgf_directory = _create_timestamped_directory(sgf_parent_directory)
    results = []
    try:
        with contextlib.closing(runner.play_match(game_count, thread_count, seed)) as result_stream:
            for result in track_match(result_stream, game_count):
                sgf_path = sgf_directory / f"{result.spec.game_index + 1:05}.sgf"
                sgf_path.write_bytes(runner.to_sgf(result, player_names))
                results.append(result)
    finally:  # after an engine's failure or Ctrl-C, the finished games still count
        if results:
            format_match = format_match_json if as_json else format_match_text
            print(format_match(player_names, MatchScore.from_results(results), sgf_directory))


def _create_timestamped_directory(parent_directory: Path) -> Path:
    parent_directory.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent_directory))
