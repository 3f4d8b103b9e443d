"""The interface through which workers, the operator and readers share one experiment.

A storage contains no search policy. It guarantees the following:

- Each abstract write operation is atomic, and idempotent, so a caller whose reply was lost can repeat it.
- Each claim of a trial creates a lease. Writes to the trial are fenced by it: once the trial has been requeued
  or finished, they raise LeaseLostError. A worker's heartbeat renews all of its leases.
- The clock runs only while some worker sends heartbeats, so an outage or a pause consumes neither the time
  limit nor a lease.
- The cost of a worker's operations does not grow with the number of trials.

Format 1 has no trial index. Reads work on it without writing, and so do changes to the experiment record and
to blobs, which workers of version 0.1.0 may still be sharing. The first write to workers or trials migrates it.
"""

import hashlib
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any, NamedTuple, Self

from kubetune_core.errors import InputError, KubetuneError, StorageUnavailableError
from kubetune_core.records import (
    Evaluation,
    Params,
    RungRank,
    Statistics,
    TrialRecord,
    TrialState,
    WorkerReport,
)
from kubetune_core.state.experiment import STORAGE_FORMAT, ExperimentRecord

CHUNK_BYTES = 1 << 20
PAGE_SIZE = 5000
# After the last heartbeat of any worker, the clock runs for this fraction of a lease and then stops.
CLOCK_TIMEOUT_FRACTION = 1 / 3
# On Redis, a child storage is named PARENT@CHILD.
CHILD_SEPARATOR = "@"

_RETRY_INTERVAL_SECONDS = 0.25


class LeaseLostError(Exception):
    """A write was refused, because the trial has been requeued or finished, or the search has stopped."""


class ClaimRefusal(Enum):
    # The worker must send a heartbeat and read the experiment record again.
    STALE = "stale"
    # No new trial may start, and some are still running.
    BUSY = "busy"
    # No new trial may start, and none is running.
    DONE = "done"


class Lease(NamedTuple):
    worker: str
    # Unique to each claim. It fences late writes, and distinguishes a repeated claim from the next one.
    token: str


class HeartbeatResponse(NamedTuple):
    # The version of the experiment record, or 0 if there is none.
    version: int
    # The search time.
    seconds: float


def hash_params(params: Params) -> bytes:
    return hashlib.blake2b(json.dumps(params, sort_keys=True).encode(), digest_size=10).digest()


class Storage(ABC):
    # Whether to retry during an outage instead of raising StorageUnavailableError.
    retry_forever = False
    # Caches a positive result of `_has_current_format`.
    _is_format_verified = False

    # The experiment record

    @abstractmethod
    def find_experiment(self) -> ExperimentRecord | None: ...

    @abstractmethod
    def compare_and_swap_experiment(self, experiment: ExperimentRecord) -> bool:
        """Write `experiment` if its version is the stored one. The search time runs only in state Running."""

    def get_experiment(self) -> ExperimentRecord:
        experiment = self.find_experiment()
        if experiment is None:
            raise KubetuneError(f"{self} holds no experiment: it was never created, or its results are gone")
        return experiment

    def update_experiment(self, change: Callable[[ExperimentRecord], ExperimentRecord]) -> ExperimentRecord:
        """Apply `change` to the latest record. It may be called more than once, also on its own result."""
        while True:
            current = self.get_experiment()
            desired = change(current)
            if desired == current:
                return current
            if self.compare_and_swap_experiment(desired):
                return desired.replace(version=current.version + 1)

    # Workers and locks

    @abstractmethod
    def record_heartbeat(self, worker: str, report: WorkerReport, lease_seconds: float) -> HeartbeatResponse:
        """Renew the leases of `worker`, and requeue the trials whose leases have expired."""

    @abstractmethod
    def deregister_worker(self, worker: str, *, lost: bool = False) -> None:
        """Requeue the trials of `worker`. With `lost`, increment their `lost_attempts`."""

    @abstractmethod
    def acquire_lock(self, worker: str, name: str) -> int | None:
        """Return how many holders of the lock have crashed, or None if another live worker holds it."""

    @abstractmethod
    def release_lock(self, worker: str, name: str) -> None: ...

    # Writing trials

    @abstractmethod
    def claim_trial(
        self, lease: Lease, version: int, trial_limit: int, *, finish_previous: bool = True
    ) -> TrialRecord | ClaimRefusal:
        """Lease the oldest queued trial, or else a new one with a number below `trial_limit`.

        `version` is that of the experiment record on which the caller has based the claim. With
        `finish_previous`, the worker's other trials are finished first, even if the claim is refused.
        """

    @abstractmethod
    def holds_lease(self, lease: Lease) -> bool: ...

    @abstractmethod
    def set_trial_params(
        self,
        lease: Lease,
        params: Params,
        *,
        distributions: dict[str, Any] | None = None,
        family: str | None = None,
    ) -> bool:
        """Set the leased trial's parameters. Return False, and write nothing, if another trial has had them."""

    @abstractmethod
    def set_trial_attributes(self, lease: Lease, attributes: Mapping[str, Any]) -> None:
        """Merge `attributes`, whose values must be serializable as JSON, into those of the leased trial."""

    @abstractmethod
    def append_intermediate_values(self, lease: Lease, values: Mapping[int, float]) -> None:
        """Store a batch of the leased trial's values, by step. A repeated step replaces the earlier value."""

    @abstractmethod
    def append_evaluation(self, lease: Lease, evaluation: Evaluation) -> RungRank:
        """Append an evaluation of the leased trial to the log, and rank it in its rung."""

    @abstractmethod
    def finish_trial(self, lease: Lease, state: TrialState | None = None) -> None:
        """Release `lease`, if it is still held, and put its trial in a finished state.

        The default is the state of the trial's last evaluation, or PRUNED if it has none.
        """

    @abstractmethod
    def enqueue_trial(self, number: int, params: Params, stage: int) -> None:
        """Queue an existing trial to restart at `stage`, unless it has been queued for that stage before."""

    # Reading trials

    @abstractmethod
    def get_statistics(self) -> Statistics: ...

    @abstractmethod
    def read_log(self, start: int, count: int) -> list[bytes]:
        """Return evaluations as JSON, in order of arrival. The log is append-only, so `start` is a cursor."""

    @abstractmethod
    def get_ranked_evaluations(self, rung_key: str, count: int, start: int = 0) -> list[Evaluation]:
        """Return a page of a rung, best first. Evaluations without a score come last."""

    @abstractmethod
    def get_incumbents(self, start: int = 0) -> list[Evaluation]:
        """Return each evaluation that was the best when it was appended."""

    @abstractmethod
    def get_unfinished_trials(self) -> list[TrialRecord]:
        """Return the running trials, followed by the queued ones."""

    @abstractmethod
    def read_saved_trials(self, numbers: range) -> dict[int, TrialRecord]:
        """Return the records that were saved when these trials finished. Use `read_trials` except to copy them.

        To keep the storage small, no record is saved for a trial that its last evaluation fully describes,
        and a saved record omits what that evaluation has.
        """

    @abstractmethod
    def _read_last_evaluations(self, numbers: range) -> dict[int, Evaluation]:
        """Look up each trial's last evaluation in the trial index."""

    @abstractmethod
    def read_intermediate_values(self, start: int, count: int) -> dict[int, dict[int, float]]:
        """Return the values by trial number and step, for those trials of the page that have any."""

    def iterate_evaluations(self, start: int = 0) -> Iterator[Evaluation]:
        while page := self.read_log(start, PAGE_SIZE):
            yield from map(Evaluation.model_validate_json, page)
            start += len(page)

    def get_trial(self, number: int) -> TrialRecord:
        trials = self.read_trials(number, 1) if number >= 0 else []
        if not trials:
            trial_count = self.get_statistics().trial_count
            raise InputError(f"{self} has no trial {number}; it has {trial_count:,} trials, numbered from 0")
        return trials[0]

    def read_trials(self, start: int, count: int) -> list[TrialRecord]:
        """Return up to `count` trials in order of their numbers, beginning with number `start`."""
        numbers = range(start, min(start + count, self.get_statistics().trial_count))
        if not numbers:
            return []
        # Read first, so that a trial which finishes during this call is found in one state or the other.
        # Reversed, so that a trial which is both running and queued for a later stage counts as running.
        unfinished = {trial.number: trial for trial in reversed(self.get_unfinished_trials())}
        saved = self.read_saved_trials(numbers)
        if self._has_current_format():
            evaluations = self._read_last_evaluations(numbers)
        else:
            evaluations = {item.trial: item for item in self.iterate_evaluations() if item.trial in numbers}
        trials = []
        for number in numbers:
            evaluation = evaluations.get(number)
            trial = unfinished.get(number) or _build_finished_trial(number, saved.get(number), evaluation)
            if evaluation and trial.params is None:
                trial = trial.replace(params=evaluation.params)
            trials.append(trial.replace(last_evaluation=evaluation))
        return trials

    # Blobs. Use an ArtifactStore for immutable content.

    @abstractmethod
    def write_blob(self, name: str, content: bytes) -> None:
        """Create or overwrite a blob. On Redis, overwriting is atomic only up to CHUNK_BYTES."""

    @abstractmethod
    def create_blob(self, name: str, content: bytes, lease: Lease | None = None) -> bool:
        """Create a blob, fenced by `lease`. Return False, and leave it unchanged, if it already exists."""

    @abstractmethod
    def read_blob(self, name: str) -> bytes | None: ...

    @abstractmethod
    def list_blobs(self) -> list[str]:
        """Return the sorted names of the blobs that are completely written."""

    @abstractmethod
    def delete_blob(self, name: str) -> None: ...

    # Other storages

    @abstractmethod
    def open_child(self, name: str) -> Storage:
        """Open the storage of a child experiment, which may not exist yet. The caller closes it."""

    @abstractmethod
    def list_children(self) -> list[str]:
        """Return the sorted names of the child storages."""

    def list_siblings(self) -> list[Storage]:
        """Return the other experiments of this namespace. They share this connection: do not close them."""
        return []

    # Migration

    @abstractmethod
    def _run_migration_step(self, experiment: ExperimentRecord) -> None:
        """Advance the migration from format 1, unless the record has changed since `experiment` was read.

        The last step atomically completes the trial index, requeues the running trials, and raises the record's
        format and version. That fences the workers of version 0.1.0: they hold no lease, their claims are stale,
        and they refuse to read the record.
        """

    def _has_current_format(self) -> bool:
        if not self._is_format_verified:
            experiment = self.find_experiment()
            self._is_format_verified = experiment is not None and experiment.format == STORAGE_FORMAT
        return self._is_format_verified

    def _ensure_current_format(self) -> None:
        while not self._has_current_format():
            experiment = self.find_experiment()
            if experiment is None:
                return
            if experiment.format < STORAGE_FORMAT:
                self._run_migration_step(experiment)

    # Lifetime

    @abstractmethod
    def delete(self) -> None:
        """Delete all of the experiment's data."""

    @abstractmethod
    def close(self) -> None: ...

    def _run_with_retry[T](self, operation: Callable[[], T]) -> T:
        while True:
            try:
                return operation()
            except StorageUnavailableError:
                if not self.retry_forever:
                    raise
                time.sleep(_RETRY_INTERVAL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _build_finished_trial(
    number: int, saved: TrialRecord | None, evaluation: Evaluation | None
) -> TrialRecord:
    trial = saved or TrialRecord(number=number)
    if trial.state.is_finished:
        return trial
    return trial.replace(state=TrialState(evaluation.state) if evaluation else TrialState.PRUNED)
