"""The cache of experiments and their Deployments, and the time at which each is next reconciled.

An experiment has one entry, so any number of events between two reconciliations causes one more. An event can
only move that reconciliation earlier, to no sooner than DEBOUNCE_SECONDS after the previous one. An object whose
resourceVersion is not newer than the cached one is ignored. Only the controller's thread modifies the queue.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kubetune_core.kube.names import UID_LABEL, Manifest
from kubetune_core.spec import Spec
from kubetune_operator.resources.groups import ExperimentPlan, list_scale_targets

DEBOUNCE_SECONDS = 0.1


class ValidatedSpec(NamedTuple):
    generation: int
    spec: Spec
    plan: ExperimentPlan


@dataclass
class WorkItem:
    """The cached state of one experiment. All of it can be rebuilt from the API server after a restart."""

    experiment: Manifest
    # By name.
    deployments: dict[str, Manifest] = field(default_factory=dict)
    # The latest spec that passed validation.
    validated_spec: ValidatedSpec | None = None
    # By Deployment name: the inputs of the last apply, and the Deployment generation that resulted from it.
    last_applied: dict[str, tuple[object, int]] = field(default_factory=dict)
    last_reconcile_time: float = 0.0
    due_time: float = 0.0

    @property
    def namespace(self) -> str:
        return str(self.experiment["metadata"]["namespace"])


class WorkQueue:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._items_by_uid: dict[str, WorkItem] = {}

    def __len__(self) -> int:
        return len(self._items_by_uid)

    def list_items(self) -> list[WorkItem]:
        """Return a snapshot of the items. Other threads may call this."""
        return list(self._items_by_uid.values())

    def get_next_item(self) -> WorkItem | None:
        """Return the item with the earliest due time, which can be in the future."""
        return min(self._items_by_uid.values(), key=lambda item: item.due_time, default=None)

    def expedite_item(self, item: WorkItem) -> None:
        """Make `item` due as soon as the debounce interval allows."""
        earliest_time = max(self._clock(), item.last_reconcile_time + DEBOUNCE_SECONDS)
        item.due_time = min(item.due_time, earliest_time)

    def update_experiment(self, experiment: Manifest) -> None:
        uid = experiment["metadata"]["uid"]
        item = self._items_by_uid.get(uid)
        if item is None:
            self._items_by_uid[uid] = WorkItem(experiment, due_time=self._clock())
        elif _is_newer(experiment, item.experiment):
            item.experiment = experiment
            self.expedite_item(item)

    def remove_experiment(self, experiment: Manifest) -> None:
        self._items_by_uid.pop(experiment["metadata"]["uid"], None)

    def update_deployment(self, deployment: Manifest) -> None:
        item = self._find_owner(deployment)
        if item is None:
            return
        name = deployment["metadata"]["name"]
        if name not in item.deployments or _is_newer(deployment, item.deployments[name]):
            item.deployments[name] = deployment
            self.expedite_item(item)

    def remove_deployment(self, deployment: Manifest) -> None:
        if item := self._find_owner(deployment):
            item.deployments.pop(deployment["metadata"]["name"], None)
            self.expedite_item(item)

    def replace_objects(self, experiments: list[Manifest], deployments: list[Manifest]) -> None:
        """Update the cache from a full listing, and remove the objects that are not in it."""
        listed_uids = {manifest["metadata"]["uid"] for manifest in experiments + deployments}
        for uid in self._items_by_uid.keys() - listed_uids:
            del self._items_by_uid[uid]
        for experiment in experiments:
            self.update_experiment(experiment)
        for item in self._items_by_uid.values():
            for deployment in list(item.deployments.values()):
                if deployment["metadata"]["uid"] not in listed_uids:
                    self.remove_deployment(deployment)
        for deployment in deployments:
            self.update_deployment(deployment)

    def _find_owner(self, deployment: Manifest) -> WorkItem | None:
        metadata = deployment["metadata"]
        item = self._items_by_uid.get(metadata.get("labels", {}).get(UID_LABEL))
        # Any user can set the label on an unrelated Deployment, so the namespace and the name must match too.
        if item is None or metadata["namespace"] != item.namespace:
            return None
        if metadata["name"] not in {target.deployment_name for target in list_scale_targets(item.experiment)}:
            return None
        return item


def _is_newer(manifest: Manifest, cached: Manifest) -> bool:
    """Compare resource versions. The watch also delivers our own writes, and events older than a listing."""
    return int(manifest["metadata"]["resourceVersion"]) > int(cached["metadata"]["resourceVersion"])
