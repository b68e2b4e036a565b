"""`Game`, the Python interface to the board kernels. It validates every argument."""

from collections.abc import Iterable, Sequence

import numpy as np

from go_engine.common.arrays import Array
from go_engine.common.errors import KosumiError
from go_engine.common.validation import (
    check_integer,
    check_type,
)
from go_engine.rules import board as kernels
from go_engine.rules.board import BLACK, MAX_MOVES, STRIDE, WHITE, Board
from go_engine.rules.colours import check_colour
from go_engine.rules.coordinates import (
    GTP_COLUMNS,
    OffBoardError,
    check_board_size,
    to_gtp,
)
from go_engine.rules.handicap import infer_handicap
from go_engine.rules.komi import check_komi
from go_engine.rules.moves import IllegalMoveError, Move, check_setup, parse_move
from go_engine.rules.rule_sets import SELF_PLAY_RULES, RuleSet, parse_rules
from go_engine.rules.scoring import score_area

MAX_GAME_MOVES = MAX_MOVES - 96  # leaves history capacity for the moves of a search
_ILLEGAL_MOVE_REASONS = {
    kernels.OCCUPIED: "is occupied",
    kernels.SUICIDE: "is suicide",
    kernels.REPETITION: "repeats an earlier position",
}


def to_grid(cells: Array, size: int) -> Array:
    """Return a [size, size] view of the [CELL_COUNT] array `cells`, top row first."""
    return cells[STRIDE + 1 : (size + 1) * STRIDE + 1].reshape(size, STRIDE)[:, :size]


class Game:
    """A board, the moves that led to it, and the rules that score it.

    Colours need not alternate, and play may continue after two passes.
    """

    def __init__(
        self,
        size: int = 9,
        komi: float = 7.5,
        setup: Iterable[Move] = (),
        *,
        rules: RuleSet | str = SELF_PLAY_RULES,
        handicap: int | None = None,
    ) -> None:
        """Start a game with Black to move. Placing the `setup` stones captures nothing.

        `handicap` places no stones; it is the count for which `rules` may compensate White. If it
        is None, it is inferred from `setup` and the first moves.
        """
        self._size = check_board_size(size)
        self._pass_move = self._size * self._size
        self._setup = check_setup(setup, self._size)
        self._komi = check_komi(komi)
        self._rules = parse_rules(rules)
        self._declared_handicap = (
            None if handicap is None else check_integer("handicap", handicap, 0, self._pass_move)
        )
        self._initial_losses = {BLACK: 0, WHITE: 0}  # stones captured before the setup position
        self._moves: list[Move] = []
        self.board = Board.new()
        self.history = kernels.create_history()
        self._reset_board()

    # The kernels index arrays by the next four properties, so they are read-only.
    @property
    def size(self) -> int:
        return self._size

    @property
    def pass_move(self) -> int:
        """The index of the pass move, which equals the number of points on the board."""
        return self._pass_move

    @property
    def setup(self) -> tuple[Move, ...]:
        return self._setup

    @property
    def moves(self) -> list[Move]:
        """A copy of the move list."""
        return self._moves.copy()

    @property
    def komi(self) -> float:
        """The nominal komi, without compensation for a handicap."""
        return self._komi

    @komi.setter
    def komi(self, komi: float) -> None:
        self._komi = check_komi(komi)
        self._update_scoring()

    @property
    def rules(self) -> RuleSet:
        return self._rules

    @rules.setter
    def rules(self, rules: RuleSet | str) -> None:
        self._rules = parse_rules(rules)
        self._update_scoring()

    @property
    def handicap(self) -> int:
        """The number of handicap stones, as declared or else as inferred."""
        if self._declared_handicap is None:
            return infer_handicap(self._setup, self._moves, self._pass_move)
        return self._declared_handicap

    @property
    def area_komi(self) -> float:
        """The points to subtract from Black's lead by area, to get the lead under the rules."""
        return float(self.board.komi)

    @property
    def initial_area_komi(self) -> float:
        """The `area_komi` of the setup position, with compensation for the whole handicap."""
        return self._compute_area_komi(())

    @property
    def to_move(self) -> int:
        return int(self.board.to_move)

    @to_move.setter
    def to_move(self, colour: int) -> None:
        self.board.to_move = check_colour("to_move", colour)

    @property
    def is_over(self) -> bool:
        """Whether the last two moves were passes."""
        return bool(self.board.consecutive_pass_count >= 2)

    @property
    def stones(self) -> Array:
        """A [size, size] copy of the board, whose values are EMPTY, BLACK and WHITE."""
        return to_grid(self.board.stones, self.size).copy()

    def is_legal(self, point: int | str) -> bool:
        """Return whether `play` would accept `point`, which is a move index or a vertex.

        A point off the board gives False. A wrong type or a malformed vertex raises `KosumiError`.
        """
        try:
            move = parse_move(point, self._size)
            self.check_move_limit()
        except (IllegalMoveError, OffBoardError):
            return False
        return self._check_legality(move, superko=True) == kernels.LEGAL

    def check_move_limit(self) -> None:
        """Raise `IllegalMoveError` if the game already has MAX_GAME_MOVES moves."""
        if len(self._moves) >= MAX_GAME_MOVES:
            raise IllegalMoveError(f"a game may have at most {MAX_GAME_MOVES} moves")

    def play(self, point: int | str, colour: int | None = None, *, superko: bool = True) -> None:
        """Play one move.

        Args:
            point: A move index, or a vertex such as `D4` or `pass`.
            colour: The player, by default the side to move.
            superko: If False, the only forbidden repetition is simple ko.

        Raises:
            IllegalMoveError: if the rules forbid the move.
        """
        move = parse_move(point, self._size)
        previous_to_move = self.to_move
        colour = previous_to_move if colour is None else check_colour("colour", colour)
        check_type("superko", superko, (bool, np.bool_), "True or False")
        self.check_move_limit()
        self.board.to_move = colour
        legality = self._check_legality(move, superko)
        if legality != kernels.LEGAL:
            self.to_move = previous_to_move
            raise IllegalMoveError(f"{to_gtp(move, self.size)} {_ILLEGAL_MOVE_REASONS[legality]}")
        compensation = self._get_compensation()  # the move may change the inferred handicap
        kernels.play_move(self.board, self.history, move)
        self._moves.append(Move(colour, move))
        if change := self._get_compensation() - compensation:
            self.board.komi += change

    def play_moves(self, moves: Iterable[tuple[int, int | str]], first_number: int = 1) -> None:
        """Play recorded (colour, point) pairs, whose rules may have allowed a repetition.

        An error names the move, counting from `first_number`. The moves before it stay played.
        """
        for number, (colour, point) in enumerate(moves, first_number):
            try:
                self.play(point, colour, superko=False)
            except KosumiError as error:
                raise type(error)(f"move {number}: {error}") from error

    def undo(self) -> None:
        """Remove the last move, and make its player the side to move."""
        if not self._moves:
            raise KosumiError("there is no move to undo")
        last_move = self._moves.pop()
        self._reset_board()
        for colour, point in self._moves:
            self.board.to_move = colour
            kernels.play_move(self.board, self.history, point)
        self._update_scoring()
        self.to_move = last_move.colour

    def __copy__(self) -> "Game":
        return self.copy()

    def copy(self) -> "Game":
        """Return an independent copy of the game."""
        clone = object.__new__(type(self))
        clone.__dict__.update(self.__dict__)
        clone._moves = self._moves.copy()
        clone.history = self.history.copy()
        clone.board = self.board.copy()  # type: ignore[attr-defined]
        return clone

    def replace_stones(self, stones: Iterable[Move]) -> "Game":
        """Return a game with `stones` as its setup and no moves, and otherwise like this one.

        It has the same rules, komi, prisoners and side to move, and keeps any handicap.
        """
        handicap = self.handicap if self._moves else self._declared_handicap
        game = Game(self._size, self._komi, stones, rules=self._rules, handicap=handicap)
        game._initial_losses = {
            BLACK: self.count_prisoners(WHITE),
            WHITE: self.count_prisoners(BLACK),
        }
        game._update_scoring()
        game.to_move = self.to_move
        return game

    def count_prisoners(self, colour: int) -> int:
        """Return the number of opposing stones that `colour` has captured, including suicides."""
        opponent = kernels.get_opponent(check_colour("colour", colour))
        return self._count_placed(opponent, self._moves) - int((self.stones == opponent).sum())

    def placed_stones(self) -> list[Move]:
        """Return the stones on the board, in the form of the `setup` argument."""
        return [Move(int(colour), point) for point, colour in enumerate(self.stones.flat) if colour]

    def chains(self) -> list[list[int]]:
        """Return the points of each chain."""
        heads = to_grid(self.board.chain_head, self.size).ravel()
        return [np.flatnonzero(heads == head).tolist() for head in np.unique(heads[heads > 0])]

    def owners(self) -> Array:
        """Return the [size, size] owners (BLACK, WHITE or EMPTY), counting every stone as alive."""
        owners = np.empty(kernels.CELL_COUNT, np.uint8)
        score_area(self.board, owners)
        return to_grid(owners, self.size)

    def margin(self) -> float:
        """Return Black's lead under the rules, after komi, counting every stone as alive."""
        return score_area(self.board, np.empty(kernels.CELL_COUNT, np.uint8)) - self.area_komi

    def __str__(self) -> str:
        column_labels = "   " + " ".join(GTP_COLUMNS[: self.size])
        rows = [
            f"{self.size - index:2} {' '.join('.XO'[stone] for stone in row)} {self.size - index}"
            for index, row in enumerate(self.stones)
        ]
        return "\n".join([column_labels, *rows, column_labels])

    def _check_legality(self, move: int, superko: bool) -> int:
        """Return LEGAL, or the reason why the side to move may not play `move`."""
        if move == self.pass_move:
            return kernels.LEGAL
        cell = kernels.move_to_cell(self.board, move)
        legality = kernels.check_legality(self.board, self.history, cell)
        is_allowed_suicide = legality == kernels.SUICIDE and self._rules.allows_suicide
        if legality != kernels.REPETITION and not is_allowed_suicide:
            return legality
        successor = self.copy()
        kernels.play_move(successor.board, successor.history, move)
        next_hash = successor.board.position_hash
        if next_hash == self.board.position_hash:  # a single stone, which changes nothing
            return kernels.SUICIDE
        hashes = self.history[: len(self._moves) + 1]
        is_repetition = next_hash in (hashes if superko else hashes[-2:])
        return kernels.REPETITION if is_repetition else kernels.LEGAL

    def _count_placed(self, colour: int, moves: Iterable[Move]) -> int:
        """Return the number of stones that `colour` placed up to the end of `moves`."""
        return self._initial_losses[colour] + sum(
            move.colour == colour and move.point != self._pass_move
            for move in (*self._setup, *moves)
        )

    def _get_compensation(self) -> int:
        return self._rules.get_handicap_compensation(self.handicap)

    def _compute_area_komi(self, moves: Sequence[Move]) -> float:
        area_komi = self._komi + self._get_compensation()
        if self._rules.has_territory_scoring:
            area_komi += self._count_placed(BLACK, moves) - self._count_placed(WHITE, moves)
        return area_komi

    def _update_scoring(self) -> None:
        """Set the fields of the board by which kernels follow the rules, komi and handicap."""
        self.board.komi = self._compute_area_komi(self._moves)
        self.board.has_territory_scoring = self._rules.has_territory_scoring

    def _reset_board(self) -> None:
        """Restore the position before the first move."""
        board = self.board
        kernels.clear_board(board, self.size, self._komi)
        cells = [kernels.move_to_cell(board, point) for _, point in self.setup]
        for (colour, _), cell in zip(self.setup, cells, strict=True):
            kernels.add_stone(board, cell, colour)
        if any(board.liberties[board.chain_head[cell]] == 0 for cell in cells):
            raise IllegalMoveError("setup has a chain with no liberties")
        kernels.record_position(board, self.history)
        self._update_scoring()
