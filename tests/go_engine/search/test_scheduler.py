import threading

import numpy as np
import pytest

from go_engine.common.errors import KosumiError
from go_engine.network.spec import ModelSpec
from go_engine.rules.game import Game
from go_engine.search.batch_search import search_games
from go_engine.search.jobs import SearchJob, SearchOptions
from go_engine.search.scheduler import SearchScheduler
from tests.support.boards import predict_uniform

TIMEOUT_SECONDS = 600
FULL_BATCH = 32  # 19x19 jobs of one leaf each


class RecordingJob(SearchJob):
    """Appends itself to `ended_jobs`, with its `outcome`: the root visits, or the error."""

    def __init__(self, ended_jobs, visits=10, board_size=19, **options):
        super().__init__(board_size, SearchOptions(visits, **options))
        self._ended_jobs = ended_jobs

    def get_game(self):
        return Game(self.board_size)

    def report(self, searcher, slot, is_final):
        self.abort(searcher.get_analysis(slot).visits)

    def abort(self, error):
        self.outcome = error
        self._ended_jobs.append(self)


class BlockingBackend:
    """Blocks in its first call until `release` is set, and records its batch sizes."""

    def __init__(self):
        self.is_called, self.release = threading.Event(), threading.Event()
        self.batch_sizes = []

    def __call__(self, planes):
        self.is_called.set()
        assert self.release.wait(TIMEOUT_SECONDS)
        self.batch_sizes.append(len(planes))
        return predict_uniform(planes)


def create_scheduler(backend, thread_count=1, serial_backend=None):
    seed = np.random.SeedSequence(0)
    return SearchScheduler(ModelSpec(), backend, thread_count, serial_backend, seed)


def test_jobs_share_batches_and_start_by_priority_then_submission():
    backend, ended_jobs = BlockingBackend(), []
    backend.release.set()
    scheduler = create_scheduler(backend)
    jobs = [RecordingJob(ended_jobs, priority=index % 3) for index in range(3 * FULL_BATCH)]
    scheduler.submit(jobs)
    scheduler.wait_until_idle()
    assert ended_jobs == jobs[2::3] + jobs[1::3] + jobs[0::3]
    assert backend.batch_sizes == [FULL_BATCH] * 30
    assert scheduler.evaluation_count == sum(job.outcome for job in jobs) == 10 * len(jobs)


def test_higher_priority_overtakes_a_full_batch_and_cancellation_skips_a_queued_job():
    backend, ended_jobs = BlockingBackend(), []
    scheduler = create_scheduler(backend)
    jobs = [RecordingJob(ended_jobs) for _ in range(FULL_BATCH + 2)]
    scheduler.submit(jobs)
    assert backend.is_called.wait(TIMEOUT_SECONDS)
    urgent_job = RecordingJob(ended_jobs, visits=12, priority=1)
    scheduler.submit([urgent_job])
    scheduler.cancel(lambda job: job is jobs[-1])
    backend.release.set()
    scheduler.wait_until_idle()
    assert ended_jobs == [jobs[-1], urgent_job, *jobs[:-1]]
    assert [job.outcome for job in ended_jobs] == [None, 12] + [10] * (FULL_BATCH + 1)


def test_long_urgent_job_does_not_starve_the_others():
    backend, ended_jobs = BlockingBackend(), []
    scheduler = create_scheduler(backend)
    job, urgent_job = RecordingJob(ended_jobs), RecordingJob(ended_jobs, visits=200, priority=1)
    scheduler.submit([job])
    assert backend.is_called.wait(TIMEOUT_SECONDS)
    scheduler.submit([urgent_job])
    backend.release.set()
    scheduler.wait_until_idle()
    assert ended_jobs == [job, urgent_job]


def test_workers_evaluate_concurrently_and_reach_each_visit_limit():
    barrier, synchronized_threads = threading.Barrier(2, timeout=TIMEOUT_SECONDS), set()

    def predict_after_other_worker_starts(planes):
        if threading.get_ident() not in synchronized_threads:
            synchronized_threads.add(threading.get_ident())
            barrier.wait()
        return predict_uniform(planes)

    scheduler = create_scheduler(predict_uniform, 2, predict_after_other_worker_starts)
    limits = [(visits, size) for visits in (1, 2, 33, 64, 65, 300) for size in (5, 9, 19)] * 3
    ended_jobs = []
    jobs = [RecordingJob(ended_jobs, *limit) for limit in limits]
    scheduler.submit(jobs)
    scheduler.wait_until_idle()
    assert len(ended_jobs) == len(jobs)
    assert [(job.outcome, job.board_size) for job in jobs] == limits


def test_backend_error_reaches_the_caller_and_later_searches_work():
    def predict_nan_on_small_boards(planes):
        prediction = predict_uniform(planes)
        prediction.value[:] = np.nan if planes.shape[-1] == 5 else 0
        return prediction

    scheduler = create_scheduler(predict_nan_on_small_boards)
    with pytest.raises(KosumiError, match="NaN"):
        list(search_games(scheduler, [Game(5)] + [Game(7)] * 100, 10))
    [root_moves] = search_games(scheduler, [Game(7)], 10)
    assert sum(candidate.visits for candidate in root_moves) == 9
