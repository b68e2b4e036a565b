"""The evaluator role, which decides whether a candidate model replaces the best model."""

import itertools
import logging
import math
from typing import NamedTuple

import numpy as np

from evaluator.elo import elo_to_score
from evaluator.external import GtpPlayer, get_engine_command
from evaluator.match import MAX_GAMES, GameResult, MatchScore, Player, generate_openings, play_games
from evaluator.players import create_search_player
from evaluator.settings import AnchorSettings, GateSettings
from go_engine.common.errors import KosumiError
from go_engine.inference.backend import BackendName
from go_engine.inference.factory import resolve_backend
from go_engine.model_io.model_file import Model
from go_engine.network.calibration import generate_random_planes
from go_engine.rules.game import Game
from go_engine.search.settings import SearchSettings

# An undecided candidate passes, so the game limit must be far above the test's mean length.
_MAX_GAMES_FACTOR = 4
_GRAPH_CHECK_POSITION_COUNT = 32

logger = logging.getLogger(__name__)


class GateResult(NamedTuple):
    """The gate's decision, with the candidate model's score in the games that led to it."""

    passed: bool
    score: MatchScore


def tighten_gate(settings: GateSettings, elapsed_seconds: float) -> GateSettings:
    """Return the settings for a match after `elapsed_seconds` of training.

    At first nearly every candidate is stronger, and a short match delays it least.
    """
    strictness = settings.get_strictness(elapsed_seconds)
    error_rate = min(settings.error_rate, settings.final_error_rate)
    evidence_per_game = _compute_log_likelihood_ratio(MatchScore(draws=1), settings.worse_elo)
    mean_game_count = _get_decision_bound(error_rate) / evidence_per_game
    extra_game_count = max(0, min(_MAX_GAMES_FACTOR * mean_game_count, MAX_GAMES) - settings.games)
    update = {
        "error_rate": settings.error_rate + strictness * (error_rate - settings.error_rate),
        "games": settings.games + 2 * math.ceil(strictness * extra_game_count / 2),
    }
    return settings.model_copy(update=update)


def apply_gate_test(score: MatchScore, settings: GateSettings) -> bool | None:
    """Return whether a candidate model with `score` passes, or None if more games are needed.

    The `not_worse` test is a sequential probability ratio test (SPRT) of equal strength
    against a deficit of `settings.worse_elo`. A candidate passes if the test is still
    undecided after `settings.games` games.
    """
    is_complete = score.game_count >= settings.games
    if settings.test == "threshold":
        return score.points > settings.threshold * score.game_count if is_complete else None
    log_likelihood_ratio = _compute_log_likelihood_ratio(score, settings.worse_elo)
    decision_bound = _get_decision_bound(settings.error_rate)
    if log_likelihood_ratio <= -decision_bound:
        return False
    if is_complete or log_likelihood_ratio >= decision_bound:
        return True
    return None


def _get_decision_bound(error_rate: float) -> float:
    return math.log((1 - error_rate) / error_rate)


def _compute_log_likelihood_ratio(score: MatchScore, elo_deficit: float) -> float:
    """Return log P(`score` | equal strength) - log P(`score` | weaker by `elo_deficit`)."""
    weaker_win_rate = elo_to_score(-elo_deficit)
    win_log_ratio = math.log(0.5 / weaker_win_rate)
    loss_log_ratio = math.log(0.5 / (1 - weaker_win_rate))
    return score.points * win_log_ratio + (score.game_count - score.points) * loss_log_ratio


class Evaluator:
    """Plays a run's gating matches and its matches against the reference opponent."""

    def __init__(
        self, backend: BackendName, seed: np.random.SeedSequence, thread_count: int = 1
    ) -> None:
        """Pass the `backend` of self-play, so that the gate tests the network as it will run."""
        self._backend = backend
        self._seed = seed
        self._thread_count = thread_count
        self._opening_rng = np.random.default_rng(seed)

    def warm_up(self, model: Model, settings: GateSettings) -> None:
        """Load the compiled search kernels, so that the first candidate does not wait for them."""
        player = self._create_player(model, settings.search, slot_count=1)
        player.select_moves({0: Game(model.spec.size, model.spec.komi)})

    def evaluate_candidate(
        self,
        candidate: Model,
        opponent: Model,
        settings: GateSettings,
        board_size: int | None = None,
    ) -> GateResult:
        """Play `candidate` against `opponent` in batches of games until the gate test decides.

        `board_size` defaults to that of `candidate`.
        """
        board_size = board_size or candidate.spec.size
        batch_size = settings.wave
        first_player, second_player = (
            self._create_player(model.with_size(board_size), settings.search, batch_size)
            for model in (candidate, opponent)
        )
        openings = generate_openings(
            settings.games, board_size, candidate.spec.komi, self._opening_rng
        )
        results: list[GameResult] = []
        while True:
            batch = itertools.islice(openings, batch_size)
            results += play_games(first_player, second_player, batch, batch_size)
            score = MatchScore.from_results(results)
            passed = apply_gate_test(score, settings)
            if passed is not None:
                return GateResult(passed, score)

    def verify_graph(self, model: Model) -> bytes | None:
        """Return a float32 graph if the INT8 graph of `model` is inaccurate, and otherwise None.

        CPU workers run that graph, which a gate on another backend does not play.
        """
        if (backend := resolve_backend(self._backend)) == "int8":
            return None
        from go_engine.inference.graph_check import replace_inaccurate_graph  # imports torch

        planes = generate_random_planes(model.spec, _GRAPH_CHECK_POSITION_COUNT, seed=0)
        graph = replace_inaccurate_graph(model, planes, backend, self._thread_count)
        if graph is not None:
            logger.warning(
                "the candidate's INT8 graph disagrees with its weights: "
                "CPU workers will run it in float32, which is slower"
            )
        return graph

    def play_anchor_match(self, model: Model, settings: AnchorSettings) -> MatchScore:
        """Return the score of `model` against the external engine `settings.opponent`.

        If the engine fails after the first game, the score covers the finished games.
        """
        command = get_engine_command(settings.opponent or "")
        assert command is not None
        openings = generate_openings(
            settings.games, model.spec.size, model.spec.komi, self._opening_rng
        )
        player = self._create_player(model, settings.search, slot_count=1)
        results: list[GameResult] = []
        with GtpPlayer(command) as opponent:
            try:
                for result in play_games(player, opponent, openings, slot_count=1):
                    results.append(result)
            except KosumiError as error:
                if not results:
                    raise
                logger.warning("the anchor match ended after %d games: %s", len(results), error)
        return MatchScore.from_results(results)

    def _create_player(self, model: Model, settings: SearchSettings, slot_count: int) -> Player:
        return create_search_player(
            model,
            settings,
            board_size=model.spec.size,
            backend=self._backend,
            thread_count=self._thread_count,
            slot_count=slot_count,
            seed=self._seed.spawn(1)[0],
        )
