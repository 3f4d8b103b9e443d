"""The names, labels and paths of an experiment's objects."""

from typing import Any, NamedTuple

Manifest = dict[str, Any]

GROUP = "kubetune.dev"
VERSION = "v1alpha1"

NAME_LABEL = f"{GROUP}/experiment"
UID_LABEL = f"{GROUP}/uid"
PARTY_LABEL = f"{GROUP}/party"
COMPONENT_LABEL = "app.kubernetes.io/component"
# On an experiment: the digest of the source files that `kubetune submit` uploaded.
CODE_ANNOTATION = f"{GROUP}/code"
# On a worker Deployment: the manifest of the pod that `kubetune export` creates.
EXPORT_ANNOTATION = f"{GROUP}/export-pod"

DATA_DIRECTORY = "/data"
CODE_DIRECTORY = "/code"


class ResourceKind(NamedTuple):
    api_version: str
    name: str
    plural: str

    def build_manifest(self, metadata: Manifest, **fields: Any) -> Manifest:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **fields}


EXPERIMENT = ResourceKind(f"{GROUP}/{VERSION}", "TuningExperiment", "tuningexperiments")
DEPLOYMENT = ResourceKind("apps/v1", "Deployment", "deployments")
CONFIG_MAP = ResourceKind("v1", "ConfigMap", "configmaps")
EVENT = ResourceKind("v1", "Event", "events")
POD = ResourceKind("v1", "Pod", "pods")
SECRET = ResourceKind("v1", "Secret", "secrets")
SERVICE = ResourceKind("v1", "Service", "services")


def get_storage_key(experiment: Manifest) -> str:
    """Return NAMESPACE/UID. The UID keeps a recreated experiment apart from its predecessor of the same name."""
    return "{namespace}/{uid}".format(**experiment["metadata"])


def get_child_name(experiment: Manifest) -> str:
    """Return the base name of child objects. With a pod's two generated suffixes, it is still a DNS label."""
    metadata = experiment["metadata"]
    return f"{metadata['name'][:36].replace('.', '-').rstrip('-')}-{metadata['uid'][:8]}"


def get_deployment_name(experiment: Manifest, party: str | None = None) -> str:
    """Return the name of a party's Deployment or, without `party`, that of the workers or the aggregator."""
    if party is None:
        return get_child_name(experiment)
    return f"{get_child_name(experiment)}-{party}"


def get_tracker_name(experiment: Manifest) -> str:
    """Return the name of a federation's Service. The prefix is there because it must begin with a letter."""
    return f"tracker-{get_child_name(experiment)}"


def build_child_labels(experiment: Manifest, component: str) -> dict[str, str]:
    metadata = experiment["metadata"]
    return {
        "app.kubernetes.io/name": "kubetune",
        COMPONENT_LABEL: component,
        NAME_LABEL: metadata["name"][:63].rstrip(".-"),
        UID_LABEL: metadata["uid"],
    }


def build_worker_selector(experiment: Manifest) -> dict[str, str]:
    return {UID_LABEL: experiment["metadata"]["uid"], COMPONENT_LABEL: "worker"}


def format_selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def build_object_reference(experiment: Manifest) -> Manifest:
    metadata = experiment["metadata"]
    return {
        "apiVersion": EXPERIMENT.api_version,
        "kind": EXPERIMENT.name,
        "name": metadata["name"],
        "uid": metadata["uid"],
    }


def build_child_metadata(experiment: Manifest, component: str) -> Manifest:
    """Return the metadata, without a name, of an object that is garbage-collected with the experiment."""
    return {
        "namespace": experiment["metadata"]["namespace"],
        "labels": build_child_labels(experiment, component),
        "ownerReferences": [build_object_reference(experiment) | {"controller": True}],
    }


def get_code_key(index: int) -> str:
    """Return the ConfigMap key of a shipped file. A key cannot contain the slashes of a path."""
    return f"file-{index}"
