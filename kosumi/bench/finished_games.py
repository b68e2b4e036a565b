"""Games played to two passes over GTP, and GNU Go's score of them."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

from evaluator.external import find_gnugo
from go_engine.common.files import write_atomically
from go_engine.gtp.client import GtpClient

RULES = ("japanese", "chinese")

_MAX_MOVES_PER_POINT = 3
_BOARD_SIZES = (19, 9, 19, 13)
_HANDICAP_INTERVAL = 5  # coprime with the length of _BOARD_SIZES, so every size has handicap games


class FinishedGame(NamedTuple):
    """A game as GTP commands, and GNU Go's `final_score` under each of RULES."""

    commands: list[str]
    results: dict[str, str]


def start_gnugo(rules: str, level: int, seed: int) -> GtpClient:
    """Start a GNU Go that never resigns, and leaves dead stones on the board."""
    options = f"--mode gtp --never-resign --{rules}-rules --level {level} --seed {seed}"
    return GtpClient([find_gnugo(), *options.split()])


def load_or_play_game(seed: int, level: int, cache_directory: Path) -> FinishedGame:
    """Return the game of the positive `seed`, which also selects board size and handicap."""
    path = cache_directory / f"level-{level}-seed-{seed}.json"
    if not path.exists():
        commands = _play_against_itself(seed, level)
        results = {rules: query_final_score(commands, rules, level) for rules in RULES}
        write_atomically(path, json.dumps({"commands": commands, "results": results}).encode())
    stored = json.loads(path.read_bytes())
    return FinishedGame(stored["commands"], stored["results"])


def query_final_score(commands: list[str], rules: str, level: int) -> str:
    """Return GNU Go's result after `commands`, from a new process, because it caches results."""
    with start_gnugo(rules, level, seed=1) as gnugo:
        for command in commands:
            gnugo.send_command(command)
        return gnugo.send_command("final_score")


def parse_margin(result: str) -> float:
    """Return Black's lead for a reply to `final_score`, such as `W+2.5` or `0`."""
    return float(result.replace("B+", "").replace("W+", "-"))


def play_game(
    engines: dict[str, GtpClient], setup: list[str], first_colour: str, board_size: int
) -> list[str]:
    """Send `setup` and play to two passes. Return the commands that reproduce the game.

    The keys of `engines` are `b` and `w`, and may have the same engine.
    """
    commands = setup.copy()
    for engine, command in itertools.product(set(engines.values()), setup):
        engine.send_command(command)
    colours = itertools.cycle("bw" if first_colour == "b" else "wb")
    for colour in itertools.islice(colours, _MAX_MOVES_PER_POINT * board_size**2):
        vertex = engines[colour].send_command(f"genmove {colour}")
        commands.append(f"play {colour} {vertex.lower()}")
        for engine in set(engines.values()) - {engines[colour]}:
            engine.send_command(commands[-1])
        if all(command.endswith("pass") for command in commands[-2:]):
            break
    return commands


def _play_against_itself(seed: int, level: int) -> list[str]:
    size = _BOARD_SIZES[seed % len(_BOARD_SIZES)]
    cycle_index = seed // (len(_BOARD_SIZES) * _HANDICAP_INTERVAL)
    handicap = 0 if seed % _HANDICAP_INTERVAL else 2 + cycle_index % (size // 3 + 1)
    setup = [f"boardsize {size}", "clear_board", f"komi {0.5 if handicap else 6.5}"]
    setup += [f"fixed_handicap {handicap}"] if handicap else []
    with start_gnugo(RULES[0], level, seed) as gnugo:
        return play_game({"b": gnugo, "w": gnugo}, setup, "w" if handicap else "b", size)
