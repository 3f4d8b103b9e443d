"""Run the search of a SearchCV: one `Study` for each job, on a shared in-memory storage."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from kubetune.api.shipping import pack, unpack
from kubetune.console.progress import ProgressDisplay
from kubetune.search_cv.learner import FoldLearner
from kubetune_core.experiment.lifecycle import apply_spec
from kubetune_core.experiment.summary import read_summary
from kubetune_core.records import Evaluation
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage import Storage
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import Learner, TrialCancelledError
from kubetune_worker.learners.isolated.proxy import IsolatedLearner
from kubetune_worker.runtime.heartbeat import Heartbeat
from kubetune_worker.runtime.search_loop import run_trials
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.study.planning import create_plan, describe_learner
from kubetune_worker.study.study import Study

_IDLE_SECONDS = 0.05
_PROGRESS_INTERVAL_SECONDS = 0.2


def run_search(
    spec: Spec,
    learner: FoldLearner,
    sampler: Sampler | None,
    *,
    job_count: int,
    thread_count: int,
    verbose: bool,
) -> list[Evaluation]:
    """Return the evaluations in the order of their trials, or raise the exception that aborted the search.

    One job with no timeout fits in the calling thread, as scikit-learn would. Otherwise each job fits in a
    subprocess with `thread_count` threads.
    """
    with ExitStack() as stack:
        storage = stack.enter_context(SqliteStorage.create_in_memory())
        search = _Search(storage, spec, learner, sampler)
        if verbose:
            stack.enter_context(_show_progress(storage))
        if job_count == 1 and not spec.learner.timeout:
            search.run_job("0", lambda: learner)
        else:
            packed_learner = pack(learner, "the estimator, the scorer or the data")
            load_learner = partial(_load_learner, packed_learner, thread_count)
            search.run_jobs(job_count, partial(IsolatedLearner, load_learner, spec.learner.timeout))
        learner.raise_if_aborted()
        return sorted(storage.iterate_evaluations(), key=lambda evaluation: evaluation.trial)


class _Search:
    def __init__(self, storage: Storage, spec: Spec, learner: FoldLearner, sampler: Sampler | None) -> None:
        self._storage = storage
        self._learner = learner
        self._sampler = sampler
        self._plan = create_plan(spec, learner)
        self._stop_requested = threading.Event()
        apply_spec(
            storage, ExperimentRecord(name="search", uid="search", spec=spec, base_dir=".", plan=self._plan)
        )

    def run_jobs(self, job_count: int, create_learner: Callable[[], Learner]) -> None:
        """Run each job in a thread. An exception in one of them, or in the calling thread, stops all."""
        with ThreadPoolExecutor(job_count) as executor:
            try:
                futures = [
                    executor.submit(self.run_job, str(index), create_learner) for index in range(job_count)
                ]
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                self._stop_requested.set()
        for future in futures:
            future.result()

    def run_job(self, name: str, create_learner: Callable[[], Learner]) -> None:
        with (
            closing(create_learner()) as learner,
            Heartbeat(self._storage, name, ActivityTimer(time.monotonic)) as session,
        ):
            # A sampler may have state, and `fit` must not change the estimator's parameters.
            study = Study(
                session, self._plan, describe_learner(self._learner), sampler=deepcopy(self._sampler)
            )

            def raise_if_cancelled() -> None:
                if session.error:
                    raise session.error
                if (
                    session.experiment.stop_reason
                    or self._stop_requested.is_set()
                    or self._learner.is_aborted
                ):
                    raise TrialCancelledError

            run_trials(study, learner, raise_if_cancelled, partial(time.sleep, _IDLE_SECONDS))


def _load_learner(packed_learner: bytes, thread_count: int, temporary_directory: Path) -> Learner:
    learner: Learner = unpack(packed_learner)
    threadpool_limits(thread_count)
    return learner


@contextmanager
def _show_progress(storage: Storage) -> Iterator[None]:
    stop_requested = threading.Event()

    def update_display() -> None:
        with ProgressDisplay() as display:
            while not stop_requested.wait(_PROGRESS_INTERVAL_SECONDS):
                display.update(read_summary(storage))

    thread = threading.Thread(target=update_display, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_requested.set()
        thread.join()
