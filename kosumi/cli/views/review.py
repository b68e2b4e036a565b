"""The output of `kosumi review`, as text or JSON."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from go_engine.analysis.review import GameReview, ReviewedMove
from go_engine.rules.colours import COLOUR_LETTERS, COLOUR_NAMES
from go_engine.rules.coordinates import to_gtp

_GRAPH_WIDTH = 70
_GRAPH_ROW_LABELS = ("100%", "", "", "", "50%", "", "", "", "0%")
_BLOCKS = " ▁▂▃▄▅▆▇█"
_MAX_NAME_LENGTH = 40
_MAX_SHOWN_LINE_LENGTH = 8


def print_review(
    review: GameReview,
    mistakes: Mapping[int, list[ReviewedMove]],
    player_names: Mapping[int, str],
    output_path: Path,
    as_json: bool,
) -> None:
    """Print `review`. `mistakes` and `player_names` are keyed by colour."""
    if as_json:
        print(json.dumps(_to_json(review, mistakes, output_path), indent=2))
        return
    game = review.final_position
    lines = [
        f"{game.size}x{game.size}, {game.rules.sgf_name} rules, komi {game.komi:g}, "
        f"{len(review.moves)} moves",
        "",
        *_format_graph(
            [review.initial_estimate.winrate, *(m.estimate.winrate for m in review.moves)]
        ),
    ]
    for colour, moves in mistakes.items():
        lines += ["", _format_heading(colour, player_names[colour])]
        lines += _format_mistakes(moves, game.size)
    lines += ["", f"Wrote {output_path}"]
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "replace").decode(encoding))


def _format_graph(winrates: list[float]) -> list[str]:
    """Return a bar graph of `winrates`, which are indexed by move number."""
    last_move = len(winrates) - 1
    columns = np.linspace(0, last_move, _GRAPH_WIDTH).round().astype(int)
    steps_per_row = len(_BLOCKS) - 1
    row_count = len(_GRAPH_ROW_LABELS)
    heights = np.rint(np.take(winrates, columns) * row_count * steps_per_row).astype(int)
    lines = ["Black's win rate"]
    for row, label in enumerate(_GRAPH_ROW_LABELS):
        steps = np.clip(heights - (row_count - 1 - row) * steps_per_row, 0, steps_per_row)
        lines.append(f"{label:>4} |{''.join(_BLOCKS[step] for step in steps)}".rstrip())
    ticks = "".join(f"{number:<10}" for number in columns[:-1:10])[: _GRAPH_WIDTH - 4]
    return [*lines, f"     +{'-' * _GRAPH_WIDTH}", f"move  {ticks}{last_move:>4}"]


def _format_heading(colour: int, player_name: str) -> str:
    name = "".join(filter(str.isprintable, player_name))[:_MAX_NAME_LENGTH].strip()
    return f"Worst moves of {COLOUR_NAMES[colour]}" + (f" ({name})" if name else "")


def _format_mistakes(moves: list[ReviewedMove], board_size: int) -> list[str]:
    if not moves:
        return ["  None found"]
    lines = ["  Move  Played  Points lost  Win rate lost  Better  Continuation"]
    for move in moves:
        best, *continuation = _to_vertices(move.best_line[:_MAX_SHOWN_LINE_LENGTH], board_size)
        points = "" if move.points_lost is None else f"{move.points_lost:.1f}"
        lines.append(
            f"{move.number:6}  {to_gtp(move.point, board_size):6}  {points:>11}  "
            f"{move.winrate_lost:13.0%}  {best:6}  {' '.join(continuation)}".rstrip()
        )
    return lines


def _to_json(
    review: GameReview, mistakes: Mapping[int, list[ReviewedMove]], output_path: Path
) -> dict[str, Any]:
    game = review.final_position
    return {
        "size": game.size,
        "rules": game.rules.sgf_name,
        "komi": game.komi,
        "output": str(output_path),
        "worst_moves": {
            COLOUR_NAMES[colour].lower(): [_move_to_json(move, game.size) for move in moves]
            for colour, moves in mistakes.items()
        },
        "moves": [_move_to_json(move, game.size) for move in review.moves],
    }


def _move_to_json(move: ReviewedMove, board_size: int) -> dict[str, Any]:
    best_line = _to_vertices(move.best_line, board_size)
    return {
        "number": move.number,
        "colour": COLOUR_LETTERS[move.colour],
        "move": to_gtp(move.point, board_size),
        "best_move": best_line[0],
        "best_line": best_line,
        "points_lost": move.points_lost,
        "winrate_lost": move.winrate_lost,
        "black_winrate": move.estimate.winrate,
        "black_lead": move.estimate.lead,
    }


def _to_vertices(points: list[int], board_size: int) -> list[str]:
    return [to_gtp(point, board_size) for point in points]
