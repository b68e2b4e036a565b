"""Jobs that share a `Searcher`, and therefore its batches."""

import math
import time
from dataclasses import dataclass

import numpy as np

from go_engine.inference.backend import InferenceFn
from go_engine.network.spec import ModelSpec
from go_engine.search.jobs import SearchJob
from go_engine.search.searcher import MAX_SIMULATIONS_PER_LEAF, Searcher, get_leaves_per_tree
from go_engine.search.settings import MAX_VISITS, SearchSettings
from go_engine.search.tree import ROOT, get_node_bytes

_MAX_NODES_PER_GROUP = 2**17  # unless one tree needs more
_TREE_BYTES_AT_FULL_LOAD = 2**30


def get_load(job: SearchJob, thread_count: int) -> float:
    """Return the fraction that `job` takes of a batch for `thread_count` threads, or of memory."""
    # These batches take about the same time, which is long enough to hide the cost of Python.
    rows_per_thread = 128 if job.board_size <= 9 else 64 if job.board_size <= 13 else 32
    leaf_count = get_leaves_per_tree(1, _get_capacity(job), thread_count)
    tree_bytes = job.options.visits * get_node_bytes(job.board_size)
    return max(leaf_count / (rows_per_thread * thread_count), tree_bytes / _TREE_BYTES_AT_FULL_LOAD)


def _get_capacity(job: SearchJob) -> int:
    """Round the visits of `job` up to a power of two, so that similar jobs can share a group."""
    return min(2 ** (job.options.visits - 1).bit_length(), MAX_VISITS)


@dataclass(slots=True)
class _RunningJob:
    job: SearchJob
    deadline: float
    next_report_time: float


class JobGroup:
    """The jobs in the slots of one `Searcher`. They have the same board size and tree capacity."""

    def __init__(
        self,
        job: SearchJob,
        backend: InferenceFn,
        spec: ModelSpec,
        thread_count: int,
        max_thread_count: int,
        seed: np.random.SeedSequence,
    ) -> None:
        """Allocate trees for as many jobs like `job` as fill a batch for `thread_count` threads."""
        capacity = _get_capacity(job)
        full_job_count = math.ceil(1 / get_load(job, thread_count))
        slot_count = max(1, min(full_job_count, _MAX_NODES_PER_GROUP // capacity))
        self._searcher = Searcher(
            backend,
            spec,
            SearchSettings.for_play(
                visits=capacity, reuse_tree=False, policy_temperature=spec.play_temperature
            ),
            board_size=job.board_size,
            slot_count=slot_count,
            leaves_per_tree=get_leaves_per_tree(1, capacity, max_thread_count),
            seed=seed,
            stores_ownership=True,
        )
        self._running_jobs: dict[int, _RunningJob] = {}  # by slot, in order of their start
        self._visit_limits = np.zeros(slot_count, np.int32)  # 0 in a free slot
        self._root_visits = self._searcher.trees.nodes["visits"][:, ROOT]
        self._remaining_simulations = self._searcher.trees.roots["remaining_simulations"]

    @property
    def is_idle(self) -> bool:
        return not self._running_jobs

    def get_jobs(self) -> list[SearchJob]:
        return [running.job for running in self._running_jobs.values()]

    def can_start(self, job: SearchJob) -> bool:
        return (
            len(self._running_jobs) < len(self._visit_limits)
            and self._searcher.board_size == job.board_size
            and self._searcher.settings.visits == _get_capacity(job)
        )

    def start_job(self, job: SearchJob) -> None:
        options = job.options
        slot = int(self._visit_limits.argmin())
        self._searcher.discard_position(slot)
        self._searcher.set_position(slot, job.get_game(), options.restrictions)
        self._searcher.get_tree(slot).root.temperature_factor = options.root_temperature_factor
        self._visit_limits[slot] = options.visits
        now = time.monotonic()
        self._running_jobs[slot] = _RunningJob(
            job, now + options.seconds, now + options.first_report_seconds
        )

    def evaluate_batch(self, backend: InferenceFn, thread_count: int) -> int:
        """Advance every job with `backend`, which uses `thread_count` threads. Return the rows."""
        leaf_count = get_leaves_per_tree(1, self._searcher.settings.visits, thread_count)
        remaining_visits = self._visit_limits - self._root_visits  # not positive in a free slot
        max_simulations = MAX_SIMULATIONS_PER_LEAF * leaf_count
        np.minimum(remaining_visits, max_simulations, out=self._remaining_simulations)
        self._searcher.backend = backend
        return self._searcher.step(leaf_count)

    def send_reports(self, ended_jobs: list[SearchJob]) -> None:
        """Send the reports that are due, and move the jobs that end to `ended_jobs`."""
        now = time.monotonic()
        visits = self._root_visits.tolist()
        for slot, running in list(self._running_jobs.items()):
            job = running.job
            if visits[slot] >= job.options.visits or job.is_cancelled or now >= running.deadline:
                job.report(self._searcher, slot, is_final=True)
                del self._running_jobs[slot]
                self._visit_limits[slot] = 0
                ended_jobs.append(job)
            elif now >= running.next_report_time:
                job.report(self._searcher, slot, is_final=False)
                running.next_report_time = time.monotonic() + job.options.report_interval_seconds
