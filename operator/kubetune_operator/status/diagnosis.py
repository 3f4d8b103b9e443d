"""Determine why a Deployment has fewer ready replicas than desired."""

from typing import NamedTuple

from kubetune_core.kube.api import KubernetesApi
from kubetune_core.kube.names import POD, Manifest, format_selector
from kubetune_core.kube.problems import (
    Problem,
    find_pod_problem,
    find_volume_problem,
    list_container_statuses,
)
from kubetune_core.kube.status import Reason

# Bounds the cost of a reconciliation for a Deployment with thousands of pods.
MAX_LISTED_PODS = 50
CRASH_LOOP_RESTART_COUNT = 2


class Diagnosis(NamedTuple):
    problem: Problem
    # Whether every listed pod is crashing and has restarted at least CRASH_LOOP_RESTART_COUNT times.
    is_crash_loop: bool = False


def diagnose_deployment(api: KubernetesApi, deployment: Manifest) -> Diagnosis | None:
    """Return why pods are not ready, or None if they are only starting."""
    for condition in deployment.get("status", {}).get("conditions", []):
        if condition["type"] == "ReplicaFailure" and condition["status"] == "True":
            reason = Reason.QUOTA_EXCEEDED if "quota" in condition["message"] else Reason.PODS_REFUSED
            return Diagnosis(Problem(reason, condition["message"]))

    pending_pods = _list_pods(api, deployment, "Pending")
    pods = pending_pods or _list_pods(api, deployment, "Running")
    for pod in pods:
        if problem := find_pod_problem(pod):
            return Diagnosis(problem, is_crash_loop=all(map(_is_in_crash_loop, pods)))
    if pending_pods and (problem := find_volume_problem(api, pending_pods[0])):
        return Diagnosis(problem)
    return None


def _is_in_crash_loop(pod: Manifest) -> bool:
    problem = find_pod_problem(pod)
    if problem is None or problem.reason != Reason.CRASHING:
        return False
    return any(status["restartCount"] >= CRASH_LOOP_RESTART_COUNT for status in list_container_statuses(pod))


def _list_pods(api: KubernetesApi, deployment: Manifest, phase: str) -> list[Manifest]:
    pods = api.list_objects(
        POD,
        deployment["metadata"]["namespace"],
        labelSelector=format_selector(deployment["spec"]["selector"]["matchLabels"]),
        fieldSelector=f"status.phase={phase}",
        limit=MAX_LISTED_PODS,
    )
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
