"""Plan the Kubernetes objects of each worker group. This is the operator's only dispatch on federation."""

from dataclasses import dataclass, field
from typing import NamedTuple, assert_never

from kubetune_core.kube import names
from kubetune_core.kube.file_locations import get_base_directory, get_shipped_files
from kubetune_core.kube.names import Manifest
from kubetune_core.spec import Spec
from kubetune_core.spec.worker_groups import GroupRole, WorkerGroup, list_worker_groups
from kubetune_core.spec.workers import PartyWorkers, Resources
from kubetune_operator.resources.merge import merge_manifests
from kubetune_operator.resources.pods import (
    build_container_patch,
    build_worker_template,
    require_persistent_output,
)

# The aggregator's value of the party label. Party names are lowercase, so it cannot collide with one.
_AGGREGATOR_LABELS = {names.PARTY_LABEL: "Aggregator"}


class ScaleTarget(NamedTuple):
    deployment_name: str
    party: str | None
    # The replica count while the experiment is active.
    replicas: int


@dataclass(frozen=True)
class GroupPlan:
    """The parts of a worker group's objects that depend on its role."""

    template: Manifest
    # Added to the pod labels and to the Deployment's selector.
    labels: dict[str, str] = field(default_factory=dict)
    services: list[Manifest] = field(default_factory=list)


@dataclass(frozen=True)
class ExperimentPlan:
    # By Deployment name.
    groups: dict[str, GroupPlan]
    # Whether the workers pause while the namespace exceeds its storage quota.
    pauses_over_quota: bool


def list_scale_targets(experiment: Manifest) -> list[ScaleTarget]:
    """Return the Deployment of each worker group, in the order of `list_worker_groups`.

    This reads the unvalidated spec, because an experiment with a rejected spec must still scale.
    """
    workers = experiment["spec"]["workers"]
    federation = experiment["spec"].get("federation")
    if not federation:
        return [ScaleTarget(names.get_deployment_name(experiment), None, workers["count"])]
    targets = [ScaleTarget(names.get_deployment_name(experiment), None, 1)]
    for party in federation["parties"]:
        name = party["name"]
        replicas = workers.get("parties", {}).get(name, {}).get("count", workers["count"])
        if "sendBest" in federation:
            # The party's search is stored in its pod, so a second pod could not share it.
            replicas = min(replicas, 1)
        targets.append(ScaleTarget(names.get_deployment_name(experiment, name), name, replicas))
    return targets


def plan_experiment(experiment: Manifest, spec: Spec, default_templates: list[Manifest]) -> ExperimentPlan:
    """Plan every worker group of `spec`.

    Raises:
        InputError: A group would write `spec.output` to a path that is deleted with its pod.
    """
    groups = {}
    for group in list_worker_groups(spec):
        plan = _plan_group(experiment, spec, group, default_templates)
        require_persistent_output(group.spec, plan.template)
        groups[names.get_deployment_name(experiment, group.party)] = plan
    # With `sendBest`, the searches use no Redis memory, and pausing would delete them with their pods.
    has_private_searches = spec.federation is not None and spec.federation.send_best is not None
    return ExperimentPlan(groups, pauses_over_quota=not has_private_searches)


def _plan_group(
    experiment: Manifest, spec: Spec, group: WorkerGroup, default_templates: list[Manifest]
) -> GroupPlan:
    match group.role:
        case GroupRole.SEARCH:
            return _plan_search(experiment, spec, default_templates)
        case GroupRole.AGGREGATOR:
            return _plan_aggregator(experiment, spec, default_templates)
        case GroupRole.PARTY:
            return _plan_party(experiment, spec, group, default_templates)
        case _:
            assert_never(group.role)


def _plan_search(experiment: Manifest, spec: Spec, default_templates: list[Manifest]) -> GroupPlan:
    template = build_worker_template(
        experiment,
        spec,
        default_templates,
        user_template=spec.workers.template or {},
        resources=spec.workers.resources,
    )
    return GroupPlan(template)


def _plan_aggregator(experiment: Manifest, spec: Spec, default_templates: list[Manifest]) -> GroupPlan:
    tracker_name = names.get_tracker_name(experiment)
    template = build_worker_template(
        experiment,
        spec,
        default_templates,
        user_template=spec.workers.template or {},
        # The aggregator trains no model, so the chart's default resources are sufficient.
        resources=Resources(),
        arguments=["--aggregate", f"--tracker-host={tracker_name}"],
    )
    # The Service is headless, so its name resolves to the aggregator's pod and the tracker can use any port.
    tracker_service = names.SERVICE.build_manifest(
        names.build_child_metadata(experiment, "tracker") | {"name": tracker_name},
        spec={
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": names.build_worker_selector(experiment) | _AGGREGATOR_LABELS,
        },
    )
    return GroupPlan(template, _AGGREGATOR_LABELS, [tracker_service])


def _plan_party(
    experiment: Manifest, spec: Spec, group: WorkerGroup, default_templates: list[Manifest]
) -> GroupPlan:
    assert spec.federation is not None and group.party is not None
    party_workers = spec.workers.parties.get(group.party, PartyWorkers())
    user_template = merge_manifests(spec.workers.template or {}, party_workers.template or {})
    if not spec.federation.share_errors:
        # The default policy would copy the end of a crashed party's log into the status.
        user_template = merge_manifests(user_template, build_container_patch(terminationMessagePolicy="File"))
    base_directory = get_base_directory(group.spec, get_shipped_files(experiment, group.spec))
    template = build_worker_template(
        experiment,
        group.spec,
        default_templates,
        user_template=user_template,
        resources=group.spec.workers.resources,
        arguments=[f"--party={group.party}", f"--base-dir={base_directory}", "--private-dir=/tmp"],
    )
    return GroupPlan(template, {names.PARTY_LABEL: group.party})
