"""Reconcile one experiment: write its spec to the storage, apply its Deployments and update its status.

Reconciliation is idempotent. If nothing has changed, it writes neither to the API server nor to Redis.
"""

import logging
from datetime import UTC, datetime
from http import HTTPStatus

from kubetune_core.errors import InputError, StorageUnavailableError
from kubetune_core.experiment.lifecycle import apply_spec, mark_failed
from kubetune_core.experiment.summary import build_summary
from kubetune_core.kube import names
from kubetune_core.kube.api import ApiError, KubernetesApi
from kubetune_core.kube.file_locations import get_base_directory, get_shipped_files, require_reachable_files
from kubetune_core.kube.problems import Problem
from kubetune_core.kube.status import Reason, Status
from kubetune_core.spec import Spec, parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_operator.redis.credentials import CredentialManager, Credentials
from kubetune_operator.redis.quota import StorageQuota
from kubetune_operator.redis.registry import ExperimentRegistry
from kubetune_operator.resources.deployments import build_deployment
from kubetune_operator.resources.groups import GroupPlan, ScaleTarget, list_scale_targets, plan_experiment
from kubetune_operator.settings import Settings
from kubetune_operator.status.builder import build_status
from kubetune_operator.status.diagnosis import diagnose_deployment
from kubetune_operator.status.events import build_event_manifest, list_events
from kubetune_operator.status.observation import Observation
from kubetune_operator.work_queue import ValidatedSpec, WorkItem

logger = logging.getLogger(__name__)

_RESULTS_LOST = Problem(
    Reason.RESULTS_LOST,
    "Redis no longer contains this experiment, so its trials and its model are lost. "
    "Restore Redis from a backup, or delete the experiment and apply it again.",
)


class Reconciler:
    def __init__(
        self,
        api: KubernetesApi,
        settings: Settings,
        credential_manager: CredentialManager,
        registry: ExperimentRegistry,
        quota: StorageQuota,
    ) -> None:
        self._api = api
        self._settings = settings
        self._credential_manager = credential_manager
        self._registry = registry
        self._quota = quota

    def reconcile(self, item: WorkItem, redis_error: str | None = None) -> Status:
        """Reconcile the experiment, update the objects cached in `item`, and return the new status.

        Args:
            redis_error: Set if Redis is known to be unavailable. This avoids one timeout per experiment.
        """
        previous = Status.from_manifest(item.experiment)
        observation = Observation(is_suspended=item.experiment["spec"].get("suspend", False))
        validated = self._validate_spec(item, observation)
        credentials = self._ensure_credentials(item, observation)
        if redis_error:
            observation.storage_problem = Problem(Reason.STORE_UNAVAILABLE, redis_error)
        else:
            try:
                self._sync_storage(item, validated.spec if validated else None, previous, observation)
            except StorageUnavailableError as error:
                observation.storage_problem = Problem(Reason.STORE_UNAVAILABLE, str(error))

        is_active = not observation.is_suspended and observation.find_terminal_state(previous) is None
        if is_active and (quota_problem := self._find_quota_problem(item, validated, observation)):
            observation.storage_problem = quota_problem
            is_active = False

        for target in list_scale_targets(item.experiment):
            if not is_active:
                target = target._replace(replicas=0)
            observation.requested_replicas += target.replicas
            if validated and credentials and observation.summary:
                plan = validated.plan.groups[target.deployment_name]
                self._apply_group(item, target, plan, credentials, observation)
            if target.deployment_name in item.deployments:
                self._scale_deployment(item, target)
                self._observe_deployment(item, target, observation)
        return self._update_status(item, previous, observation)

    def _validate_spec(self, item: WorkItem, observation: Observation) -> ValidatedSpec | None:
        experiment = item.experiment
        generation = experiment["metadata"]["generation"]
        if item.validated_spec and item.validated_spec.generation == generation:
            return item.validated_spec
        try:
            spec = parse_spec(experiment["spec"])
            require_reachable_files(spec, get_shipped_files(experiment, spec))
            plan = plan_experiment(experiment, spec, self._settings.pod_templates)
        except InputError as error:
            observation.spec_error = str(error)
            return None
        item.validated_spec = ValidatedSpec(generation, spec, plan)
        return item.validated_spec

    def _ensure_credentials(self, item: WorkItem, observation: Observation) -> Credentials | None:
        try:
            credentials = self._credential_manager.ensure_credentials(item.namespace)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            # The cause, such as a quota on Secrets, is for the experiment's owner to fix.
            observation.worker_problem = Problem(Reason.SECRET_REFUSED, str(error))
            return None
        observation.password = credentials.password
        return credentials

    def _sync_storage(
        self, item: WorkItem, spec: Spec | None, previous: Status, observation: Observation
    ) -> None:
        """Write `spec` to the storage if it has changed, and read the summary."""
        self._credential_manager.write_pending_users()
        storage_key = names.get_storage_key(item.experiment)
        storage = self._registry.open_storage(storage_key)
        record = storage.find_experiment()
        if record is None and previous.trials:
            observation.storage_problem = _RESULTS_LOST
            return
        if spec and (record is None or record.spec != spec):
            self._registry.register_experiments([storage_key])
            desired = ExperimentRecord(
                name=item.experiment["metadata"]["name"],
                uid=item.experiment["metadata"]["uid"],
                spec=spec,
                base_dir=get_base_directory(spec, get_shipped_files(item.experiment, spec)),
            )
            try:
                # Any edit of a failed experiment retries it.
                record = apply_spec(storage, desired, retry=True)
            except InputError as error:
                observation.spec_error = str(error)
        if record:
            observation.summary = build_summary(record, storage.get_statistics(), [])

    def _find_quota_problem(
        self, item: WorkItem, validated: ValidatedSpec | None, observation: Observation
    ) -> Problem | None:
        # An experiment in state Finishing is allowed to save its model.
        if observation.summary is None or observation.summary.state == ExperimentState.FINISHING:
            return None
        if validated and not validated.plan.pauses_over_quota:
            return None
        return self._quota.find_problem(item.namespace)

    def _apply_group(
        self,
        item: WorkItem,
        target: ScaleTarget,
        plan: GroupPlan,
        credentials: Credentials,
        observation: Observation,
    ) -> None:
        """Apply the group's objects, unless neither the inputs nor the Deployment changed since the last apply."""
        name = target.deployment_name
        inputs = plan, target.replicas, credentials.revision
        cached = item.deployments.get(name)
        if cached and item.last_applied.get(name) == (inputs, cached["metadata"]["generation"]):
            return
        manifest = build_deployment(
            item.experiment,
            name,
            plan,
            self._settings.pod_templates,
            replicas=target.replicas,
            credentials_revision=credentials.revision,
        )
        try:
            for service in plan.services:
                self._api.apply_object(names.SERVICE, service)
            deployment = self._api.apply_object(names.DEPLOYMENT, manifest)
        except ApiError as error:
            if error.is_transient:
                raise
            observation.worker_problem = Problem(Reason.DEPLOYMENT_REFUSED, str(error))
            return
        item.deployments[name] = deployment
        item.last_applied[name] = inputs, deployment["metadata"]["generation"]

    def _scale_deployment(self, item: WorkItem, target: ScaleTarget) -> None:
        """Set the replica count. Unlike `_apply_group`, this works with a rejected spec and without Redis."""
        deployment = item.deployments[target.deployment_name]
        if deployment["spec"]["replicas"] != target.replicas:
            item.deployments[target.deployment_name] = self._api.set_field(
                names.DEPLOYMENT, deployment, "/spec/replicas", target.replicas
            )

    def _observe_deployment(self, item: WorkItem, target: ScaleTarget, observation: Observation) -> None:
        """Count the ready replicas, diagnose missing ones, and fail an experiment whose workers cannot start."""
        deployment = item.deployments[target.deployment_name]
        deployment_status = deployment.get("status", {})
        ready_replicas = deployment_status.get("readyReplicas", 0)
        observation.ready_replicas += ready_replicas
        is_current = deployment_status.get("observedGeneration") == deployment["metadata"]["generation"]
        if ready_replicas >= target.replicas or observation.worker_problem or not is_current:
            return
        diagnosis = diagnose_deployment(self._api, deployment)
        if diagnosis is None:
            return
        reason, message = diagnosis.problem
        if target.party is not None:
            # The aggregator decides whether the federation continues without this party.
            observation.worker_problem = Problem(reason, f"party {target.party}: {message}")
            return
        observation.worker_problem = diagnosis.problem
        # Workers report crashes during trials themselves. Before the search starts, none is alive to do so.
        is_pending = observation.summary is not None and observation.summary.state == ExperimentState.PENDING
        if diagnosis.is_crash_loop and is_pending:
            storage = self._registry.open_storage(names.get_storage_key(item.experiment))
            mark_failed(storage, StopReason.WORKERS_CRASHED, observation.sanitize_message(message))

    def _update_status(self, item: WorkItem, previous: Status, observation: Observation) -> Status:
        timestamp = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        status = build_status(item.experiment, observation, timestamp)
        fields = status.model_dump(mode="json", exclude_none=True)
        if fields == item.experiment.get("status"):
            return status
        item.experiment = self._api.set_field(names.EXPERIMENT, item.experiment, "/status", fields)
        name = item.experiment["metadata"]["name"]
        for event in list_events(previous, status):
            logger.info("%s/%s: %s: %r", item.namespace, name, event.reason, event.message)
            self._api.create_object(names.EVENT, build_event_manifest(item.experiment, event, timestamp))
        return status
