"""Three parties, each in its own pods and on its own volume."""

import json

import pandas as pd

from tests.cluster.harness import make_experiment, run_kubetune, wait_until
from tests.support.federation import make_federated_spec, make_party_tables


def test_three_parties_train_one_model(team, tmp_path):
    tables, spec = make_party_tables(), make_federated_spec()
    for party in spec["federation"]["parties"]:
        name = party["volume"] = party["name"]
        team.create_volume(
            name, {party["source"]: tables[name].to_csv(index=False).encode()}, pod=f"files-{name}"
        )
    placement = {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}
    team.apply(make_experiment("joint", spec | {"workers": {"parties": {"b": {"template": placement}}}}))

    status = team.wait_for_status("joint", state="Succeeded")
    assert [(party["name"], party["state"], party["trials"]) for party in status["parties"]] == [
        (name, "Trained", 8) for name in "abc"
    ]
    assert min(party["holdout"] for party in status["parties"]) > 0.9
    pods = {
        item["spec"]["selector"]["matchLabels"]["kubetune.dev/party"]: item["spec"]["template"]["spec"]
        for item in team.list_objects("deployments")
    }
    claims = {
        party: [
            volume["persistentVolumeClaim"]["claimName"]
            for volume in pod["volumes"]
            if "persistentVolumeClaim" in volume
        ]
        for party, pod in pods.items()
    }
    assert claims == {"Aggregator": [], "a": ["a"], "b": ["b"], "c": ["c"]}
    assert [party for party, pod in pods.items() if "nodeSelector" in pod] == ["b"]
    assert pods["a"]["containers"][0]["terminationMessagePolicy"] == "File"
    assert [service["spec"]["clusterIP"] for service in team.list_objects("services")] == ["None"]
    wait_until(lambda: not team.list_workers("joint"))

    run_kubetune("export", "joint", "-n", team.name, "--out", tmp_path / "run")
    assert len(json.loads((tmp_path / "run/result.json").read_text())["federation"]["choices"]) == 4
    tables["a"].to_csv(tmp_path / "a.csv", index=False)
    run_kubetune("predict", tmp_path / "run", tmp_path / "a.csv", "--out", tmp_path / "p.csv")
    assert pd.read_csv(tmp_path / "p.csv")["probability_yes"].corr(tables["a"]["y"] == "yes") > 0.7
