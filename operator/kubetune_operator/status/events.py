"""Derive Kubernetes events from status changes, so that their count is independent of trials and passes."""

from typing import Literal, NamedTuple

from kubetune_core.kube import names
from kubetune_core.kube.names import Manifest
from kubetune_core.kube.status import ConditionType, Reason, Status, StatusState

MAX_EVENT_MESSAGE_LENGTH = 1000

_HEALTH_CONDITION_TYPES = (ConditionType.ACCEPTED, ConditionType.STORE_READY, ConditionType.WORKERS_READY)
# The reasons of a false condition that do not indicate an error.
_BENIGN_REASONS = (Reason.NONE_REQUESTED, Reason.STARTING)


class Event(NamedTuple):
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def list_events(old: Status, new: Status) -> list[Event]:
    """Return the events for a change of status from `old` to `new`."""
    events = _list_condition_events(old, new)
    if new.workers.requested != old.workers.requested and not new.is_terminal:
        message = f"Scaled the workers from {old.workers.requested} to {new.workers.requested}"
        events.append(Event("Normal", "Scaled", message))
    if new.state != old.state:
        events += _list_state_events(old, new)
    if new.failures and not old.failures and new.state != StatusState.FAILED:
        message = "A trial failed. Its error is in the dashboard and in the export"
        events.append(Event("Warning", "TrialFailed", message))
    events += [
        Event("Warning", "Caution", warning) for warning in new.warnings if warning not in old.warnings
    ]
    return [event._replace(message=event.message[:MAX_EVENT_MESSAGE_LENGTH]) for event in events]


def build_event_manifest(experiment: Manifest, event: Event, timestamp: str) -> Manifest:
    namespace = experiment["metadata"]["namespace"]
    return names.EVENT.build_manifest(
        {"namespace": namespace, "generateName": f"{names.get_child_name(experiment)}-"},
        involvedObject=names.build_object_reference(experiment) | {"namespace": namespace},
        source={"component": "kubetune"},
        firstTimestamp=timestamp,
        lastTimestamp=timestamp,
        count=1,
        type=event.type,
        reason=str(event.reason),
        message=event.message,
    )


def _list_condition_events(old: Status, new: Status) -> list[Event]:
    events = []
    for condition_type in _HEALTH_CONDITION_TYPES:
        condition = new.find_condition(condition_type)
        if condition is None or condition.status != "False" or condition.reason in _BENIGN_REASONS:
            continue
        old_condition = old.find_condition(condition_type)
        if old_condition is None or old_condition.reason != condition.reason:
            events.append(Event("Warning", condition.reason, condition.message))
    return events


def _list_state_events(old: Status, new: Status) -> list[Event]:
    events = []
    if not new.is_terminal and (old.is_terminal or old.state == StatusState.SUSPENDED):
        events.append(Event("Normal", "Resumed", f"Resumed after {new.trials} trials"))
    match new.state:
        case StatusState.RUNNING:
            events.append(Event("Normal", "Running", "The search is running"))
        case StatusState.SUSPENDED:
            events.append(Event("Normal", "Suspended", f"Suspended; all {new.trials} trials are kept"))
        case StatusState.SUCCEEDED:
            events.append(Event("Normal", "Succeeded", _describe_success(new)))
        case StatusState.FAILED:
            events.append(Event("Warning", "Failed", f"{new.reason}: {new.message}"))
    return events


def _describe_success(status: Status) -> str:
    message = f"{status.reason} after {status.trials} trials"
    if status.best:
        message += f"; best {status.metric or 'score'} {status.best.score}"
        if status.best.holdout is not None:
            message += f", holdout {status.best.holdout}"
    return message
