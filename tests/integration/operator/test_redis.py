"""Redis users, garbage collection, the quota and the probes, with a real Redis and a fake API server."""

import time

import pytest
import urllib3

from kubetune_core.errors import StorageUnavailableError
from kubetune_core.kube.names import SECRET
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage.redis import RedisStorage, connect_redis
from kubetune_operator.controller import LIVENESS_TIMEOUT_SECONDS, Controller
from kubetune_operator.monitoring import start_monitoring_server
from kubetune_operator.redis.credentials import CredentialManager
from kubetune_operator.redis.quota import StorageQuota
from kubetune_operator.redis.registry import ExperimentRegistry
from kubetune_operator.redis.secrets import add_url_credentials, decode_secret, write_secret
from tests.support.redis_server import RedisServer

RECORD = ExperimentRecord(
    name="bank", uid="1", spec=parse_spec({"data": {"source": "sklearn://iris"}}), base_dir="."
)


def test_users_have_only_their_permissions_after_a_restart(server, api, settings):
    manager = CredentialManager(api, connect_redis(server.url), settings, "top secret")
    manager.ensure_credentials("a")
    manager.ensure_credentials("a-b")
    manager.write_pending_users()
    server.kill()
    server.start()
    manager.restore_users()

    worker = connect_redis(decode_secret(api.get_object(SECRET, "a", "kubetune-store"))["url"])
    password = decode_secret(api.get_object(SECRET, "a", "kubetune-dashboard"))["password"]
    viewer = connect_redis(add_url_credentials(server.url, "dashboard-a", password))
    administrator = connect_redis(add_url_credentials(server.url, "dashboard", "top secret"))
    assert RedisStorage(worker, "a/1").compare_and_swap_experiment(RECORD)
    for reader in (viewer, administrator):
        assert RedisStorage(reader, "a/1").get_experiment().name == "bank"
        with pytest.raises(StorageUnavailableError):
            RedisStorage(reader, "a/1").delete()
    for client in (worker, viewer):
        with pytest.raises(StorageUnavailableError):
            RedisStorage(client, "a-b/1").find_experiment()


def test_deleting_the_secret_rotates_the_password(server, api, settings):
    manager = CredentialManager(api, connect_redis(server.url), settings, None)
    old_credentials = manager.ensure_credentials("a")
    manager.write_pending_users()
    manager.resync({"a"})
    assert manager.ensure_credentials("a") == old_credentials

    old_secret = api.get_object(SECRET, "a", "kubetune-store")
    api.delete_object(SECRET, old_secret)
    manager.resync({"a"})
    assert manager.ensure_credentials("a").revision != old_credentials.revision
    manager.write_pending_users()
    with pytest.raises(StorageUnavailableError):
        RedisStorage(connect_redis(decode_secret(old_secret)["url"]), "a/1").find_experiment()


def test_server_without_acl_commands_uses_supplied_secrets(tmp_path, api, settings):
    with RedisServer(tmp_path, "--rename-command", "ACL", "") as server:
        client, settings = connect_redis(server.url), settings.replace(redis_url=server.url)
        with pytest.raises(StorageUnavailableError, match="manageUsers"):
            CredentialManager(api, client, settings, None).restore_users()

        secret = write_secret(api, "a", "kubetune-store", {"url": "redis://user:p%40ss@db"})
        manager = CredentialManager(api, client, settings.replace(manage_users=False), "top secret")
        assert manager.ensure_credentials("a").password == "p@ss"
        manager.restore_users()
        manager.write_pending_users()
        assert list(api.objects.values()) == [secret]


def test_garbage_collection_deletes_only_registered_keys_of_watched_namespaces(server, settings):
    client = connect_redis(server.url)
    keys = ["a/kept", "a/deleted", "b/unwatched", "a/foreign"]
    for key in keys:
        RedisStorage(client, key).compare_and_swap_experiment(RECORD)
    ExperimentRegistry(client, settings, "first").register_experiments(keys[:3])
    ExperimentRegistry(client, settings, "second").register_experiments(["a/foreign"])
    # A worker can add another namespace's key to its own set of keys.
    client.sadd("kubetune:a:{deleted}:keys", "kubetune:b:{unwatched}:state")

    ExperimentRegistry(client, settings.replace(namespaces=["a"]), "first").delete_orphaned_keys({"a/kept"})
    assert [key for key in keys if not RedisStorage(client, key).find_experiment()] == ["a/deleted"]


def test_quota_affects_only_the_namespace_that_exceeds_it(server):
    client = connect_redis(server.url)
    quota = StorageQuota(client, 1 << 20)
    storages = [RedisStorage(client, key) for key in ("a/1", "a/2", "a-b/1")]
    for storage in storages:
        storage.compare_and_swap_experiment(RECORD)
        storage.write_blob("model", bytes(600_000))
    assert quota.measure_usage() == {"a"}
    assert quota.measure_usage() == set()
    assert quota.find_problem("a").reason == "StorageCapReached"
    assert quota.find_problem("a-b") is None
    storages[0].delete()
    assert quota.measure_usage() == {"a"}
    assert quota.find_problem("a") is None


def test_forbidden_namespace_blocks_no_other_and_keeps_its_results(server, api, settings):
    api.forbidden_namespaces.add("b")
    client, settings = connect_redis(server.url), settings.replace(namespaces=["b", "a"])
    registry = ExperimentRegistry(client, settings, "installation")
    for key in ("a/deleted", "b/unlisted"):
        registry.open_storage(key).compare_and_swap_experiment(RECORD)
        registry.register_experiments([key])
    manager = CredentialManager(api, client, settings, None)
    controller = Controller(api, settings, manager, registry, StorageQuota(client, 0))
    controller.run_iteration()
    assert controller.is_ready
    assert registry.open_storage("a/deleted").find_experiment() is None
    assert registry.open_storage("b/unlisted").find_experiment()


def test_probes_and_metrics_reflect_the_controller(settings):
    controller = Controller(None, settings, None, None, None)
    controller.queue.update_experiment({"metadata": {"uid": "1", "namespace": "team", "name": "bank"}})
    with start_monitoring_server(controller, "127.0.0.1", 0) as http_server:

        def request_path(path):
            return urllib3.request("GET", f"http://127.0.0.1:{http_server.server_port}/{path}", retries=False)

        assert (request_path("healthz").status, request_path("readyz").status) == (200, 503)
        assert b'experiment_namespace="team",state="Pending"} 1' in request_path("metrics").data
        controller.last_iteration_time = time.monotonic() - LIVENESS_TIMEOUT_SECONDS
        assert request_path("healthz").status == 503
        http_server.shutdown()
