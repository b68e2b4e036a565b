"""A strict GTP referee that uses sgfmill's rules and shares no code with Kosumi."""

import contextlib
import functools
import itertools
import re
import subprocess
import time
from typing import NamedTuple

from sgfmill import boards
from sgfmill.common import move_from_vertex


class RefereedGame(NamedTuple):
    move_count: int
    min_seconds_left: dict  # by colour


@contextlib.contextmanager
def start_referee(commands):
    """Start the engines `commands["b"]` and `commands["w"]`.

    Yields a function that plays one game to two passes, and fails on any protocol or rule error.
    """
    request_ids = itertools.count(1)
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        engines = {
            colour: stack.enter_context(subprocess.Popen(commands[colour], **pipes))
            for colour in "bw"
        }

        def send_command(colour, command):
            request_id = next(request_ids)
            engine = engines[colour]
            print(request_id, command, file=engine.stdin, flush=True)
            response = engine.stdout.readline() + engine.stdout.readline()
            match = re.fullmatch(rf"={request_id} (.*)\n\n", response)
            assert match, (command, response)
            return match[1]

        yield functools.partial(_play_game, send_command)


def _play_game(send_command, board_size, main_seconds=0, byoyomi_seconds=0):
    """Play one game, timing each move as a server does. Set at most one of the two time limits."""
    setup_commands = [f"boardsize {board_size}", "komi 7.5"]
    if main_seconds or byoyomi_seconds:
        stone_count = int(byoyomi_seconds > 0)
        setup_commands.append(f"time_settings {main_seconds} {byoyomi_seconds} {stone_count}")
    for colour in "bw":
        for command in (*setup_commands, "clear_board"):
            send_command(colour, command)

    board = boards.Board(board_size)
    seen_positions = set()
    pass_count = 0
    seconds_left = dict.fromkeys("bw", main_seconds or byoyomi_seconds)
    min_seconds_left = dict(seconds_left)
    for move_count, (colour, opponent) in enumerate(["bw", "wb"] * 2 * board_size**2, 1):
        if main_seconds:
            send_command(colour, f"time_left {colour} {int(seconds_left[colour])} 0")
        start_time = time.monotonic()
        vertex = send_command(colour, f"genmove {colour}")
        elapsed_seconds = time.monotonic() - start_time
        seconds_left[colour] = (byoyomi_seconds or seconds_left[colour]) - elapsed_seconds
        min_seconds_left[colour] = min(min_seconds_left[colour], seconds_left[colour])
        if point := move_from_vertex(vertex, board_size):
            board.play(*point, colour)
            assert board.get(*point) == colour, "suicide"
            assert str(board.board) not in seen_positions, "superko"
            seen_positions.add(str(board.board))
        send_command(opponent, f"play {colour} {vertex}")
        pass_count = 0 if point else pass_count + 1
        if pass_count == 2:
            return RefereedGame(move_count, min_seconds_left)
    raise AssertionError(f"the game did not end within {move_count} moves")
