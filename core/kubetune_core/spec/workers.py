"""The section `workers`: the number, resources and pod template of the workers."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema

from kubetune_core.spec.base import MAX_PARTIES, Duration, Location, Name, Section

_QUANTITY_PATTERN = r"^[0-9]*\.?[0-9]+(m|k|[MGTPE]|[KMGTPE]i)?$"

Quantity = Annotated[
    str,
    Field(pattern=_QUANTITY_PATTERN, max_length=32),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True}),
]


# The lists of a pod template that are merged entry by entry, with the key that identifies an entry.
MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
}
WORKER_CONTAINER = "worker"
MAX_WORKERS = 10_000


class Resources(Section):
    """Requests and limits of one worker, as for a container."""

    requests: dict[Name, Quantity] = Field(default={}, max_length=16)
    """The resource requests. `cpu` also sets the worker's thread count, in a cluster and locally."""
    limits: dict[Name, Quantity] = Field(default={}, max_length=16)
    """The resource limits."""

    @property
    def thread_count(self) -> int:
        """The number of whole cores requested. A thread with a fraction of a core would stall the others."""
        cpu = self.requests.get("cpu") or self.limits.get("cpu") or "1"
        cores = float(cpu.removesuffix("m")) / 1000 if cpu.endswith("m") else float(cpu)
        return max(1, int(cores))


def _validate_merged_lists(mapping: dict[str, Any]) -> None:
    for key in mapping.keys() & MERGE_KEYS:
        entries, merge_key = mapping[key], MERGE_KEYS[key]
        if not isinstance(entries, list) or not all(
            isinstance(entry, dict) and isinstance(entry.get(merge_key), str) for entry in entries
        ):
            raise ValueError(f"{key} must be a list of mappings, each with a {merge_key}")
        for entry in entries:
            _validate_merged_lists(entry)


def _validate_template(template: dict[str, Any]) -> dict[str, Any]:
    """Validate the structure that merging relies on. The API server validates the merged template."""
    if not all(key in ("metadata", "spec") and isinstance(part, dict) for key, part in template.items()):
        raise ValueError(f"a pod template has only the mappings metadata and spec, got {', '.join(template)}")
    pod = template.get("spec", {})
    _validate_merged_lists(pod)
    for container in pod.get("containers", []):
        if container["name"] != WORKER_CONTAINER:
            if "image" not in container:
                raise ValueError(f"container {container['name']!r} needs an image, or the name 'worker'")
        elif "image" in container:
            raise ValueError("set the worker's image in workers.image, not in the template")
        elif container.keys() & {"command", "args"}:
            raise ValueError("the worker's command is kubetune's; to tune a program, use learner.command")
        else:
            Resources.model_validate(container.get("resources", {}))
    return template


Count = Annotated[int, Field(ge=0, le=MAX_WORKERS)]
Template = Annotated[dict[str, Any], AfterValidator(_validate_template)]


class PartyWorkers(Section):
    """The workers of one party."""

    count: Count | None = None
    """The number of workers, or 0 if they are started elsewhere. Default: `workers.count`."""
    template: Template | None = None
    """A pod template that is merged into `workers.template`, for the party's nodes, secrets and service account."""


class Workers(Section):
    """The worker pods or processes."""

    count: Count | None = None
    """The number of workers; in a federation, per party.
    Default: 1 in a cluster, and locally as many as the cores and the memory allow."""
    resources: Resources = Resources()
    """Requests and limits of each worker."""
    image: Location | None = None
    """The container image. Default: the chart's."""
    template: Template | None = None
    """A pod template that is merged into the chart's defaults. The worker's container is named `worker`."""
    lease: Duration = 15.0
    """The heartbeat timeout. After it a worker is considered dead, and its trial is retried."""
    parties: dict[Name, PartyWorkers] = Field(default={}, max_length=MAX_PARTIES)
    """In a federation: overrides by party name."""
    tracker_host: Name | None = None
    """The aggregator's host name or address, for remote parties. Default: the loopback, or a Service in a cluster."""
