"""Recovery from outages of the operator and of the API server."""

import base64
import json
import subprocess
import sys
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
import urllib3

from kubetune_core.experiment.lifecycle import start_search
from kubetune_core.records import WorkerReport
from kubetune_core.storage import open_storage
from kubetune_core.storage.base import Lease
from kubetune_core.storage.redis import RedisStorage
from tests.cluster import operator_process
from tests.cluster.harness import (
    IMAGE,
    build_environment,
    make_experiment,
    make_idle_spec,
    run_command,
    wait_until,
)
from tests.support.redis_server import RedisServer
from tests.support.tcp_proxy import TcpProxy
from tests.support.waiting import find_free_port, is_listening


def test_what_happens_while_the_operator_is_down_converges(release, team):
    team.apply(
        *(make_experiment(name, make_idle_spec()) for name in ("edited", "deleted", "replaced", "untouched"))
    )
    keys = {
        name: team.wait_for_status(name) and team.get_storage_key(name)
        for name in ("edited", "deleted", "replaced")
    }
    team.wait_for_status("untouched")
    untouched = team.get("tune", "untouched")

    with release.stop_component("operator"):
        team.edit("edited", {"stop": {"trials": 77}})
        team.kubectl("delete", "tune", "deleted", "replaced")
        team.apply(
            make_experiment("created", make_idle_spec()), make_experiment("replaced", make_idle_spec(seed=5))
        )
    with release.connect_redis() as client:
        for name in ("created", "edited", "replaced"):
            team.wait_for_status(name, state="Pending")
        assert RedisStorage(client, keys["edited"]).get_experiment().spec.stop.trials == 77
        assert RedisStorage(client, team.get_storage_key("replaced")).get_experiment().spec.seed == 5
        wait_until(
            lambda: (
                not any(
                    RedisStorage(client, keys[name]).find_experiment() for name in ("deleted", "replaced")
                )
            )
        )
    wait_until(lambda: len(team.list_objects("deployments")) == 4)
    # Reconciling it again wrote nothing.
    assert team.get("tune", "untouched") == untouched
    assert {deployment["metadata"]["generation"] for deployment in team.list_objects("deployments")} == {1}

    team.kubectl("delete", "deployments", "-l", "kubetune.dev/experiment=edited")
    wait_until(lambda: len(team.list_objects("deployments")) == 4)


class LocalOperator:
    def __init__(self, stack, release, team, directory):
        self._stack, self._release, self._team, self._directory = stack, release, team, directory
        [cluster] = json.loads(
            run_command("kubectl", "config", "view", "--minify", "--flatten", "-o", "json")
        )["clusters"]
        (directory / "ca.crt").write_bytes(base64.b64decode(cluster["cluster"]["certificate-authority-data"]))
        server = urlsplit(cluster["cluster"]["server"])
        self.proxy = stack.enter_context(closing(TcpProxy((server.hostname, server.port))))
        password = release.read_secret("kubetune-passwords", "redis-password")
        self._redis = stack.enter_context(RedisServer(directory, "--requirepass", password))
        self.storage_url = self._redis.url.replace("//", f"//:{password}@")
        self._port = find_free_port()

    def issue_token(self, name):
        """It is valid for as long as the Secret of this name exists."""
        self._release.kubectl("delete", "secret", name, "--ignore-not-found")
        self._release.kubectl("create", "secret", "generic", name)
        bound = ["--bound-object-kind=Secret", f"--bound-object-name={name}"]
        token = self._release.kubectl("create", "token", "kubetune-operator", *bound).strip()
        (self._directory / "next").write_text(token)
        (self._directory / "next").replace(self._directory / "token")
        return token

    def start(self, resync_seconds):
        settings = {
            "namespace": self._release.name,
            "passwordsSecret": "kubetune-passwords",
            "createPasswords": False,
            "namespaces": [self._team.name],
            "redisUrl": self._redis.url,
            "manageUsers": True,
            "dashboard": False,
            "podTemplates": [{"spec": {"containers": [{"name": "worker", "image": IMAGE}]}}],
            "resyncSeconds": resync_seconds,
            "host": "127.0.0.1",
            "port": self._port,
        }
        variables = {
            "KUBETUNE_OPERATOR_SETTINGS": json.dumps(settings),
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self.proxy.port),
        }
        command = [sys.executable, "-P", operator_process.__file__, self._directory]
        self.process = self._stack.enter_context(
            subprocess.Popen(command, env=build_environment() | variables)
        )
        self._stack.callback(self.process.kill)
        wait_until(lambda: is_listening(self._port) and self.probe("readyz") == 200)

    def probe(self, path):
        return urllib3.request("GET", f"http://127.0.0.1:{self._port}/{path}", retries=False).status


@pytest.fixture
def local(release, team, tmp_path):
    with release.stop_component("operator"), ExitStack() as stack:
        yield LocalOperator(stack, release, team, tmp_path)


def test_the_status_resumes_after_an_outage_and_a_silent_watch(local, team):
    local.issue_token("token")
    local.start(resync_seconds=2)
    team.apply(make_experiment("early", make_idle_spec()))
    team.wait_for_status("early")

    local.proxy.is_refusing = True
    local.proxy.close_connections()
    wait_until(lambda: local.probe("readyz") == 503)
    with open_storage(local.storage_url, team.get_storage_key("early")) as storage:
        version = start_search(storage).version
        storage.record_heartbeat("worker", WorkerReport(), 60)
        storage.claim_trial(Lease("worker", "token"), version, 10)
    assert team.get_status("early")["trials"] == 0
    # Restarting it would not bring the API server back.
    assert local.probe("healthz") == 200
    local.proxy.is_refusing = False
    team.wait_for_status("early", trials=1)

    team.apply(make_experiment("watched", make_idle_spec()))
    team.wait_for_status("watched")
    local.proxy.stall_connections()
    team.apply(make_experiment("unwatched", make_idle_spec()))
    team.wait_for_status("unwatched")
    assert local.process.poll() is None


def test_the_login_survives_token_rotation(local, release, team):
    old = local.issue_token("old-token")
    # With this resync interval, only the watch can deliver changes.
    local.start(resync_seconds=3600)
    team.apply(make_experiment("early", make_idle_spec()))
    team.wait_for_status("early")

    local.issue_token("new-token")
    release.kubectl("delete", "secret", "old-token")
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": old}}
    output_format = "jsonpath={.status.authenticated}"
    wait_until(lambda: release.kubectl("create", "-f", "-", "-o", output_format, stdin=review) != "true")
    local.proxy.close_connections()

    team.apply(make_experiment("late", make_idle_spec()))
    team.wait_for_status("late")
    local.process.terminate()
    assert local.process.wait(60) == 0
