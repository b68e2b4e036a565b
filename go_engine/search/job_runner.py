"""Advances the searches that one thread of a `SearchScheduler` holds, a batch at a time."""

import math
from collections.abc import Sequence

import numpy as np

from go_engine.inference.backend import InferenceFn
from go_engine.network.spec import ModelSpec
from go_engine.search.job_group import JobGroup
from go_engine.search.jobs import SearchJob

_URGENT_ROWS_PER_NORMAL_ROW = 3


class JobRunner:
    """Runs jobs of any board size and visit limit. It is not thread-safe.

    A job that arrives while one of lower priority is running is urgent. Urgent jobs get three
    quarters of the evaluations, so they finish quickly, but pondering cannot starve the others.
    """

    def __init__(
        self,
        spec: ModelSpec,
        thread_count: int,
        max_thread_count: int,
        seed: np.random.SeedSequence,
    ) -> None:
        """The runner has `thread_count` threads, and `max_thread_count` while it runs alone."""
        self.evaluation_count = 0
        self._spec = spec
        self._thread_counts = thread_count, max_thread_count
        self._seed = seed
        self._normal_groups: list[JobGroup] = []
        self._urgent_groups: list[JobGroup] = []
        self._urgent_row_budget = 0

    def step(
        self, new_jobs: Sequence[SearchJob], backend: InferenceFn, thread_count: int
    ) -> list[SearchJob]:
        """Start `new_jobs`, advance the urgent or the normal jobs, and return the jobs that ended.

        `backend` evaluates a batch on `thread_count` threads.
        """
        ended_jobs = self._start_jobs(new_jobs, backend) if new_jobs else []
        is_urgent_turn = self._urgent_row_budget > 0 or _are_idle(self._normal_groups)
        if is_urgent_turn and not _are_idle(self._urgent_groups):
            row_count = self._advance(self._urgent_groups, backend, thread_count, ended_jobs)
            self._urgent_row_budget -= max(1, row_count)
        else:
            row_count = self._advance(self._normal_groups, backend, thread_count, ended_jobs)
            self._urgent_row_budget = _URGENT_ROWS_PER_NORMAL_ROW * max(1, row_count)
        self.evaluation_count += row_count
        return ended_jobs

    def _start_jobs(self, jobs: Sequence[SearchJob], backend: InferenceFn) -> list[SearchJob]:
        """Start `jobs`, and return those that were aborted instead."""
        priorities = [job.options.priority for g in self._normal_groups for job in g.get_jobs()]
        min_priority = min(priorities, default=math.inf)
        aborted_jobs = []
        for job in jobs:
            is_urgent = job.options.priority > min_priority
            groups = self._urgent_groups if is_urgent else self._normal_groups
            try:
                if not job.is_cancelled:
                    self._find_group(groups, job, backend).start_job(job)
                    continue
                job.abort(None)
            except Exception as error:
                job.abort(error)
            aborted_jobs.append(job)
        return aborted_jobs

    def _find_group(self, groups: list[JobGroup], job: SearchJob, backend: InferenceFn) -> JobGroup:
        """Return one of `groups` that can start `job`. A new group replaces the idle ones."""
        for group in groups:
            if group.can_start(job):
                return group
        groups[:] = [group for group in groups if not group.is_idle]
        [seed] = self._seed.spawn(1)
        groups.append(JobGroup(job, backend, self._spec, *self._thread_counts, seed))
        return groups[-1]

    @staticmethod
    def _advance(
        groups: list[JobGroup], backend: InferenceFn, thread_count: int, ended_jobs: list[SearchJob]
    ) -> int:
        """Evaluate a batch for each of `groups`, extend `ended_jobs`, and return the row count."""
        row_count = 0
        for group in [group for group in groups if not group.is_idle]:
            try:
                row_count += group.evaluate_batch(backend, thread_count)
                group.send_reports(ended_jobs)
            except Exception as error:  # the trees may be inconsistent
                groups.remove(group)
                for job in group.get_jobs():
                    job.abort(error)
                    ended_jobs.append(job)
        return row_count


def _are_idle(groups: list[JobGroup]) -> bool:
    return all(group.is_idle for group in groups)
