"""The record of a finished self-play game, and its msgpack serialization."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import msgpack
import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.formats import Format
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.scoring import format_result
from go_engine.rules.sgf_writer import write_sgf

type Ending = Literal["passes", "move_cap", "resignation"]
type StartKind = Literal[
    "standard", "wide_komi", "handicap", "unbalanced", "opening", "restart", "invasion"
]

FORMAT = Format("game", 2)
_MOVE_DTYPE = np.dtype("<i2")
_UTILITY_DTYPE = np.dtype("<f4")
_SCORE_DTYPE = np.dtype("<f2")  # exact to 1/16 point up to a lead of 256
_FIELDS_ADDED_IN_VERSION_2 = {
    "scores": None,
    "start_kind": "standard",
    "handicap_stones": b"",
    "start_moves": b"",
}


class GameStart(NamedTuple):
    """How a game reached the position from which self-play searched and recorded it."""

    kind: StartKind
    handicap_stones: Array  # [stone_count]: Black's setup stones, after which White moves first
    moves: Array  # [start_move_count], with alternating colours

    @property
    def to_move(self) -> int:
        """The colour that plays the first move after `moves`."""
        return WHITE if (len(self.moves) + (len(self.handicap_stones) > 0)) % 2 else BLACK


STANDARD_START = GameStart("standard", np.empty(0, _MOVE_DTYPE), np.empty(0, _MOVE_DTYPE))


@dataclass(frozen=True)
class GameRecord:
    """A game whose `moves` continue from `start`, with alternating colours.

    `rows` holds the position and policy target before each move, packed by `replay.encoding`. The
    last row holds the final owner of each point, or the final stones after a resignation.
    """

    stream: str  # identifies the GameBatch instance that played the game
    serial: int  # increases within a stream
    model: int  # the number of the model that finished the game
    size: int
    komi: float
    margin: float  # Black's lead after komi, infinite after a resignation; its sign is the outcome
    ending: Ending
    moves: Array  # [move_count]
    rows: Array  # [move_count + 1, row_bytes]
    utilities: Array  # [move_count]: the search's utility for each move, from Black's perspective
    is_target: Array  # [move_count]: whether the move had a full search, and so is trained on
    # [move_count]: the search's expected lead for Black after each move, without komi. None in
    # format 1, and if the model predicts no score.
    scores: Array | None = None
    start: GameStart = STANDARD_START

    def to_bytes(self) -> bytes:
        fields = {
            "stream": self.stream,
            "serial": self.serial,
            "model": self.model,
            "size": self.size,
            "komi": self.komi,
            "margin": self.margin,
            "ending": self.ending,
            "moves": self.moves.astype(_MOVE_DTYPE).tobytes(),
            "rows": self.rows.astype(np.uint8).tobytes(),
            "utilities": self.utilities.astype(_UTILITY_DTYPE).tobytes(),
            "is_target": self.is_target.astype(np.bool_).tobytes(),
            "scores": None if self.scores is None else self.scores.astype(_SCORE_DTYPE).tobytes(),
            "start_kind": self.start.kind,
            "handicap_stones": self.start.handicap_stones.astype(_MOVE_DTYPE).tobytes(),
            "start_moves": self.start.moves.astype(_MOVE_DTYPE).tobytes(),
        }
        return msgpack.packb(FORMAT.add_header(fields))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Deserialize a record of any format version. The record's arrays are read-only."""
        document = msgpack.unpackb(content)
        fields = FORMAT.strip_header(document, "a stored record")
        if document["version"] == 1:
            fields |= _FIELDS_ADDED_IN_VERSION_2
        scores = fields["scores"]
        moves = np.frombuffer(fields["moves"], _MOVE_DTYPE)
        return cls(
            stream=fields["stream"],
            serial=fields["serial"],
            model=fields["model"],
            size=fields["size"],
            komi=fields["komi"],
            margin=fields["margin"],
            ending=fields["ending"],
            moves=moves,
            rows=np.frombuffer(fields["rows"], np.uint8).reshape(len(moves) + 1, -1),
            utilities=np.frombuffer(fields["utilities"], _UTILITY_DTYPE),
            is_target=np.frombuffer(fields["is_target"], np.bool_),
            scores=None if scores is None else np.frombuffer(scores, _SCORE_DTYPE),
            start=GameStart(
                kind=fields["start_kind"],
                handicap_stones=np.frombuffer(fields["handicap_stones"], _MOVE_DTYPE),
                moves=np.frombuffer(fields["start_moves"], _MOVE_DTYPE),
            ),
        )

    def to_sgf(self, game_name: str) -> bytes:
        player_name = f"Kosumi {self.model}"
        properties = {
            "GN": game_name,
            "PB": player_name,
            "PW": player_name,
            "RE": format_result(self.margin),
        }
        if stone_count := len(self.start.handicap_stones):
            properties["HA"] = str(stone_count)
        return write_sgf(self.to_game(), properties)

    @property
    def is_scored(self) -> bool:
        """Whether the final score and the final owners are known."""
        return self.ending != "resignation"

    @property
    def all_moves(self) -> Array:
        """The moves of `start`, followed by `moves`."""
        return np.concatenate([self.start.moves, self.moves])

    def to_game(self, move_count: int | None = None) -> Game:
        """Return the game after the first `move_count` of `all_moves`, by default after all."""
        setup = [Move(BLACK, point) for point in self.start.handicap_stones.tolist()]
        game = Game(self.size, self.komi, setup)
        game.to_move = WHITE if setup else BLACK
        for move in self.all_moves[:move_count].tolist():
            game.play(move)
        return game
