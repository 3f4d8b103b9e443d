"""Evictions, a memory limit and the storage cap."""

import json

from kubetune import cluster
from kubetune_core.storage.redis import RedisStorage
from tests.cluster.harness import TIMEOUT_SECONDS, find_condition, get_kubeconfig, make_experiment, wait_until

CODE = """
import time

def slow(trial):
    time.sleep(3600)

def greedy(trial):
    return len(b"x" * (900 << 20)) if trial.params["x"] == 0 else trial.params["x"]
"""


def submit(team, directory, function, name=None, **fields):
    (directory / "train.py").write_text(CODE)
    spec = {
        "learner": {"type": "function", "function": f"train:{function}", "files": ["train.py"]},
        "space": {"x": {"type": "int", "low": 0, "high": 3}},
        "search": {"algorithm": "grid"},
    }
    (directory / "e.yaml").write_text(json.dumps(make_experiment(name or function, spec | fields)))
    return cluster.submit(directory / "e.yaml", namespace=team.name, kubeconfig=get_kubeconfig())


def test_evictions_cost_no_trial_and_too_much_memory_costs_one(release, team, tmp_path):
    submit(team, tmp_path, "slow")
    greedy = submit(
        team, tmp_path, "greedy", workers={"resources": {"limits": {"memory": "400Mi"}}, "lease": "3s"}
    )
    with release.connect_redis() as client:
        storage, evicted = RedisStorage(client, team.get_storage_key("slow")), set()

        def find_new_worker():
            search_statistics = storage.get_statistics()
            return next(
                (
                    name
                    for name in set(search_statistics.live_workers) - evicted
                    if storage.get_unfinished_trials()
                ),
                None,
            )

        for _ in range(5):
            evicted.add(wait_until(find_new_worker))
            [pod] = [
                p["metadata"]["name"]
                for p in team.list_workers("slow")
                if "deletionTimestamp" not in p["metadata"]
            ]
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
            team.kubectl(
                "create",
                "--raw",
                f"/api/v1/namespaces/{team.name}/pods/{pod}/eviction",
                "-f",
                "-",
                stdin=eviction,
            )
        wait_until(find_new_worker)
        wait_until(lambda: not evicted & set(storage.get_statistics().live_workers))
        trials = storage.get_unfinished_trials()
        assert (
            trials[0].lost_attempts
            == max(trial.lost_attempts for trial in trials)
            == storage.get_statistics().failure_count
            == 0
        )
        assert {"x": 0} in [trial.params for trial in trials]
    status = greedy.wait(TIMEOUT_SECONDS)
    assert (status.trials, status.failures, status.best.params) == (4, 1, {"x": 1})


def test_past_the_storage_cap_only_that_namespace_pauses(release, team, create_team, tmp_path):
    other = create_team()
    for namespace in (team, other):
        submit(namespace, tmp_path, "slow")
    submit(team, tmp_path, "slow", "large", suspend=True)
    for namespace in (team, other):
        namespace.wait_for_status("slow", state="Running")
    with release.connect_redis() as client:
        RedisStorage(client, team.get_storage_key("large")).write_blob("model", bytes(60 << 20))
    paused = team.wait_for_status("slow", state="Pending", reason="StorageCapReached")
    assert "50 MB" in find_condition(paused, "StoreReady")["message"]
    wait_until(lambda: not team.list_workers("slow"))
    assert other.get_status("slow")["state"] == "Running"

    team.kubectl("delete", "tune", "large")
    assert team.wait_for_status("slow", state="Running")["trials"] == paused["trials"]
