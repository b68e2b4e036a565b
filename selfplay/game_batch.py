"""The games of one self-play thread, which share each network batch."""

import math
import threading
import time
from typing import NamedTuple

import numpy as np

from go_engine.inference.backend import InferenceFn
from go_engine.network.spec import ModelSpec
from go_engine.rules.board import BLACK, EMPTY, WHITE
from go_engine.search.searcher import Searcher
from replay.record import STANDARD_START, Ending, GameRecord, GameStart
from selfplay.kernels import create_trajectory_buffers, make_moves, start_game
from selfplay.resignation import NoResignSample
from selfplay.settings import SelfPlaySettings
from selfplay.starts import StartSampler

_NEVER_RESIGN = -math.inf  # as a resign threshold


class SelfPlayOutput(NamedTuple):
    """The finished games and the timings of one self-play interval."""

    games: list[bytes]  # serialized GameRecords
    position_count: int  # in `games`
    no_resign_samples: list[NoResignSample]
    evaluation_count: int
    seconds: float
    network_seconds: float  # the part of `seconds` spent on inference


class GameBatch:
    """Plays `game_count` games concurrently, and replaces each finished game with a new one."""

    def __init__(
        self,
        inference_fn: InferenceFn,
        spec: ModelSpec,
        settings: SelfPlaySettings,
        game_count: int,
        seed: np.random.SeedSequence,
    ) -> None:
        """Start the games. `seed` must be unique, because it determines `GameRecord.stream`."""
        self._spec = spec
        self._settings = settings
        move_cap = round(settings.move_cap * spec.size**2)
        search_seed, game_seed = seed.spawn(2)
        self._stream = seed.generate_state(3).tobytes().hex()
        self._serial = 0
        self._rng = np.random.default_rng(game_seed)
        self._start_sampler = StartSampler(spec, settings, self._rng)
        self._starts = [STANDARD_START] * game_count  # by slot; the buffers hold their moves
        self._searcher = Searcher(
            inference_fn,
            spec,
            settings.search,
            board_size=spec.size,
            slot_count=game_count,
            move_cap=move_cap,
            seed=search_seed,
        )
        self._buffers = create_trajectory_buffers(game_count, spec.size, move_cap)
        self._reduced_visit_settings = settings.to_record()
        self._full_visit_settings = settings.model_copy(update={"quick_share": 0}).to_record()
        for slot in range(game_count):
            self._start_game(slot, finished_game=None, resign_threshold=None)
        self._step(model_number=0)  # compiles the kernels outside the first timed interval

    @property
    def max_memory_bytes(self) -> int:
        """The memory that the trees, cache and trajectory buffers use when they are full."""
        searcher = self._searcher
        return sum(array.nbytes for array in (*searcher.trees, *searcher.cache, *self._buffers))

    def clear_cache(self) -> None:
        """Discard the cached evaluations, which are stale once the weights change."""
        self._searcher.clear_cache()

    def play(
        self,
        seconds: float,
        model_number: int,
        resign_threshold: float | None,
        stop_event: threading.Event | None = None,
    ) -> SelfPlayOutput:
        """Play for `seconds`, and return the games that finished. The others resume next call.

        `resign_threshold` applies only to games that start during this call. None disables
        resignation. Setting `stop_event` ends the call after the current batch.
        """
        searcher = self._searcher
        searcher.evaluation_count = 0
        searcher.network_seconds = 0.0
        games: list[bytes] = []
        position_count = 0
        no_resign_samples: list[NoResignSample] = []
        start_time = time.perf_counter()
        while (elapsed := time.perf_counter() - start_time) < seconds:
            if stop_event is not None and stop_event.is_set():
                break
            for slot in self._step(model_number):
                record = self._create_record(slot, model_number)
                games.append(record.to_bytes())
                position_count += len(record.moves)
                if self._is_no_resign_game(slot):
                    no_resign_samples.append(self._create_no_resign_sample(slot, record.margin))
                self._start_game(slot, record, resign_threshold)
        return SelfPlayOutput(
            games,
            position_count,
            no_resign_samples,
            searcher.evaluation_count,
            elapsed,
            searcher.network_seconds,
        )

    def _step(self, model_number: int) -> list[int]:
        """Evaluate one batch, play the moves that are ready, and return the finished slots."""
        searcher = self._searcher
        searcher.step()
        may_reduce_visits = model_number >= self._settings.quick_from_model
        settings = self._reduced_visit_settings if may_reduce_visits else self._full_visit_settings
        finished_count = make_moves(
            searcher.trees, self._buffers, searcher.params, settings, searcher.max_reused_nodes
        )
        return np.flatnonzero(self._buffers.statuses["is_over"]).tolist() if finished_count else []

    def _start_game(
        self, slot: int, finished_game: GameRecord | None, resign_threshold: float | None
    ) -> None:
        settings = self._settings
        tree = self._searcher.get_tree(slot)
        kind, plan = self._start_sampler.sample_start(finished_game)
        self._starts[slot] = GameStart(kind, plan.handicap_stones, plan.moves)
        start_game(tree, self._buffers, slot, self._spec.size, plan, settings.search.visits)
        # Other starts can be lost from the first move, and the threshold is not calibrated on them.
        if (
            resign_threshold is None
            or kind != "standard"
            or self._rng.random() < settings.resignation.played_out_share
        ):
            resign_threshold = _NEVER_RESIGN
        self._buffers.statuses[slot].resign_threshold = resign_threshold

    def _is_no_resign_game(self, slot: int) -> bool:
        """Return whether resignation is enabled in general but disabled for this standard game."""
        return (
            self._settings.resignation.enabled
            and self._starts[slot].kind == "standard"
            and self._buffers.statuses[slot].resign_threshold == _NEVER_RESIGN
        )

    def _create_no_resign_sample(self, slot: int, margin: float) -> NoResignSample:
        min_values = self._buffers.statuses[slot].min_resign_values
        min_value = float(min(min_values[BLACK], min_values[WHITE]))
        if margin == 0:
            return NoResignSample(min_value, min_value)
        winner = BLACK if margin > 0 else WHITE
        return NoResignSample(float(min_values[winner]), min_value)

    def _get_result(self, slot: int) -> tuple[float, Ending]:
        """Return Black's margin in the finished game in `slot`, and how the game ended."""
        board = self._searcher.get_tree(slot).root.board
        status = self._buffers.statuses[slot]
        if status.resigned_colour != EMPTY:
            return (math.inf if status.resigned_colour == WHITE else -math.inf), "resignation"
        margin = float(status.black_lead - board.komi)
        return margin, "passes" if board.consecutive_pass_count >= 2 else "move_cap"

    def _create_record(self, slot: int, model_number: int) -> GameRecord:
        """Return the record of a finished game. Its arrays are views that the next game reuses."""
        board = self._searcher.get_tree(slot).root.board
        buffers = self._buffers
        start = int(buffers.statuses[slot].start_move_count)
        end = int(board.move_count)
        margin, ending = self._get_result(slot)
        has_scores = self._spec.network.predicts_ownership
        self._serial += 1
        return GameRecord(
            stream=self._stream,
            serial=self._serial,
            model=model_number,
            size=self._spec.size,
            komi=float(board.komi),
            margin=margin,
            ending=ending,
            moves=buffers.moves[slot, start:end],
            rows=buffers.rows[slot, start : end + 1],
            utilities=buffers.utilities[slot, start:end],
            is_target=buffers.is_target[slot, start:end],
            scores=buffers.scores[slot, start:end] if has_scores else None,
            start=self._starts[slot]._replace(moves=buffers.moves[slot, :start]),
        )
