"""The operator's control loop.

One thread reconciles the experiments one at a time, in the order of their due times. Watch events only reduce
latency: a periodic resync lists all objects, so a lost event delays a change but cannot lose it. An error in one
experiment's reconciliation is retried and does not affect the others. There are no finalizers; the resync deletes
the Redis keys of experiments that no longer exist.
"""

import logging
import threading
import time
from http import HTTPStatus
from queue import Empty, SimpleQueue
from typing import NamedTuple

from kubetune_core.errors import KubetuneError, StorageUnavailableError
from kubetune_core.kube import names
from kubetune_core.kube.api import ApiError, KubernetesApi
from kubetune_core.kube.names import Manifest, ResourceKind
from kubetune_core.kube.status import Status
from kubetune_operator.reconciler import Reconciler
from kubetune_operator.redis.credentials import CredentialManager
from kubetune_operator.redis.quota import StorageQuota
from kubetune_operator.redis.registry import ExperimentRegistry
from kubetune_operator.settings import Settings
from kubetune_operator.work_queue import WorkItem, WorkQueue

logger = logging.getLogger(__name__)

# The status refresh interval grows with the number of experiments. The maximum keeps a status under 5 s old.
MIN_REFRESH_SECONDS = 2.0
MAX_REFRESH_SECONDS = 4.0
REFRESHES_PER_SECOND = 20
# For an experiment whose workers are not ready. A Deployment event triggers an earlier reconciliation.
UNREADY_REFRESH_SECONDS = 8.0
REDIS_CHECK_SECONDS = 1.0
QUOTA_CHECK_SECONDS = 5.0
RETRY_SECONDS = 2.0
# Several times the duration of an iteration in which every request times out.
LIVENESS_TIMEOUT_SECONDS = 180.0


class WatchEvent(NamedTuple):
    kind: ResourceKind
    manifest: Manifest
    is_deletion: bool


class _Listing(NamedTuple):
    experiments: list[Manifest]
    deployments: list[Manifest]
    # Configured namespaces for which the API server returned 403, as it does for a deleted one.
    forbidden_namespaces: set[str]


class Controller:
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
        self._reconciler = Reconciler(api, settings, credential_manager, registry, quota)
        self._events: SimpleQueue[WatchEvent] = SimpleQueue()
        self._next_resync_time = 0.0
        self._next_redis_check_time = 0.0
        self._next_quota_check_time = 0.0
        self.queue = WorkQueue()
        # Set after the first successful listing.
        self.cache_synced = threading.Event()
        self.redis_error: str | None = "Redis has not been contacted yet"
        self.is_api_available = False
        self.last_iteration_time = time.monotonic()
        self.reconcile_count = 0
        self.error_count = 0

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self.last_iteration_time < LIVENESS_TIMEOUT_SECONDS

    @property
    def is_ready(self) -> bool:
        return self.is_api_available and self.redis_error is None

    def enqueue_event(self, event: WatchEvent) -> None:
        """Pass a watch event to the loop. This is thread-safe and never blocks, so a coroutine can call it."""
        self._events.put(event)

    def run_forever(self) -> None:
        while True:
            try:
                timeout = self.run_iteration()
                self._process_events(timeout)
            except Exception as error:
                self._log_error("control loop", error)
                time.sleep(RETRY_SECONDS)
            self.last_iteration_time = time.monotonic()

    def run_iteration(self) -> float:
        """Run the periodic tasks that are due and at most one reconciliation.

        Returns:
            The seconds until more work is due, unless an event arrives first.
        """
        if time.monotonic() >= self._next_redis_check_time:
            self._check_redis()
        if time.monotonic() >= self._next_resync_time:
            self._resync()
        self._process_events(timeout=0)
        item = self.queue.get_next_item()
        wake_time = self._next_redis_check_time
        if item is not None:
            if item.due_time <= time.monotonic():
                self._reconcile_item(item)
                return 0
            wake_time = min(wake_time, item.due_time)
        return max(0, wake_time - time.monotonic())

    def _reconcile_item(self, item: WorkItem) -> None:
        item.last_reconcile_time = time.monotonic()
        self.reconcile_count += 1
        metadata = item.experiment["metadata"]
        # During a foreground deletion, the children that the garbage collector deletes must not be recreated.
        if "deletionTimestamp" in metadata:
            item.due_time = item.last_reconcile_time + self._settings.resync_seconds
            return
        try:
            status = self._reconciler.reconcile(item, self.redis_error)
        except Exception as error:
            self._log_error(f"{metadata['namespace']}/{metadata['name']}", error)
            item.due_time = time.monotonic() + RETRY_SECONDS
        else:
            item.due_time = item.last_reconcile_time + self._get_refresh_interval(status)

    def _get_refresh_interval(self, status: Status) -> float:
        if status.workers.ready:
            interval = len(self.queue) / REFRESHES_PER_SECOND
            return min(max(interval, MIN_REFRESH_SECONDS), MAX_REFRESH_SECONDS)
        if status.workers.requested:
            return UNREADY_REFRESH_SECONDS
        return self._settings.resync_seconds

    def _log_error(self, subject: str, error: Exception) -> None:
        self.error_count += 1
        logger.warning("%s: %r", subject, str(error), exc_info=not isinstance(error, KubetuneError))

    def _check_redis(self) -> None:
        """Restore the Redis users and check the quota. If availability has changed, make all work due."""
        try:
            self._credential_manager.restore_users()
            if time.monotonic() >= self._next_quota_check_time:
                self._check_quota()
            redis_error = None
        except StorageUnavailableError as error:
            redis_error = str(error)
        if (redis_error is None) != (self.redis_error is None):
            logger.info("%s", redis_error or "Redis is available")
            self._next_resync_time = 0
            for item in self.queue.list_items():
                item.due_time = 0
        self.redis_error = redis_error
        self._next_redis_check_time = time.monotonic() + REDIS_CHECK_SECONDS

    def _check_quota(self) -> None:
        self._next_quota_check_time = time.monotonic() + QUOTA_CHECK_SECONDS
        changed_namespaces = self._quota.measure_usage()
        for item in self.queue.list_items():
            if item.namespace in changed_namespaces:
                self.queue.expedite_item(item)

    def _resync(self) -> None:
        """Refresh the cache from a full listing, and delete orphaned Redis keys and users."""
        self.is_api_available = False
        experiments, deployments, forbidden_namespaces = self._list_objects()
        self.is_api_available = True
        self._next_resync_time = time.monotonic() + self._settings.resync_seconds
        self.queue.replace_objects(experiments, deployments)
        self.cache_synced.set()

        if self.redis_error is None:
            storage_keys = {names.get_storage_key(experiment) for experiment in experiments}
            namespaces = {experiment["metadata"]["namespace"] for experiment in experiments}
            self._registry.delete_orphaned_keys(storage_keys, forbidden_namespaces)
            self._credential_manager.resync(namespaces | forbidden_namespaces)

    def _list_objects(self) -> _Listing:
        listing = _Listing([], [], set())
        if not self._settings.namespaces:
            self._extend_listing(listing, namespace=None)
        for namespace in self._settings.namespaces:
            try:
                self._extend_listing(listing, namespace)
            except ApiError as error:
                if error.status != HTTPStatus.FORBIDDEN:
                    raise
                self._log_error(namespace, error)
                listing.forbidden_namespaces.add(namespace)
        return listing

    def _extend_listing(self, listing: _Listing, namespace: str | None) -> None:
        listing.deployments.extend(
            self._api.list_objects(names.DEPLOYMENT, namespace, labelSelector=names.UID_LABEL)
        )
        listing.experiments.extend(self._api.list_objects(names.EXPERIMENT, namespace))

    def _process_events(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for an event, then apply all queued events to the cache."""
        while True:
            try:
                event = self._events.get(timeout=timeout)
            except Empty:
                return
            self._handle_event(event)
            timeout = 0

    def _handle_event(self, event: WatchEvent) -> None:
        if event.kind == names.DEPLOYMENT:
            if event.is_deletion:
                self.queue.remove_deployment(event.manifest)
            else:
                self.queue.update_deployment(event.manifest)
        elif event.is_deletion:
            self.queue.remove_experiment(event.manifest)
            # If Redis is unavailable, a later resync deletes the keys.
            if self.redis_error is None:
                self._registry.delete_experiment(names.get_storage_key(event.manifest))
        else:
            self.queue.update_experiment(event.manifest)
