"""Keep a `SearchProgress` up to date, without every worker of a large search reading the whole log."""

import math

from kubetune_core.storage import Storage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.history.evaluation_sample import read_page
from kubetune_worker.history.progress import SearchProgress

# Any worker reads this many new evaluations. It reads more only if it holds the lock.
_MAX_BACKLOG = 16
_LOCK_NAME = "log-reader"
_LOCK_RETRY_SECONDS = 1.0


class LogReader:
    def __init__(self, storage: Storage, worker: str, timer: ActivityTimer, final_stage: int | None) -> None:
        self._storage = storage
        self._worker = worker
        self._timer = timer
        self._progress = SearchProgress(final_stage)
        self._refusal_time = -math.inf

    def read_progress(self) -> SearchProgress | None:
        """Return the current progress, or None if the log is left to the worker that holds the lock."""
        if self._timer.clock() - self._refusal_time < _LOCK_RETRY_SECONDS:
            return None
        progress = self._progress
        with self._timer.measure_activity("store"):
            page = read_page(self._storage, progress.evaluation_count, _MAX_BACKLOG)
            for evaluation in page:
                progress.add_evaluation(evaluation)
            if len(page) < _MAX_BACKLOG:
                return progress
            # Never released, so that no other worker has to read the whole log unless this one dies.
            if self._storage.acquire_lock(self._worker, _LOCK_NAME) is None:
                self._refusal_time = self._timer.clock()
                return None
            for evaluation in self._storage.iterate_evaluations(progress.evaluation_count):
                progress.add_evaluation(evaluation)
        return progress
