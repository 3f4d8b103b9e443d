"""Build the Deployment of a worker group."""

import json

from kubetune_core.kube import names
from kubetune_core.kube.names import Manifest
from kubetune_operator.resources.groups import GroupPlan
from kubetune_operator.resources.merge import merge_manifests
from kubetune_operator.resources.pods import build_export_pod

_CREDENTIALS_ANNOTATION = f"{names.GROUP}/credentials"


def build_deployment(
    experiment: Manifest,
    name: str,
    plan: GroupPlan,
    default_templates: list[Manifest],
    *,
    replicas: int,
    credentials_revision: str,
) -> Manifest:
    """Build the Deployment. `credentials_revision` is a pod annotation, so a new password restarts the pods."""
    pod_metadata = {"labels": plan.labels, "annotations": {_CREDENTIALS_ANNOTATION: credentials_revision}}
    annotations = {names.EXPORT_ANNOTATION: json.dumps(build_export_pod(experiment, default_templates))}
    return names.DEPLOYMENT.build_manifest(
        names.build_child_metadata(experiment, "worker") | {"name": name, "annotations": annotations},
        spec={
            "replicas": replicas,
            "selector": {"matchLabels": names.build_worker_selector(experiment) | plan.labels},
            # Without a surge, a rollout needs no spare quota or GPU.
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}},
            "revisionHistoryLimit": 0,
            "template": merge_manifests(plan.template, {"metadata": pod_metadata}),
        },
    )
