"""Counts the points and games that the engine loses by how it ends games under Japanese rules.

GNU Go is the opponent and the referee. Its `final_score` first finishes the game, so it values a
position as if both sides continued correctly.
"""

from pathlib import Path
from typing import Any, NamedTuple

from go_engine.common.progress import ProgressTracker
from go_engine.gtp.client import GtpClient
from kosumi.bench.finished_games import parse_margin, play_game, query_final_score, start_gnugo
from kosumi.bench.gtp import build_gtp_command

_RULES = "japanese"


class _Leads(NamedTuple):
    """Kosumi's lead at three moments of a game."""

    after_opponent_pass: float  # the first one
    before_own_pass: float  # the first one
    final: float


def benchmark_passing(
    model_path: Path,
    board_size: int,
    visits: int,
    seeds: range,
    gnugo_level: int,
    track_progress: ProgressTracker,
) -> dict[str, Any]:
    """Play a game for each of `seeds`, as Black if it is odd, and list the seeds with a loss."""
    leads = {}
    options = f"--rules {_RULES} --visits {visits} --no-resign --seed 1"
    setup = [f"boardsize {board_size}", "clear_board", "komi 6.5"]
    with GtpClient(build_gtp_command(model_path, *options.split())) as kosumi:
        for seed in track_progress(seeds, "Playing", len(seeds)):
            colour, opponent = "bw" if seed % 2 else "wb"
            with start_gnugo(_RULES, gnugo_level, seed) as gnugo:
                engines = {colour: kosumi, opponent: gnugo}
                commands = play_game(engines, setup, "b", board_size)
            leads[seed] = _measure_leads(commands, colour, opponent, gnugo_level)
    return {
        "games": len(seeds),
        "wins": sum(lead.final > 0 for lead in leads.values()),
        "seeds_with_points_lost_after_pass": [
            seed for seed, lead in leads.items() if lead.final < lead.after_opponent_pass
        ],
        "seeds_passed_into_loss": [
            seed for seed, lead in leads.items() if lead.final < 0 < lead.before_own_pass
        ],
    }


def _measure_leads(commands: list[str], colour: str, opponent: str, gnugo_level: int) -> _Leads:
    def count_commands_before_pass(player: str) -> int:
        return [*commands, f"play {player} pass"].index(f"play {player} pass")

    lengths = count_commands_before_pass(opponent) + 1, count_commands_before_pass(colour), None
    results = [query_final_score(commands[:length], _RULES, gnugo_level) for length in lengths]
    return _Leads(*(parse_margin(result) * (1 if colour == "b" else -1) for result in results))
