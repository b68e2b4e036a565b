"""The self-play worker: for each board size, threads that play games on a shared backend."""

import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from go_engine.inference.factory import load_backend, runs_on_cpu
from go_engine.model_io.model_file import Model
from selfplay.game_batch import GameBatch, SelfPlayOutput
from selfplay.settings import SelfPlaySettings

_MIN_GPU_BATCH_POINTS = 40_000  # batch size times board area that keeps a GPU busy
_MAX_DEFAULT_GPU_THREADS = 8  # more threads lower the throughput: see docs/performance.md


def plan_threads(
    settings: SelfPlaySettings, model_board_size: int, board_size: int, core_count: int
) -> tuple[int, int]:
    """Return the number of self-play threads and the number of games per thread.

    On a GPU, `settings.gpu_games` applies to `model_board_size`. Any other `board_size` gets the
    number of games with the same total area.
    """
    if runs_on_cpu(settings.backend):
        game_count = settings.cpu_games
        default_thread_count = 1
    else:
        point_count = settings.gpu_games * model_board_size**2
        game_count = max(1, point_count // board_size**2)
        batch_count = point_count // _MIN_GPU_BATCH_POINTS
        default_thread_count = max(2, min(core_count + 1, batch_count, _MAX_DEFAULT_GPU_THREADS))
    thread_count = min(settings.lanes or default_thread_count, game_count)
    return thread_count, game_count // thread_count


class _BoardSizeGroup:
    """The backend and the game batches, one per thread, for one board size."""

    def __init__(
        self,
        model: Model,
        board_size: int,
        settings: SelfPlaySettings,
        seed: np.random.SeedSequence,
        core_count: int,
    ) -> None:
        thread_count, game_count = plan_threads(settings, model.spec.size, board_size, core_count)
        model = model.with_size(board_size)
        self.backend = load_backend(model, settings.backend, max(1, core_count // thread_count))
        runners = self.backend.create_runners(thread_count, game_count)
        self.batches = [
            GameBatch(runner, model.spec, settings, game_count, batch_seed)
            for runner, batch_seed in zip(runners, seed.spawn(thread_count), strict=True)
        ]
        self.total_seconds = 0.0
        self._executor = ThreadPoolExecutor(thread_count)

    def play(
        self,
        seconds: float,
        model_number: int,
        resign_threshold: float | None,
        stop_event: threading.Event | None,
    ) -> SelfPlayOutput:
        """Play all batches in parallel, since search and inference release the GIL."""
        outputs = list(
            self._executor.map(
                lambda batch: batch.play(seconds, model_number, resign_threshold, stop_event),
                self.batches,
            )
        )
        elapsed = max(output.seconds for output in outputs)
        self.total_seconds += elapsed
        return SelfPlayOutput(
            games=[game for output in outputs for game in output.games],
            position_count=sum(output.position_count for output in outputs),
            no_resign_samples=[sample for output in outputs for sample in output.no_resign_samples],
            evaluation_count=sum(output.evaluation_count for output in outputs),
            seconds=elapsed,
            network_seconds=statistics.fmean(output.network_seconds for output in outputs),
        )


class SelfPlayWorker:
    """Generates games on a main board size and on `settings.smaller_boards`."""

    def __init__(
        self,
        model: Model,
        model_number: int,
        settings: SelfPlaySettings,
        seed: np.random.SeedSequence,
        core_count: int = 1,
        main_board_size: int | None = None,
    ) -> None:
        """Start the games, using `core_count` CPU cores.

        `main_board_size` defaults to the model's. `seed` must be unique among
        workers, or the replay buffer drops their games as duplicates.
        """
        fractions = settings.get_time_fractions(
            model.with_size(main_board_size or model.spec.size).spec
        )
        seeds = seed.spawn(len(fractions))
        self._model_number = model_number
        self._time_fractions = {
            _BoardSizeGroup(model, board_size, settings, group_seed, core_count): fraction
            for (board_size, fraction), group_seed in zip(fractions.items(), seeds, strict=True)
        }
        self._groups = list(self._time_fractions)

    @property
    def max_memory_bytes(self) -> int:
        """The memory that all trees and trajectory buffers use when they are full."""
        return sum(batch.max_memory_bytes for group in self._groups for batch in group.batches)

    def load_model(self, model: Model, model_number: int) -> None:
        """Load the weights of `model`. The games in progress continue with them."""
        for group in self._groups:
            group.backend.load_weights(model)
            for batch in group.batches:
                batch.clear_cache()
        self._model_number = model_number

    def play(
        self,
        seconds: float,
        resign_threshold: float | None = None,
        stop_event: threading.Event | None = None,
    ) -> SelfPlayOutput:
        """Play for `seconds` on the board size that is furthest below its fraction of the time.

        Setting `stop_event` ends the call early.
        """
        group = min(
            self._groups, key=lambda group: group.total_seconds / self._time_fractions[group]
        )
        return group.play(seconds, self._model_number, resign_threshold, stop_event)
