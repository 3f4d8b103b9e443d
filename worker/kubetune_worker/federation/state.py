"""Update the federation state that the parties and the aggregator share."""

from collections.abc import Callable

from kubetune_core.spec.federation import Federation
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.federation import FederationState, TrainingAttempt
from kubetune_core.storage import Storage


def get_federation(record: ExperimentRecord) -> Federation:
    assert record.spec.federation
    return record.spec.federation


def is_same_generation(record: ExperimentRecord, observed: ExperimentRecord) -> bool:
    """Return whether the experiment has been neither replaced nor reopened since `observed` was read."""
    return (record.uid, record.spec_generation) == (observed.uid, observed.spec_generation)


def is_current_attempt(attempt: TrainingAttempt, state: FederationState) -> bool:
    return state.attempt is not None and state.attempt.token == attempt.token


def update_federation_state(
    storage: Storage, observed: ExperimentRecord, update: Callable[[FederationState], FederationState]
) -> ExperimentRecord:
    """Apply `update`, unless the experiment has ended, or was reopened after the caller read `observed`."""

    def update_record(record: ExperimentRecord) -> ExperimentRecord:
        if record.is_terminal or not is_same_generation(record, observed):
            return record
        return record.replace(federation_state=update(record.federation_state))

    return storage.update_experiment(update_record)


def update_attempt(
    storage: Storage,
    observed: ExperimentRecord,
    attempt: TrainingAttempt,
    update: Callable[[TrainingAttempt], TrainingAttempt],
) -> None:
    """Apply `update` to the stored attempt, unless another one has replaced `attempt`."""

    def update_state(state: FederationState) -> FederationState:
        if state.attempt is None or not is_current_attempt(attempt, state):
            return state
        return state.replace(attempt=update(state.attempt))

    update_federation_state(storage, observed, update_state)


def get_live_workers_by_party(storage: Storage) -> dict[str, str]:
    """Return the name of one live worker for each party that has any."""
    statistics = storage.get_statistics()
    return {party: name for name in statistics.live_workers if (party := statistics.workers[name].party)}
