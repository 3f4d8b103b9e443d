"""Searches from `kubectl apply` to the model on the laptop."""

import csv
import gzip
import json
import os
import re
import urllib.request
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score

from kubetune_core.storage.redis import RedisStorage
from tests.cluster.harness import (
    TIMEOUT_SECONDS,
    find_condition,
    make_experiment,
    make_quick_spec,
    run_kubetune,
    wait_until,
)

UNLIMITED_TRIALS = {"trials": 10**9}


@pytest.fixture
def table(tmp_path):
    """Bank Marketing where KUBETUNE_TEST_BANK names it, and otherwise a made-up table with the same target."""
    if bank := os.environ.get("KUBETUNE_TEST_BANK"):
        return Path(bank)
    features, labels = make_classification(5000, weights=[0.8], class_sep=1.5, random_state=0)
    frame = pd.DataFrame(features).add_prefix("x").assign(y=["yes" if label else "no" for label in labels])
    frame.to_csv(tmp_path / "table.csv.gz", index=False)
    return tmp_path / "table.csv.gz"


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_search_survives_a_lost_worker_and_an_operator_restart(release, team, table, tmp_path):
    # It refuses any pod that lacks one of these.
    team.kubectl(
        "create",
        "quota",
        "team",
        "--hard=requests.cpu=9,requests.memory=9Gi,limits.cpu=20,limits.memory=40Gi",
    )
    team.create_volume("datasets", {"bank.csv.gz": table.read_bytes()})
    spec = {
        "data": {"volume": "datasets", "source": "bank.csv.gz", "target": "y"},
        "search": {"algorithm": "asha", "budget": {"min": 9, "max": 81}},
        "workers": {"count": 2},
        "stop": UNLIMITED_TRIALS,
        "output": "results",
    }
    team.apply(make_experiment("bank", spec))
    first = team.wait_for_status(
        "bank", lambda s: s["workers"]["summary"] == "2/2" and "best" in s, state="Running"
    )

    with release.connect_redis() as client:
        storage = RedisStorage(client, team.get_storage_key("bank"))

        def count_active_workers():
            return len([report for report in storage.get_statistics().workers.values() if report.trial_count])

        wait_until(lambda: count_active_workers() == 2)
        with release.stop_component("operator"):
            team.kubectl("delete", "pod", team.list_workers("bank")[0]["metadata"]["name"], "--wait=false")
        wait_until(lambda: count_active_workers() == 3)
    later = team.wait_for_status("bank", lambda status: status["trials"] > first["trials"], state="Running")
    team.edit("bank", {"stop": {"trials": later["trials"] + 5}})
    team.kubectl("wait", "--for=condition=Succeeded", f"--timeout={TIMEOUT_SECONDS}s", "tune/bank")
    wait_until(lambda: not team.list_workers("bank"))

    status = team.wait_for_status("bank", lambda status: status["workers"]["summary"] == "0/0")
    assert [row["budget"] for row in status["stages"]] == [9, 27, 81]
    assert status["failures"] == 0
    header, row = (line.split() for line in team.kubectl("get", "tune").splitlines())
    columns = dict(zip(header, row, strict=True))
    assert (columns["STATE"], int(columns["TRIALS"])) == ("Succeeded", status["trials"])
    assert (float(columns["BEST"]), float(columns["HOLDOUT"])) == (
        status["best"]["score"],
        status["best"]["holdout"],
    )
    assert {"Running", "Succeeded"} <= set(team.list_event_reasons("bank"))

    directory = tmp_path / "bank"
    run_kubetune(
        "export", "bank", "--out", directory, "--kubeconfig", team.write_kubeconfig("edit", tmp_path / "edit")
    )
    result = json.loads((directory / "result.json").read_text())
    assert (result["state"], result["best"]["params"]) == ("Succeeded", status["best"]["params"])
    evaluations = [(row["trial"], row["stage"]) for row in read_rows(directory / "evaluations.csv")]
    assert len(set(evaluations)) == len(evaluations) == status["evaluations"]

    run_kubetune("predict", directory, table, "--out", tmp_path / "predicted.csv")
    with gzip.open(table, "rt") as file:
        truth = pd.read_csv(file, sep=None, engine="python")["y"] == "yes"
    assert roc_auc_score(truth, pd.read_csv(tmp_path / "predicted.csv")["probability_yes"]) > 0.9

    on_volume = team.kubectl("exec", "files", "--", "sh", "-c", "cat /data/results/bank-*/result.json")
    assert json.loads(on_volume)["best"] == result["best"]
    wait_until(
        lambda: [pod["metadata"]["name"] for pod in team.list_objects("pods")] == ["files"],
        "the export pod to go",
    )

    viewer = team.write_kubeconfig("view", tmp_path / "view")
    refused = run_kubetune(
        "export", "bank", "--out", tmp_path / "viewed", "--kubeconfig", viewer, check=False
    )
    assert refused.returncode == 1 and 'cannot create resource "pods"' in refused.stderr


def test_the_life_cycle_keeps_every_trial(release, team):
    team.apply(make_experiment("cycle", make_quick_spec(stop=UNLIMITED_TRIALS)))
    early = team.wait_for_status("cycle", lambda status: status["trials"], state="Running")

    team.scale("tune/cycle", 2)
    team.wait_for_status("cycle", lambda status: status["workers"]["summary"] == "2/2")
    team.scale("tune/cycle", 1)
    wait_until(lambda: len(team.list_workers("cycle")) == 1)

    with release.forward_port("deployment/kubetune-operator", 8080) as port:
        metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    series = f'kubetune_experiment_trials_total{{experiment="cycle",experiment_namespace="{team.name}"}} '
    assert float(re.search(re.escape(series) + r"(\S+)", metrics)[1]) >= early["trials"]

    team.edit("cycle", {"suspend": True})
    wait_until(lambda: not team.list_workers("cycle"))
    paused = team.wait_for_status("cycle", state="Suspended")
    assert find_condition(paused, "Suspended")["status"] == "True"
    key = team.get_storage_key("cycle")
    with release.connect_redis() as client:
        storage = RedisStorage(client, key)
        kept, trials = list(storage.iterate_evaluations()), storage.get_statistics().trial_count

        team.edit("cycle", {"suspend": False, "stop": {"trials": trials + 5}})
        team.wait_for_status("cycle", state="Succeeded", trials=trials + 5)
        team.edit("cycle", {"stop": {"trials": trials + 10}})
        # It must not take the earlier success for this one.
        team.kubectl("wait", "--for=condition=Succeeded", f"--timeout={TIMEOUT_SECONDS}s", "tune/cycle")
        final = team.get_status("cycle")
        assert final["trials"] == trials + 10
        assert list(storage.iterate_evaluations())[: len(kept)] == kept
        assert {"Scaled", "Suspended", "Resumed", "Succeeded"} <= set(team.list_event_reasons("cycle"))

        # However many trials there were, there is one object, and a status of much the same size.
        assert len(team.list_objects("deployments,jobs,configmaps", "-l", "kubetune.dev/uid")) == 1
        assert len(json.dumps(final)) < 3000

        pattern = f"kubetune:{team.name}:*"
        assert client.keys(pattern)
        team.kubectl("delete", "tune", "cycle")
        wait_until(lambda: not client.keys(pattern) and not team.list_objects("deployments,replicasets,pods"))

    team.apply(make_experiment("cycle", make_quick_spec(suspend=True, seed=1)))
    fresh = team.wait_for_status("cycle", state="Suspended")
    assert fresh["trials"] == 0 and "best" not in fresh


def test_a_file_gives_the_same_trials_applied_as_locally(team, tmp_path):
    file = tmp_path / "experiment.yaml"
    name = ".".join(["a" * 35] * 7) + "b"
    assert len(name) == 252
    file.write_text(f"""
apiVersion: kubetune.dev/v1alpha1
kind: TuningExperiment
metadata: {{name: {name}c}}
spec:
  data: {{source: "sklearn://breast_cancer"}}
  space:
    subsample: {{type: choice, values: [0.5, 1.0]}}
    eta: {{type: float, low: 1e-3, high: 1.0, log: true}}
    max_depth: {{type: int, low: 1, high: 6}}
  search: {{algorithm: random, budget: {{min: 5, max: 10}}}}
  stop: {{trials: 6}}
  workers:
    count: 1
    template:
      spec:
        containers:
          - {{name: worker, env: [{{name: GREETING, value: hello}}]}}
""")
    team.kubectl("apply", "-f", file)
    run_kubetune("run", file, "--out", tmp_path / "local")
    # The same experiment in other words, so this only follows and fetches it.
    run_kubetune("submit", file, "-n", team.name, "--wait", "--out", tmp_path / "applied")
    local, applied = (
        [
            (row["eta"], row["max_depth"], row["subsample"])
            for row in read_rows(tmp_path / run_name / "evaluations.csv")
        ]
        for run_name in ("local", "applied")
    )
    assert len(local) == 6 and local == applied
    assert "Succeeded" in team.list_event_reasons(f"{name}c")

    refused = run_kubetune("export", f"{name}c", "-n", team.name, "--out", tmp_path / "local", check=False)
    assert refused.returncode == 2 and "contains the results of another run" in refused.stderr
