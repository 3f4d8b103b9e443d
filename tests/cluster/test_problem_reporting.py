"""The status and the events report why an experiment cannot run."""

from tests.cluster.harness import find_condition, make_experiment, make_quick_spec, wait_until


def make_pod_spec(**fields):
    return make_quick_spec(workers={"template": {"spec": fields}})


def test_pods_that_cannot_start_are_explained(team, create_team):
    limited_team = create_team()
    limited_team.kubectl("create", "quota", "none", "--hard=pods=0")
    absent_claim = make_quick_spec(data={"volume": "absent-claim", "source": "a.csv", "target": "y"})
    variable = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "absent-secret", "key": "key"}}}
    absent_secret = make_pod_spec(containers=[{"name": "worker", "env": [variable]}])
    absent_map = make_pod_spec(
        volumes=[{"name": "extra", "configMap": {"name": "absent-map"}}],
        containers=[{"name": "worker", "volumeMounts": [{"name": "extra", "mountPath": "/extra"}]}],
    )
    # Never pulled, so that the test asks no registry.
    absent_image = make_pod_spec(containers=[{"name": "worker", "imagePullPolicy": "Never"}])
    absent_image["workers"]["image"] = "absent-image:1"
    gpu_spec = make_quick_spec(workers={"resources": {"limits": {"nvidia.com/gpu": 1}}})
    cases = [
        (limited_team, "quota", make_quick_spec(), "QuotaExceeded", "exceeded quota"),
        (team, "gpu", gpu_spec, "Unschedulable", "gpu"),
        (team, "claim", absent_claim, "Unschedulable", "absent-claim"),
        (team, "mount", absent_map, "VolumeUnavailable", "absent-map"),
        (team, "image", absent_image, "ImageUnavailable", "absent-image"),
        (team, "secret", absent_secret, "BadConfiguration", "absent-secret"),
        (team, "host", make_pod_spec(hostNetwork=True), "PodsRefused", "PodSecurity"),
        (team, "typo", make_pod_spec(nodeSelektor={"a": "b"}), "DeploymentRefused", "nodeSelektor"),
    ]  # fmt: skip
    for namespace, name, spec, _, _ in cases:
        namespace.apply(make_experiment(name, spec))
    for namespace, name, _, reason, detail in cases:
        status = namespace.wait_for_status(
            name, lambda s, detail=detail: detail in s["message"], state="Pending", reason=reason
        )
        assert find_condition(status, "WorkersReady")["reason"] == reason
        wait_until(
            lambda namespace=namespace, name=name, reason=reason: reason in namespace.list_event_reasons(name)
        )

    # A busy kubelet also reports a timeout, which must not hide the cause. The name puts it first in the list.
    [pod] = team.list_workers("mount")
    about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    timeout = {"type": "Warning", "reason": "FailedMount", "message": "the cache timed out"}
    team.apply(
        {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "a"}, "involvedObject": about} | timeout
    )
    assert (
        "absent-map" in team.wait_for_status("mount", lambda s: timeout["message"] in s["message"])["message"]
    )


def test_what_cannot_work_fails_and_can_be_retried(team):
    # Python imports this at its start. A limit that is merely tight would make the pod slow, not dead.
    team.create_volume("datasets", {"occupied": b"a file", "sitecustomize.py": b"b'x' * (300 << 20)"})
    greedy = {"spec": {"containers": [{"name": "worker", "env": [{"name": "PYTHONPATH", "value": "/data"}]}]}}
    starved = {"resources": {"limits": {"memory": "200Mi"}}, "template": greedy}
    on_volume = {"volume": "datasets", "source": "sklearn://breast_cancer"}
    team.apply(
        make_experiment("memory", make_quick_spec(data=on_volume, workers=starved)),
        make_experiment(
            "data", make_quick_spec(data={"volume": "datasets", "source": "absent.csv", "target": "y"})
        ),
        make_experiment("output", make_quick_spec(data=on_volume, output="occupied/results")),
    )
    assert "absent.csv" in team.wait_for_status("data", state="Failed", reason="BadInput")["message"]
    unwritable = team.wait_for_status("output", state="Failed", reason="BadInput")
    assert "spec.output" in unwritable["message"] and unwritable["trials"] == 0
    crashed = team.wait_for_status("memory", state="Failed", reason="WorkersCrashed")
    assert "memory" in crashed["message"] or "code 137" in crashed["message"]
    assert find_condition(crashed, "Failed")["status"] == "True"
    wait_until(
        lambda: (
            not team.list_objects("pods", "-l", "kubetune.dev/uid")
            and "Failed" in team.list_event_reasons("memory")
        )
    )

    team.edit("memory", {"workers": {"resources": None}})
    team.wait_for_status("memory", state="Succeeded")
