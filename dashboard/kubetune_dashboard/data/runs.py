"""Snapshots of experiments, and the cache that is shared between refreshes and viewers."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kubetune_core.experiment.summary import (
    StageSummary,
    Summary,
    build_model_summary,
    build_summary,
    get_time_limit,
)
from kubetune_core.records import Evaluation, Statistics
from kubetune_core.spec import Spec
from kubetune_core.spec.space import Parameter
from kubetune_core.spec.worker_groups import list_worker_groups
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import Storage
from kubetune_dashboard.data.history import HistoryCache
from kubetune_dashboard.data.importance import Importance

MAX_INCUMBENT_COUNT = 300
MAX_CACHED_RUNS = 64
MAX_CACHE_BYTES = 300 << 20


@dataclass
class ExperimentCache:
    """The data that all viewers of one experiment share."""

    history: HistoryCache
    incumbents: list[Evaluation] = field(default_factory=list)
    importance_by_stage: dict[int, Importance] = field(default_factory=dict)

    def update_incumbents(self, storage: Storage) -> list[Evaluation]:
        """Read the incumbents that are not cached yet, and return all of them."""
        cached = self.incumbents
        # The last cached incumbent is read again, to detect an experiment that restarted with an empty log.
        latest = storage.get_incumbents(max(0, len(cached) - 1))
        if not cached or latest[:1] == cached[-1:]:
            self.incumbents = cached[:-1] + latest
        else:
            self.incumbents = storage.get_incumbents()
        return self.incumbents


@dataclass(frozen=True)
class Run:
    """A snapshot of an experiment, read for one refresh."""

    # The name in the viewer's catalog.
    name: str
    experiment: ExperimentRecord
    statistics: Statistics
    summary: Summary
    cache: ExperimentCache

    @property
    def spec(self) -> Spec:
        """The plan's spec, which has its defaults resolved, or the user's spec until a plan exists."""
        return self.experiment.plan.spec if self.experiment.plan else self.experiment.spec

    @property
    def space(self) -> dict[str, Parameter]:
        return self.spec.space or {}

    @property
    def state(self) -> str:
        """The experiment's state, or "Suspended"."""
        if self.experiment.spec.suspend and not self.experiment.is_terminal:
            return "Suspended"
        return self.experiment.state

    @property
    def has_holdout(self) -> bool:
        return self.summary.best is not None and self.summary.best.holdout is not None

    @property
    def busiest_stage(self) -> StageSummary:
        """The stage with the most evaluations. Under `auto`, most trials may report only at the last stage."""
        return max(self.summary.stages, key=lambda stage: stage.evaluations)

    @property
    def progress(self) -> float | None:
        """The used fraction of the time limit or the trial limit, whichever is larger. None without a limit."""
        experiment = self.experiment
        if experiment.state in (ExperimentState.FINISHING, ExperimentState.SUCCEEDED):
            return 1.0
        # The trial limit applies to each worker group that runs a search.
        search_count = sum(group.reads_data for group in list_worker_groups(experiment.spec))
        usage_and_limits = [
            (self.summary.seconds, get_time_limit(experiment)),
            (self.summary.trials / search_count, experiment.spec.stop.trials),
        ]
        return max((min(1.0, usage / limit) for usage, limit in usage_and_limits if limit), default=None)

    @property
    def worker_throughputs(self) -> dict[str, float]:
        """The trials per minute of each worker, relative to that worker's running time."""
        throughputs = {}
        for worker_id, report in self.statistics.workers.items():
            seconds = sum(report.seconds.values())
            throughputs[worker_id] = 60 * report.trial_count / seconds if seconds else 0.0
        return throughputs


class RunReader:
    """Reads snapshots through a least-recently-used cache of experiments. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._caches: OrderedDict[tuple[str, str, str], ExperimentCache] = OrderedDict()

    def read_run(self, storage: Storage, location: str, name: str | None = None) -> Run:
        """Read a snapshot, at a cost that is independent of the number of evaluations.

        The experiment record is read before the cache is used, so a viewer whom the storage denies access
        receives no data that was cached for another viewer.

        Args:
            location: Identifies the storage in the cache.
            name: The name to display. The default is the experiment's name.
        """
        experiment = storage.get_experiment()
        cache = self._get_cache(location, experiment)
        statistics = storage.get_statistics()
        incumbents = select_evenly(cache.update_incumbents(storage), MAX_INCUMBENT_COUNT)
        summary = build_summary(experiment, statistics, incumbents)
        return Run(name or experiment.name, experiment, statistics, summary, cache)

    def _get_cache(self, location: str, experiment: ExperimentRecord) -> ExperimentCache:
        space = (experiment.plan and experiment.plan.spec.space) or {}
        key = (location, experiment.uid, repr(space))
        with self._lock:
            if key not in self._caches:
                self._caches[key] = ExperimentCache(HistoryCache(space))
            self._caches.move_to_end(key)
            while len(self._caches) > 1 and self._exceeds_limits():
                self._caches.popitem(last=False)
            return self._caches[key]

    def _exceeds_limits(self) -> bool:
        byte_count = sum(cache.history.byte_count for cache in self._caches.values())
        return len(self._caches) > MAX_CACHED_RUNS or byte_count > MAX_CACHE_BYTES


def select_saved_model(run: Run) -> Run:
    """Return `run` with the saved model's trial as its best trial if it has ended, and otherwise unchanged.

    The two trials differ if a finished run was extended and then failed before it saved a new model.
    """
    if not run.experiment.is_terminal:
        return run
    incumbents = select_evenly(run.cache.incumbents, MAX_INCUMBENT_COUNT)
    return replace(run, summary=build_model_summary(run.experiment, run.statistics, incumbents))


def select_evenly[T](items: Sequence[T], limit: int) -> list[T]:
    """Return at most `limit` evenly spaced items, including the first and the last."""
    if len(items) <= limit:
        return list(items)
    return [items[index * (len(items) - 1) // (limit - 1)] for index in range(limit)]
