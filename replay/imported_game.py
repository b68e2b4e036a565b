"""Converts a game from SGF to the record that self-play would store for it."""

import itertools
import math
import re
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from go_engine.common.errors import KosumiError
from go_engine.rules.board import BLACK, CELL_COUNT, WHITE
from go_engine.rules.game import Game
from go_engine.rules.move_mask import MoveFilter
from go_engine.rules.moves import Move
from go_engine.rules.rule_sets import TROMP_TAYLOR
from go_engine.rules.scoring import score_area
from go_engine.rules.sgf_reader import replay_main_line
from go_engine.rules.sgf_tokens import iterate_tokens
from replay.dataset import pack_positions
from replay.encoding import get_row_bytes, pack_stones
from replay.record import STANDARD_START, GameRecord

_WIN = re.compile(r"\[\s*(B|W)(?:lack|hite)?\s*\+\s*(\d{1,4}(?:\.\d+)?)?", re.IGNORECASE)
_DRAW = re.compile(r"\[\s*(0|draw|jigo)\s*\]", re.IGNORECASE)


class UnusableGameError(KosumiError):
    """A valid record cannot be trained on."""


@dataclass(frozen=True)
class ImportedGame:
    """A game with alternating colours and a known result. Games with the same stones are equal."""

    size: int
    handicap_stones: tuple[int, ...]
    moves: tuple[int, ...]
    komi: float = field(compare=False)  # for area scoring, including handicap compensation
    margin: float = field(compare=False)  # Black's lead, infinite if the record has no number

    @classmethod
    def from_sgf(cls, text: str) -> Self:
        """Parse the main line of the first game. Without KM, the komi is 0.

        Raises:
            KosumiError: if `text` is invalid, or UnusableGameError if it has no training data.
        """
        *positions, (game, _) = replay_main_line(text, komi=0)
        stones, moves = _split_handicap(game)
        if len(positions) > len(game.moves) or any(colour == WHITE for colour, _ in stones):
            raise UnusableGameError("setup stones other than a handicap")
        if all(point == game.pass_move for _, point in moves):
            raise UnusableGameError("no moves")
        colours = itertools.cycle((WHITE, BLACK) if stones else (BLACK, WHITE))
        if any(move.colour != colour for move, colour in zip(moves, colours, strict=False)):
            raise UnusableGameError("the colours do not alternate")
        return cls(
            game.size,
            tuple(sorted(point for _, point in stones)),
            tuple(point for _, point in moves),
            Game(game.size, game.komi, stones, rules=game.rules).area_komi,
            _read_margin(text),
        )

    def to_record(self, move_filter: MoveFilter) -> GameRecord:
        """Return a record whose policy targets are the moves played, where the filter allows them.

        It has final owners only if counting every stone as alive gives the recorded margin.
        """
        setup = [Move(BLACK, point) for point in self.handicap_stones]
        game = Game(self.size, 0, setup, rules=TROMP_TAYLOR)
        game.to_move = WHITE if setup else BLACK
        rows = np.zeros((len(self.moves) + 1, get_row_bytes(self.size)), np.uint8)
        is_allowed = pack_positions(game, self.moves, move_filter, rows[:-1])
        owners = np.empty(CELL_COUNT, np.uint8)
        is_scored = score_area(game.board, owners) - self.komi == self.margin
        pack_stones(game.board, owners if is_scored else game.board.stones, rows[-1])
        return GameRecord(
            stream="",
            serial=0,
            model=0,
            size=self.size,
            komi=self.komi,
            margin=self.margin,
            ending="passes" if is_scored else "resignation",
            moves=np.array(self.moves),
            rows=rows,
            utilities=np.zeros(len(self.moves), np.float32),
            is_target=is_allowed,
            start=STANDARD_START._replace(handicap_stones=np.array(self.handicap_stones, np.int16)),
        )


def _split_handicap(game: Game) -> tuple[list[Move], list[Move]]:
    """Return the handicap stones, which some servers record as moves, and the remaining moves."""
    moves = game.moves
    is_black_stone = (move.colour == BLACK and move.point != game.pass_move for move in moves)
    stone_count = len(list(itertools.takewhile(bool, is_black_stone)))
    if game.setup or stone_count < 2:
        stone_count = 0
    return [*game.setup, *moves[:stone_count]], moves[stone_count:]


def _read_margin(text: str) -> float:
    """Return Black's lead according to the RE property."""
    result = next((values for token, values in iterate_tokens(text) if token == "RE"), "")
    if _DRAW.match(result):
        return 0
    if not (win := _WIN.match(result)):
        raise UnusableGameError("no result")
    return (1 if win[1].upper() == "B" else -1) * (float(win[2] or 0) or math.inf)
