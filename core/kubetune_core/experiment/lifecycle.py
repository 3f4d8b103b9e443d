"""Apply state transitions to a stored experiment, for the local runner, the operator and the workers.

Each operation is atomic and idempotent. `transitions` defines which states it changes.
"""

from collections.abc import Callable

from kubetune_core.errors import InputError
from kubetune_core.experiment.kinds import get_experiment_kind
from kubetune_core.experiment.transitions import (
    Event,
    ExperimentFailed,
    FinalizationSucceeded,
    SearchStarted,
    SearchStopped,
    SpecApplied,
    transition,
)
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import ExperimentRecord, FinalResult
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage import Storage

_MAX_LISTED_FIELDS = 5


def apply_spec(storage: Storage, desired: ExperimentRecord, *, retry: bool = False) -> ExperimentRecord:
    """Create the experiment, or update the mutable fields of its spec.

    A change to `stop` reopens an experiment whose search has stopped. With `retry`, a failed or interrupted one
    is reopened in any case. A new `output` is written even after the experiment has ended.

    Raises:
        InputError: The stored spec differs from `desired.spec` in a field that defines the scores.
    """
    if storage.find_experiment() is None:
        storage.compare_and_swap_experiment(desired)

    def update(record: ExperimentRecord) -> ExperimentRecord:
        if conflict := describe_spec_conflict(record.spec, desired.spec):
            raise InputError(f"{storage} {conflict}; use another directory or name")
        return transition(record, SpecApplied(desired.spec, desired.base_dir, retry))

    return storage.update_experiment(update)


def describe_spec_conflict(stored: Spec, desired: Spec) -> str | None:
    """Describe the fields that define a score and differ. Locations may differ: data is compared by content."""
    fields = stored.without_locations().find_differences(desired.without_locations())
    if not fields:
        return None
    return (
        f"holds a different experiment: it differs in {', '.join(fields[:_MAX_LISTED_FIELDS])}, "
        "so the scores would not be comparable"
    )


def has_result(storage: Storage) -> bool:
    """Return whether any trial of the experiment, or of its child experiments, has a score."""
    # Read the record first: that raises an error for a newer format, whose results we might not see.
    record = storage.find_experiment()
    statistics = storage.get_statistics()
    if record is None:
        return statistics.incumbent is not None
    return get_experiment_kind(record.spec).has_result(statistics)


def start_search(storage: Storage) -> ExperimentRecord:
    """Change the state from Pending to Running, which starts the search's clock."""
    return _apply_event(storage, SearchStarted())


def stop_search(
    storage: Storage,
    reason: StopReason,
    message: str | None = None,
    *,
    generation: int | None = None,
) -> ExperimentRecord:
    """Change the state to Finishing, so that a worker refits the best trial. The first reason is kept.

    Args:
        generation: The `spec_generation` whose stop rules fired. If it is outdated, nothing changes.
    """
    return _apply_event(storage, SearchStopped(reason, message, generation))


def commit_final_result(
    storage: Storage, final_result: FinalResult, is_current: Callable[[ExperimentRecord], bool]
) -> None:
    """Store `final_result`, and delete the model artifact that is no longer referenced.

    The result is discarded unless the state is Finishing and `is_current(record)` is true. A worker whose lease
    has expired therefore cannot replace the result of its successor.
    """
    previous_result = storage.get_experiment().final_result

    def update(record: ExperimentRecord) -> ExperimentRecord:
        is_finishing = record.state == ExperimentState.FINISHING
        if is_finishing and record.final_result == previous_result and is_current(record):
            return record.replace(final_result=final_result)
        return record

    is_committed = storage.update_experiment(update).final_result == final_result
    unused_result = previous_result if is_committed else final_result
    if unused_result and unused_result.model_artifact and previous_result != final_result:
        storage.delete_blob(unused_result.model_artifact)


def mark_succeeded(storage: Storage, record: ExperimentRecord) -> bool:
    """Change the state from Finishing to Succeeded, and return whether it was changed.

    Args:
        record: The record whose output was written. If the stored one has changed since, nothing is written.
    """
    succeeded = transition(record, FinalizationSucceeded())
    return succeeded != record and storage.compare_and_swap_experiment(succeeded)


def mark_failed(storage: Storage, reason: StopReason, message: str) -> ExperimentRecord:
    """Change the state to Failed, unless it is terminal. The evaluations and any earlier model are kept."""
    return _apply_event(storage, ExperimentFailed(reason, message))


def _apply_event(storage: Storage, event: Event) -> ExperimentRecord:
    return storage.update_experiment(lambda record: transition(record, event))
