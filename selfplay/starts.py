"""Samples how each self-play game starts: its kind, its komi and its initial position."""

import bisect
import itertools

import numpy as np

from go_engine.network.spec import ModelSpec
from go_engine.rules.board import BLACK, WHITE
from go_engine.rules.handicap import get_fixed_handicap_points, get_max_fixed_handicap
from go_engine.rules.komi import MAX_KOMI
from replay.record import GameRecord, StartKind
from selfplay.preparation import StartPlan
from selfplay.restarts import RestartReservoir, plan_invasion
from selfplay.settings import MIN_HANDICAP, SelfPlaySettings

_HANDICAP_KOMI = 0.5
_POINTS_PER_HANDICAP_STONE = 15  # with more stones, White cannot live anywhere
_MAX_TACTICAL_KOMI = np.iinfo(np.int8).max / 2  # the tactical planes clip a larger komi


class StartSampler:
    """Plans the starts of one board size, with the frequencies in `settings.starts`."""

    def __init__(
        self, spec: ModelSpec, settings: SelfPlaySettings, rng: np.random.Generator
    ) -> None:
        self._spec = spec
        self._settings = settings.starts
        self._komi_deviation = settings.komi_deviation
        self._rng = rng
        self._reservoir = RestartReservoir(rng)
        shares = settings.starts.get_shares()
        self._kinds: list[StartKind] = [*shares, "standard"]
        self._cumulative_shares = list(itertools.accumulate(shares.values()))
        self._points = np.arange(spec.size**2)
        edge_width = 2 if spec.size >= 9 else 1
        interior = slice(edge_width, -edge_width)
        self._free_handicap_points = self._points.reshape(spec.size, -1)[interior, interior].ravel()
        is_tactical = spec.network.planes == "tactical"
        self._max_komi = float(min(spec.size**2, _MAX_TACTICAL_KOMI if is_tactical else MAX_KOMI))

    def sample_start(self, finished_game: GameRecord | None) -> tuple[StartKind, StartPlan]:
        """Plan the game that replaces `finished_game`, whose arrays are not retained.

        A restart or an invasion for which no position is available becomes a standard start.
        """
        if finished_game is not None and finished_game.ending == "move_cap":
            finished_game = None  # its owners are unsettled, and a restart may have few moves left
        if finished_game is not None and self._settings.restart_share:
            self._reservoir.add_game(finished_game)
        kind = self._kinds[bisect.bisect(self._cumulative_shares, self._rng.random())]
        if kind == "wide_komi":
            return kind, StartPlan(self._sample_wide_komi())
        plan = self._plan_position(kind, finished_game)
        if plan is None:
            return "standard", StartPlan(self._sample_komi())
        is_compensated = self._rng.random() < self._settings.compensated_share
        if is_compensated and self._spec.network.predicts_ownership:
            plan = plan._replace(max_fair_komi=self._max_komi)
        return kind, plan

    def _plan_position(self, kind: StartKind, finished_game: GameRecord | None) -> StartPlan | None:
        """Return None if the game starts on the empty board."""
        match kind:
            case "handicap":
                return self._plan_handicap()
            case "opening":
                return self._plan_opening()._replace(temperature=self._settings.opening_temperature)
            case "unbalanced":
                colour = BLACK if self._rng.random() < 0.5 else WHITE
                plan = self._plan_opening()
                return plan._replace(random_colour=colour, random_points=self._points)
            case "restart":
                return self._reservoir.pop_plan()
            case "invasion" if finished_game is not None and finished_game.is_scored:
                return plan_invasion(finished_game, self._rng)
            case _:
                return None

    def _plan_handicap(self) -> StartPlan:
        size = self._spec.size
        max_count = min(self._settings.max_handicap, size**2 // _POINTS_PER_HANDICAP_STONE)
        count = int(self._rng.integers(MIN_HANDICAP, max(MIN_HANDICAP, max_count) + 1))
        is_free = self._rng.random() < self._settings.free_handicap_share
        if is_free or count > get_max_fixed_handicap(size):
            stones = self._rng.permutation(self._free_handicap_points)[:count]
        else:
            stones = np.array(get_fixed_handicap_points(size, count))
        return StartPlan(_HANDICAP_KOMI, stones)

    def _plan_opening(self) -> StartPlan:
        max_count = max(1, round(self._settings.opening_length * self._spec.size**2))
        move_count = int(self._rng.integers(1, max_count + 1))
        return StartPlan(self._sample_komi(), opening_move_count=move_count)

    def _sample_komi(self) -> float:
        komi = self._spec.komi + round(self._rng.normal(0, self._komi_deviation))
        return float(min(max(komi, -MAX_KOMI), MAX_KOMI))

    def _sample_wide_komi(self) -> float:
        offset = self._rng.laplace(0, self._settings.wide_komi_scale * self._spec.size)
        komi = self._spec.komi + round(2 * offset) / 2
        return min(max(komi, -self._max_komi), self._max_komi)
