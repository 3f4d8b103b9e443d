"""The view of a search that samplers, schedulers, pruners and terminators get."""

from collections.abc import Iterator

from kubetune_core.records import Evaluation, RungRank, Statistics, TrialRecord
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage import Storage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.history.evaluation_sample import EvaluationSample
from kubetune_worker.history.incumbents import IncumbentCache
from kubetune_worker.history.progress import SearchProgress


class TrialHistory:
    """The trials of all workers. It cannot write, and no query's cost grows with the number of trials.

    Only `Study` calls the `observe_` methods.
    """

    def __init__(self, storage: Storage, timer: ActivityTimer, best_rung_key: str = "1") -> None:
        """The best evaluations of `best_rung_key` are always among those of `get_evaluations`."""
        self._storage = storage
        self._timer = timer
        self._sample = EvaluationSample(storage, best_rung_key)
        self._incumbents = IncumbentCache(storage)
        self._rung_sizes: dict[str, int] = {}
        self._sample_index = 0
        self._own_incumbent_count = 0
        self._latest_evaluation: Evaluation | None = None
        self._progress: SearchProgress | None = None

    @property
    def sample_index(self) -> int:
        """The zero-based number of the trial being sampled, not counting those of `search.startWith`."""
        return self._sample_index

    @property
    def own_incumbent_count(self) -> int:
        """How many of this worker's results became the incumbent. A cache can use it as its version."""
        return self._own_incumbent_count

    @property
    def latest_evaluation(self) -> Evaluation | None:
        """This worker's latest result."""
        return self._latest_evaluation

    @property
    def progress(self) -> SearchProgress | None:
        """The summary of the whole log, for a strategy that sets `needs_progress`.

        None while another worker reads the log. That worker then makes the decisions that need it.
        """
        return self._progress

    def get_evaluations(self) -> list[Evaluation]:
        """Return all evaluations of a small search, and up to 512 of a large one: the first, best and latest."""
        with self._timer.measure_activity("store"):
            return self._sample.read_evaluations()

    def get_incumbent(self) -> Evaluation | None:
        """Return the best complete evaluation of the highest fidelity that has one."""
        with self._timer.measure_activity("store"):
            self._incumbents.refresh()
        return self._incumbents.best

    def get_ranked_evaluations(self, rung_key: str, count: int, offset: int = 0) -> list[Evaluation]:
        """Return part of a rung, best first. Evaluations with no score come last."""
        with self._timer.measure_activity("store"):
            return self._storage.get_ranked_evaluations(rung_key, count, offset)

    def get_rung_size(self, rung_key: str) -> int:
        """Return the size of a rung at this worker's latest result in it, without querying the storage."""
        return self._rung_sizes.get(rung_key, 0)

    def get_unfinished_trials(self) -> list[TrialRecord]:
        """Return the trials that are leased to a worker or queued."""
        with self._timer.measure_activity("store"):
            return self._storage.get_unfinished_trials()

    def get_statistics(self) -> Statistics:
        with self._timer.measure_activity("store"):
            return self._storage.get_statistics()

    def get_experiment(self) -> ExperimentRecord:
        with self._timer.measure_activity("store"):
            return self._storage.get_experiment()

    def iterate_evaluations(self) -> Iterator[Evaluation]:
        """Yield the whole log, one page at a time. The caller bounds the cost by stopping early."""
        return self._storage.iterate_evaluations()

    def observe_sample_index(self, sample_index: int) -> None:
        self._sample_index = sample_index

    def observe_progress(self, progress: SearchProgress | None) -> None:
        self._progress = progress

    def observe_result(self, evaluation: Evaluation, rank: RungRank) -> None:
        self._latest_evaluation = evaluation
        self._rung_sizes[evaluation.rung_key] = rank.rung_size
        if rank.is_incumbent:
            self._own_incumbent_count += 1
