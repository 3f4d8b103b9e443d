"""The state machine of an experiment. `transition` is the only function that changes a record's state.

    event                   from                         to
    SearchStarted           Pending                      Running
    SearchStopped           Pending, Running             Finishing
    FinalizationSucceeded   Finishing                    Succeeded
    ExperimentFailed        Pending, Running, Finishing  Failed
    SpecApplied             any                          Pending (reopened), Finishing (new output) or unchanged

In any other state an event changes nothing. Events are idempotent, so a caller can repeat a compare-and-swap
whose reply was lost.
"""

from dataclasses import dataclass
from typing import assert_never

from kubetune_core.experiment.kinds import get_experiment_kind
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.federation import FederationState
from kubetune_core.state.states import ExperimentState, StopReason


@dataclass(frozen=True)
class SearchStarted:
    """A worker is ready to run trials."""


@dataclass(frozen=True)
class SearchStopped:
    """A stop rule has fired, or the user has interrupted the search."""

    reason: StopReason
    message: str | None = None
    # The `spec_generation` under which the decision was made. None applies to any generation.
    generation: int | None = None


@dataclass(frozen=True)
class FinalizationSucceeded:
    """The final result is committed, and the output is written."""


@dataclass(frozen=True)
class ExperimentFailed:
    """An error has ended the experiment."""

    reason: StopReason
    message: str


@dataclass(frozen=True)
class SpecApplied:
    """The user has run or applied the experiment again. The caller has checked that `spec` is compatible."""

    spec: Spec
    base_dir: str
    # Whether to reopen a failed or interrupted experiment even if its stop rules are unchanged.
    retry: bool = False


type Event = SearchStarted | SearchStopped | FinalizationSucceeded | ExperimentFailed | SpecApplied


def transition(record: ExperimentRecord, event: Event) -> ExperimentRecord:
    """Return the record after `event`, or an equal record if the event does not apply in its state."""
    match event:
        case SearchStarted():
            if record.state == ExperimentState.PENDING:
                return record.replace(state=ExperimentState.RUNNING)
        case SearchStopped(reason, message, generation):
            is_searching = record.state in (ExperimentState.PENDING, ExperimentState.RUNNING)
            if is_searching and generation in (None, record.spec_generation):
                return _set_state(record, ExperimentState.FINISHING, reason, message)
        case FinalizationSucceeded():
            if record.state == ExperimentState.FINISHING:
                return record.replace(state=ExperimentState.SUCCEEDED)
        case ExperimentFailed(reason, message):
            if not record.is_terminal:
                return _set_state(record, ExperimentState.FAILED, reason, message)
        case SpecApplied():
            return _apply_spec(record, event)
        case _:
            assert_never(event)
    return record


def _set_state(
    record: ExperimentRecord, state: ExperimentState, stop_reason: str | None, message: str | None
) -> ExperimentRecord:
    # A plain string, as after a round trip through the storage.
    return record.replace(state=state, stop_reason=str(stop_reason) if stop_reason else None, message=message)


def _apply_spec(record: ExperimentRecord, event: SpecApplied) -> ExperimentRecord:
    kind = get_experiment_kind(event.spec)
    # This is the only comparison of stop rules; all other code compares `spec_generation`. It uses the stored
    # form, in which durations are rounded strings.
    has_new_stop_rules = event.spec.stop.model_dump_json() != record.spec.stop.model_dump_json()
    has_new_output = event.spec.output != record.spec.output
    updated = record.replace(spec=event.spec, base_dir=event.base_dir)

    if has_new_stop_rules:
        if record.stop_reason or kind.restarts_on_stop_change:
            return _reopen(updated)
        return updated.replace(spec_generation=record.spec_generation + 1)
    if record.stop_reason == StopReason.OUTPUT_FAILED and (event.retry or has_new_output):
        if final_stop_reason := kind.get_final_stop_reason(record):
            return _set_state(updated, ExperimentState.FINISHING, final_stop_reason, None)
        return _reopen(updated)
    if event.retry and (
        record.state == ExperimentState.FAILED or record.stop_reason == StopReason.INTERRUPTED
    ):
        return _reopen(updated)
    if record.state == ExperimentState.SUCCEEDED and has_new_output and event.spec.output:
        return updated.replace(state=ExperimentState.FINISHING)
    return updated


def _reopen(record: ExperimentRecord) -> ExperimentRecord:
    """Return the record in state Pending. Its plan and its previous final result are kept."""
    return _set_state(record, ExperimentState.PENDING, None, None).replace(
        spec_generation=record.spec_generation + 1, federation_state=FederationState()
    )
