"""The reconciler, with a real Redis and a fake API server."""

import pytest

from kubetune_core.experiment.lifecycle import start_search
from kubetune_core.kube.names import DEPLOYMENT, EVENT, EXPERIMENT, POD, SERVICE, get_storage_key
from kubetune_core.storage.redis import connect_redis
from kubetune_operator.reconciler import Reconciler
from kubetune_operator.redis.credentials import CredentialManager
from kubetune_operator.redis.quota import StorageQuota
from kubetune_operator.redis.registry import ExperimentRegistry
from kubetune_operator.work_queue import WorkQueue

SEARCH = {"data": {"source": "sklearn://iris"}, "workers": {"count": 2}, "stop": {"time": "30m"}}
PARTIES = [{"name": name, "source": f"s3://bucket/{name}.csv"} for name in "ab"]
FEDERATION = SEARCH | {"data": {"target": "y"}, "federation": {"parties": PARTIES}}


class Operator:
    """A reconciler for one experiment, whose cache is refreshed from the fake API server before each pass."""

    def __init__(self, api, settings):
        self.api = api
        self.redis = connect_redis(settings.redis_url)
        self.quota = StorageQuota(self.redis, 1 << 20)
        self._registry = ExperimentRegistry(self.redis, settings, "installation")
        self._queue = WorkQueue()
        manager = CredentialManager(api, self.redis, settings, None)
        self._reconciler = Reconciler(api, settings, manager, self._registry, self.quota)

    def apply_spec(self, spec, redis_error=None):
        manifest = EXPERIMENT.build_manifest({"namespace": "team", "name": "bank"}, spec=spec)
        self.storage = self._registry.open_storage(
            get_storage_key(self.api.apply_object(EXPERIMENT, manifest))
        )
        return self.reconcile(redis_error)

    def reconcile(self, redis_error=None):
        self._queue.replace_objects(self.api.list_objects(EXPERIMENT, None), self.list_deployments())
        return self._reconciler.reconcile(self._queue.get_next_item(), redis_error)

    def list_deployments(self):
        return self.api.list_objects(DEPLOYMENT, None)

    def list_replica_counts(self):
        return [deployment["spec"]["replicas"] for deployment in self.list_deployments()]

    def set_ready_replicas(self, *counts):
        for deployment, count in zip(self.list_deployments(), counts, strict=True):
            status = {"readyReplicas": count, "observedGeneration": deployment["metadata"]["generation"]}
            self.api.set_field(DEPLOYMENT, deployment, "/status", status)

    def create_crashing_pod(self):
        state = {"terminated": {"exitCode": 1, "message": "ImportError"}}
        container = {"name": "worker", "ready": False, "restartCount": 2, "state": state}
        self.api.create_object(
            POD, {"metadata": {"namespace": "team"}, "status": {"containerStatuses": [container]}}
        )


@pytest.fixture
def operator(api, settings):
    return Operator(api, settings)


def test_new_experiment_is_stored_deployed_and_becomes_running(operator, api):
    assert operator.apply_spec(SEARCH).state == "Pending"
    assert operator.list_replica_counts() == [2]
    start_search(operator.storage)
    operator.set_ready_replicas(2)
    status = operator.reconcile()
    assert (status.state, status.workers.summary) == ("Running", "2/2")
    assert [event["reason"] for event in api.list_objects(EVENT, None)] == ["Scaled", "Running"]


@pytest.mark.parametrize(
    "spec",
    [SEARCH, FEDERATION, SEARCH | {"suspend": True}, SEARCH | {"output": "/tmp/results"}],
    ids=["search", "federation", "suspended", "rejected"],
)
def test_second_pass_writes_nothing(operator, api, spec):
    status = operator.apply_spec(spec)
    api.writes.clear()
    change_count = operator.redis.info("persistence")["rdb_changes_since_last_save"]
    operator.redis.config_resetstat()

    assert operator.reconcile() == status
    assert api.writes == []
    assert operator.redis.info("persistence")["rdb_changes_since_last_save"] == change_count
    # An idempotent write would not be counted as a change.
    assert not operator.redis.info("commandstats").keys() & {
        "cmdstat_sadd",
        "cmdstat_hset",
        "cmdstat_acl|setuser",
    }


def test_restarted_operator_changes_no_deployment_or_status(operator, api, settings):
    status = operator.apply_spec(FEDERATION)
    api.writes.clear()
    assert Operator(api, settings).reconcile() == status
    assert set(api.writes) <= {DEPLOYMENT, SERVICE}
    assert {deployment["metadata"]["generation"] for deployment in operator.list_deployments()} == {1}


def test_deleted_deployment_is_recreated(operator, api):
    operator.apply_spec(SEARCH)
    api.delete_object(DEPLOYMENT, operator.list_deployments()[0])
    operator.reconcile()
    assert operator.list_replica_counts() == [2]


def test_scaling_works_with_a_rejected_spec_and_without_redis(operator):
    operator.apply_spec(SEARCH)
    status = operator.apply_spec(SEARCH | {"output": "/tmp/results", "workers": {"count": 3}})
    assert (status.state, status.reason, operator.list_replica_counts()) == ("Pending", "BadInput", [3])
    assert operator.storage.get_experiment().spec.output is None

    status = operator.apply_spec(SEARCH | {"suspend": True}, redis_error="connection refused")
    assert (status.state, operator.list_replica_counts()) == ("Suspended", [0])
    assert status.find_condition("StoreReady").reason == "StoreUnavailable"


def test_crash_loop_fails_the_experiment_and_an_edit_retries_it(operator):
    operator.apply_spec(SEARCH)
    operator.set_ready_replicas(0)
    operator.create_crashing_pod()
    assert operator.reconcile().reason == "Crashing"
    status = operator.reconcile()
    assert (status.state, status.reason, operator.list_replica_counts()) == ("Failed", "WorkersCrashed", [0])
    status = operator.apply_spec(SEARCH | {"workers": {"count": 1}})
    assert (status.state, operator.list_replica_counts()) == ("Pending", [1])


def test_crash_loop_of_a_party_does_not_fail_the_federation(operator):
    operator.apply_spec(FEDERATION)
    assert operator.list_replica_counts() == [1, 2, 2]
    operator.set_ready_replicas(1, 2, 0)
    operator.create_crashing_pod()
    assert operator.reconcile().message.startswith("party b: container worker exited")
    assert operator.storage.get_experiment().state == "Pending"


def test_lost_results_are_not_silently_restarted(operator, api):
    operator.apply_spec(SEARCH)
    api.set_field(EXPERIMENT, api.get_object(EXPERIMENT, "team", "bank"), "/status/trials", 5)
    operator.storage.delete()
    status = operator.reconcile()
    assert (status.state, status.reason, operator.list_replica_counts()) == ("Failed", "ResultsLost", [0])
    assert operator.storage.find_experiment() is None


@pytest.mark.parametrize(
    ("spec", "expected_reason", "expected_counts"),
    [
        (SEARCH, "StorageCapReached", [0]),
        (FEDERATION | {"federation": {"parties": PARTIES, "sendBest": 5}}, None, [1, 1, 1]),
    ],
)
def test_quota_pauses_only_searches_stored_in_redis(operator, spec, expected_reason, expected_counts):
    operator.apply_spec(spec)
    operator.storage.write_blob("model", bytes(2 << 20))
    operator.quota.measure_usage()
    assert (operator.reconcile().reason, operator.list_replica_counts()) == (expected_reason, expected_counts)
