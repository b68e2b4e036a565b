"""The state of a game against an opponent: rules, clocks and score."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from go_engine.common.errors import KosumiError
from go_engine.play.engine import Engine
from go_engine.play.levels import Level
from go_engine.play.time_control import Clock
from go_engine.rules.board import BLACK, MAX_SIZE, WHITE
from go_engine.rules.game import Game
from go_engine.rules.moves import Move
from go_engine.rules.rule_sets import CHINESE, RuleSet
from go_engine.rules.sgf_writer import write_sgf
from go_engine.scoring.final_position import analyze_final_position, load_scoring_kernels

_WARM_UP_VISITS = 8


class SessionOptions(NamedTuple):
    """The options of a session. GTP commands can change its limits."""

    rules: RuleSet = CHINESE
    visits: int | None = None  # per move; if None, the clock or else DEFAULT_VISITS is the limit
    resign: bool = True
    ponder: bool = False
    seconds: float | None = None  # per move, in addition to any clock
    level: Level = Level()


class GameSession:
    """An engine and the game that it is playing.

    A method that raises `KosumiError` leaves the session unchanged.
    """

    def __init__(self, engine: Engine, options: SessionOptions) -> None:
        self.engine = engine
        self.options = options
        self.clocks: dict[int, Clock] = {}
        self.has_time_limit = True  # so that `time_left` applies even without time settings
        self._rules = options.rules
        self._warm_board_size = 0

    @functools.cached_property
    def game(self) -> Game:
        """The current game. It is created lazily, so early replies do not wait for the kernels."""
        spec = self.engine.spec
        # Lizzie assumes that an engine starts on 19x19.
        size = MAX_SIZE if spec.supports_size(MAX_SIZE) else spec.size
        return Game(size, spec.komi, rules=self._rules)

    def set_rules(self, rules: RuleSet) -> None:
        """Apply `rules` to the current game and to later ones."""
        self.game.rules = self._rules = rules

    def start_game(self, game: Game, komi: float | None = None) -> None:
        """Make `game` the current game, under the session's rules. By default the komi is kept."""
        game.komi = self.game.komi if komi is None else komi
        game.rules = self._rules
        self._replace_game(game)

    def start_handicap_game(self, points: Sequence[int], *, may_be_setup: bool = False) -> None:
        """Start a game with black stones on `points` and White to move.

        With `may_be_setup`, the stones cease to be a handicap if White also places several.
        """
        stones = [Move(BLACK, point) for point in points]
        handicap = None if may_be_setup else len(stones)
        game = Game(
            self.game.size, self.game.komi, stones, rules=self.game.rules, handicap=handicap
        )
        game.to_move = WHITE
        self._replace_game(game)

    def load_game(self, path: Path, before_move: int | None = None) -> None:
        """Continue the record in `path`. Any rules that it states apply to this game only."""
        from go_engine.rules.sgf_reader import load_game  # imports pysgf, which is slow

        self._replace_game(load_game(path, before_move, rules=self._rules, komi=self.game.komi))

    def _replace_game(self, game: Game) -> None:
        """Make `game` the current game and reset the clocks."""
        self.engine.spec.check_size(game.size)
        self.game = game
        # A clock that only `time_left` created has no settings to reset to.
        self.clocks = {
            colour: clock
            for colour, clock in self.clocks.items()
            if clock.main_seconds or clock.period_seconds or clock.increment_seconds
        }
        for clock in self.clocks.values():
            clock.reset()

    def set_clocks(self, clock: Clock | None) -> None:
        """Give each player a copy of `clock`, or remove the time limit if it is None."""
        self.has_time_limit = clock is not None
        self.clocks = {}
        if clock is not None:
            self.clocks = {colour: dataclasses.replace(clock) for colour in (BLACK, WHITE)}
            if self._warm_board_size != self.game.size:  # clients resend the clock for every move
                self.warm_up()
                self._warm_board_size = self.game.size

    def get_move_seconds(self, colour: int) -> float:
        """Return the time limit for the next move of `colour`, which is infinite without one."""
        seconds = math.inf if self.options.seconds is None else self.options.seconds
        if clock := self.clocks.get(colour):
            return min(seconds, clock.get_move_budget(len(self.game.moves), self.game.pass_move))
        return seconds

    def warm_up(self) -> None:
        """Load or compile every kernel that a move needs, so that no clock is charged for it."""
        game = Game(self.game.size, self.game.komi)
        engine = self.engine.fork()  # keeps the tree of the current game
        for _ in range(2):  # the second search reuses the tree
            game.play(engine.search(game, _WARM_UP_VISITS)[0].move)
        load_scoring_kernels()

    def to_sgf(self) -> bytes:
        return write_sgf(self.game, {})

    def copy_game(self, to_move: int) -> Game:
        """Return a copy of the current game in which `to_move` is the side to move."""
        game = self.game.copy()
        game.to_move = to_move
        return game

    def play_engine_move(self, colour: int, move: int | None, elapsed_seconds: float) -> None:
        """Play `move`, unless it is None for a resignation, and charge the clock of `colour`."""
        if move is not None:
            self.game.play(move, colour)
        if colour in self.clocks:
            self.clocks[colour].record_move(elapsed_seconds)

    def get_dead_chains(self) -> list[list[int]]:
        """Return the points of each chain that the rules would remove if the game ended now."""
        if not self.game.rules.removes_dead_stones:
            return []
        dead_stones = analyze_final_position(self.game).dead_stones
        return [chain for chain in self.game.chains() if chain[0] in dead_stones]

    def get_seki_chains(self) -> list[list[int]]:
        """Return the points of each chain that lives in seki."""
        seki_stones = analyze_final_position(self.game).seki_stones
        return [chain for chain in self.game.chains() if chain[0] in seki_stones]

    def get_margin(self) -> float:
        """Return Black's lead under the rules of the game if it ended now."""
        rules = self.game.rules
        if rules.is_approximation:
            raise KosumiError(f"cannot score: {rules.sgf_name!r} rules are not implemented")
        if not rules.removes_dead_stones:
            return self.game.margin()
        return analyze_final_position(self.game).get_margin(self.game)
