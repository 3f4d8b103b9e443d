"""Determine why a pod is not running, as a condition reason and a message."""

from typing import NamedTuple

from kubetune_core.kube.api import KubernetesApi
from kubetune_core.kube.names import EVENT, Manifest
from kubetune_core.kube.status import Reason


class Problem(NamedTuple):
    reason: str
    message: str


# The kubelet alternates between some of these. Mapping them to one reason avoids an event for each change.
_REASON_BY_WAITING_REASON = {
    "ErrImagePull": Reason.IMAGE_UNAVAILABLE,
    "ImagePullBackOff": Reason.IMAGE_UNAVAILABLE,
    "ErrImageNeverPull": Reason.IMAGE_UNAVAILABLE,
    "InvalidImageName": Reason.IMAGE_UNAVAILABLE,
    "CreateContainerConfigError": Reason.BAD_CONFIGURATION,
    "CreateContainerError": Reason.BAD_CONFIGURATION,
}
_VOLUME_EVENT_REASONS = ("FailedMount", "FailedAttachVolume")
_MAX_VOLUME_MESSAGES = 3


def list_container_statuses(pod: Manifest) -> list[Manifest]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def find_pod_problem(pod: Manifest) -> Problem | None:
    """Return the first scheduling, image, configuration or crash problem in the pod's status."""
    for condition in pod.get("status", {}).get("conditions", []):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return Problem(Reason.UNSCHEDULABLE, condition.get("message", ""))
    for container in list_container_statuses(pod):
        waiting = container["state"].get("waiting", {})
        if reason := _REASON_BY_WAITING_REASON.get(waiting.get("reason")):
            return Problem(reason, waiting.get("message", container["image"]))
        termination = container["state"].get("terminated") or container.get("lastState", {}).get("terminated")
        if termination and not container["ready"]:
            return Problem(Reason.CRASHING, _describe_termination(container["name"], termination))
    return None


def _describe_termination(container_name: str, termination: Manifest) -> str:
    if termination.get("reason") == "OOMKilled":
        return f"container {container_name} ran out of memory; raise workers.resources.limits.memory"
    output = termination.get("message", "no output")
    return f"container {container_name} exited with code {termination['exitCode']}: {output}"


def find_volume_problem(api: KubernetesApi, pod: Manifest) -> Problem | None:
    """Return the pod's mount failures, which appear only in its events.

    Several messages are joined, because a busy kubelet can report a timeout before or after the actual cause.
    """
    metadata = pod["metadata"]
    field_selector = f"involvedObject.uid={metadata['uid']},type=Warning"
    events = api.list_objects(EVENT, metadata["namespace"], fieldSelector=field_selector)
    # Sort by first occurrence, so that a repeated event does not change the message.
    events.sort(key=lambda event: event["metadata"]["creationTimestamp"], reverse=True)
    messages = [event["message"] for event in events if event["reason"] in _VOLUME_EVENT_REASONS]
    if not messages:
        return None
    return Problem(Reason.VOLUME_UNAVAILABLE, "; ".join(messages[:_MAX_VOLUME_MESSAGES]))
