"""Searches a queue of positions in shared batches, by priority, on several threads."""

import heapq
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from go_engine.inference.backend import InferenceFn
from go_engine.network.spec import ModelSpec
from go_engine.search.job_group import get_load
from go_engine.search.job_runner import JobRunner
from go_engine.search.jobs import SearchJob


@dataclass
class _Worker:
    """A runner, and the jobs that the scheduler has assigned to it."""

    runner: JobRunner
    loads: dict[SearchJob, float] = field(default_factory=dict)  # of all its jobs; 1 is full
    new_jobs: list[SearchJob] = field(default_factory=list)  # not yet passed to the runner
    is_busy: bool = False

    def get_total_load(self) -> float:
        return sum(self.loads.values())

    def has_capacity(self, priority: int) -> bool:
        """Return whether a job with `priority` may start. Outranking others allows a load of 2."""
        if (total_load := self.get_total_load()) < 1:
            return True
        loads = self.loads.items()
        outranked_load = sum(load for job, load in loads if job.options.priority < priority)
        return total_load < 1 + min(outranked_load, 1)


class SearchScheduler:
    """A priority queue of `SearchJob`s, and the threads that run them. It is thread-safe.

    Search and inference release the GIL, so the workers run in parallel. An idle scheduler's
    threads exit when it is garbage-collected.
    """

    def __init__(
        self,
        spec: ModelSpec,
        backend: InferenceFn,
        thread_count: int,
        serial_backend: InferenceFn | None,
        seed: np.random.SeedSequence,
    ) -> None:
        """Prepare the workers, whose threads start on demand.

        Args:
            spec: The model's specification.
            backend: Evaluates one batch on `thread_count` threads.
            thread_count: The number of CPU threads, or its equivalent for a GPU.
            serial_backend: Evaluates a batch on the calling thread, for any number of callers. If
                given, there is a worker per thread, which uses `backend` only while the others are
                idle. Otherwise there is one worker.
            seed: The seed of the searches, which are reproducible only with one worker.
        """
        worker_count = thread_count if serial_backend else 1
        self._backend = backend
        self._serial_backend = serial_backend
        self._thread_count = thread_count
        self._threads_per_worker = thread_count // worker_count
        self._workers = [
            _Worker(JobRunner(spec, self._threads_per_worker, thread_count, worker_seed))
            for worker_seed in seed.spawn(worker_count)
        ]
        self._executor = ThreadPoolExecutor(worker_count, "search")
        self._condition = threading.Condition()
        self._queue: list[tuple[int, int, SearchJob]] = []  # a heap
        self._sequence_numbers = itertools.count()
        self._busy_worker_count = 0

    @property
    def evaluation_count(self) -> int:
        return sum(worker.runner.evaluation_count for worker in self._workers)

    def submit(self, jobs: Iterable[SearchJob]) -> None:
        """Queue `jobs`. Among equal priorities, they start in order of submission."""
        with self._condition:
            for job in jobs:
                entry = -job.options.priority, next(self._sequence_numbers), job
                heapq.heappush(self._queue, entry)
            self._assign_jobs()

    def cancel(self, is_selected: Callable[[SearchJob], bool]) -> None:
        """Abort the selected jobs that are queued, and end the running ones after their batch."""
        with self._condition:
            dequeued_jobs = [job for _, _, job in self._queue if is_selected(job)]
            assigned_jobs = (job for worker in self._workers for job in worker.loads)
            for job in itertools.chain(dequeued_jobs, filter(is_selected, assigned_jobs)):
                job.is_cancelled = True
            self._queue = [entry for entry in self._queue if not entry[-1].is_cancelled]
            heapq.heapify(self._queue)
        for job in dequeued_jobs:
            job.abort(None)

    def wait_until_idle(self) -> None:
        with self._condition:
            self._condition.wait_for(lambda: not self._busy_worker_count)

    def _assign_jobs(self) -> None:
        """Move jobs from the queue to the least loaded workers. The caller holds the lock."""
        while self._queue:
            job = self._queue[0][-1]
            worker = min(self._workers, key=_Worker.get_total_load)
            if not worker.has_capacity(job.options.priority):
                return
            heapq.heappop(self._queue)
            worker.loads[job] = get_load(job, self._threads_per_worker)
            worker.new_jobs.append(job)
            if not worker.is_busy:
                worker.is_busy = True
                self._busy_worker_count += 1
                self._executor.submit(self._run_worker, worker)

    def _run_worker(self, worker: _Worker) -> None:
        ended_jobs: list[SearchJob] = []
        while (new_jobs := self._exchange_jobs(worker, ended_jobs)) is not None:
            if self._serial_backend and self._busy_worker_count > 1:
                ended_jobs = worker.runner.step(new_jobs, self._serial_backend, 1)
            else:
                ended_jobs = worker.runner.step(new_jobs, self._backend, self._thread_count)

    def _exchange_jobs(
        self, worker: _Worker, ended_jobs: list[SearchJob]
    ) -> list[SearchJob] | None:
        """Release `ended_jobs`, and return the new jobs of `worker`, or None if it is now idle."""
        with self._condition:
            for job in ended_jobs:
                del worker.loads[job]
            if ended_jobs:
                self._assign_jobs()
            if not worker.loads:
                worker.is_busy = False
                self._busy_worker_count -= 1
                self._condition.notify_all()
                return None
            new_jobs, worker.new_jobs = worker.new_jobs, []
            return new_jobs
