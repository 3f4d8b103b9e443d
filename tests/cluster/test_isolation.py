"""Redis between namespaces, and when it is unavailable or has lost its data."""

import pytest
import redis

from kubetune_core.storage.redis import RedisStorage
from tests.cluster.harness import (
    TIMEOUT_SECONDS,
    find_condition,
    make_experiment,
    make_idle_spec,
    make_quick_spec,
    wait_until,
)


def read_worker_login(team):
    return team.read_secret("kubetune-store", "url").partition("://")[2].partition("@")[0]


def can_log_in(client):
    try:
        return client.ping()
    except redis.AuthenticationError:
        return False


def assert_isolated(release, first_team, second_team, second_key):
    state = f"kubetune:{second_team.name}:{{{second_key.partition('/')[2]}}}:state"
    with (
        release.connect_redis() as administrator,
        release.connect_redis(read_worker_login(first_team)) as worker,
    ):
        wait_until(lambda: can_log_in(worker))
        assert administrator.exists(state)
        assert RedisStorage(worker, first_team.get_storage_key("search")).get_experiment().name == "search"
        for command in [
            ("KEYS", "*"), ("SCAN", 0), ("RANDOMKEY",), ("DBSIZE",), ("FLUSHALL",), ("INFO",), ("ACL", "LIST"),
            ("HGETALL", state), ("HSET", state, "a", "b"), ("UNLINK", state), ("SMEMBERS", "kubetune:namespaces"),
        ]:  # fmt: skip
            with pytest.raises(redis.exceptions.NoPermissionError):
                worker.execute_command(*command)
        with pytest.raises(redis.ResponseError, match=r"can't access|permission"):
            worker.evalsha(worker.script_load(f"return redis.call('HGETALL', '{state}')"), 0)
    with release.connect_redis(":") as stranger:
        assert not can_log_in(stranger)


def test_namespaces_stay_apart_and_a_search_goes_on_when_redis_restarts(release, create_team):
    first_team, second_team, leaving = create_team(), create_team(), create_team()
    first_team.apply(make_experiment("search", make_quick_spec(stop={"trials": 10**9})))
    second_team.apply(make_experiment("kept", make_idle_spec()), make_experiment("deleted", make_idle_spec()))
    leaving.apply(make_experiment("deleted", make_idle_spec()))
    before = first_team.wait_for_status("search", lambda status: status["evaluations"], state="Running")
    keys = {"kept": second_team.get_storage_key("kept"), "deleted": second_team.get_storage_key("deleted")}
    assert_isolated(release, first_team, second_team, keys["kept"])

    [pod] = first_team.list_workers("search")
    assert pod["spec"]["automountServiceAccountToken"] is False
    passwords = [
        read_worker_login(first_team).partition(":")[2],
        first_team.read_secret("kubetune-dashboard", "password"),
    ]
    passwords += [
        release.read_secret("kubetune-passwords", f"{whose}-password") for whose in ("redis", "dashboard")
    ]
    leaver = read_worker_login(leaving)

    with release.stop_component("redis"):
        first_team.wait_for_status(
            "search", lambda status: find_condition(status, "StoreReady")["status"] == "False"
        )
        second_team.kubectl("delete", "tune", "deleted", f"--timeout={TIMEOUT_SECONDS}s")
        leaving.kubectl("delete", "namespace", leaving.name, f"--timeout={TIMEOUT_SECONDS}s")
        outage_status = first_team.get_status("search")
        assert outage_status["evaluations"] >= before["evaluations"]
    first_team.wait_for_status(
        "search", lambda status: status["trials"] > outage_status["trials"] + 200, state="Running"
    )
    assert_isolated(release, first_team, second_team, keys["kept"])
    with release.connect_redis() as client, release.connect_redis(leaver) as departed:
        wait_until(lambda: RedisStorage(client, keys["deleted"]).find_experiment() is None)
        wait_until(lambda: not client.keys(f"kubetune:{leaving.name}:*") and not can_log_in(departed))
        wait_until(lambda: not client.sismember("kubetune:namespaces", leaving.name))

    [same] = first_team.list_workers("search")
    assert same["metadata"]["uid"] == pod["metadata"]["uid"] and "finalizers" not in same["metadata"]
    assert same["status"]["containerStatuses"][0]["restartCount"] == 0
    output = "".join(
        [
            first_team.kubectl("get", "tune,deployments,pods,events", "-o", "yaml"),
            first_team.kubectl("logs", pod["metadata"]["name"]),
            release.kubectl("get", "deployments,statefulsets,pods,events", "-o", "yaml"),
            release.kubectl("logs", "deployment/kubetune-operator"),
            release.kubectl("logs", "kubetune-redis-0"),
        ]
    )
    assert "StoreUnavailable" in output
    assert not [password for password in passwords if password in output]

    with release.connect_redis() as client:
        storage = RedisStorage(client, first_team.get_storage_key("search"))
        storage.delete()
        lost = first_team.wait_for_status("search", state="Failed", reason="ResultsLost")
        wait_until(lambda: not first_team.list_workers("search"))
        assert lost["best"] and storage.find_experiment() is None


def test_the_operator_may_read_no_secret_but_its_own(release, team):
    def check_permission(*action):
        operator = f"system:serviceaccount:{release.name}:kubetune-operator"
        return team.kubectl("auth", "can-i", "--as", operator, *action, check=False).stdout.strip()

    assert check_permission("get", "secret/kubetune-store") == "yes"
    for action in [("get", "secret/other"), ("list", "secrets"), ("create", "secrets"), ("create", "pods")]:
        assert check_permission(*action) == "no"
