import copy
import json
import re
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from kubetune_core.errors import InputError
from kubetune_core.kube import names
from kubetune_core.spec import parse_spec
from kubetune_operator.resources.deployments import build_deployment
from kubetune_operator.resources.groups import plan_experiment
from kubetune_operator.resources.merge import merge_manifests

RESOURCES = {"requests": {"cpu": 1, "memory": "1Gi"}, "limits": {"cpu": 2, "memory": "4Gi"}}
RESTRICTED = {"allowPrivilegeEscalation": False}
DEFAULTS = [
    {
        "spec": {
            "containers": [
                {
                    "name": "worker",
                    "image": "kubetune:1",
                    "resources": RESOURCES,
                    "securityContext": RESTRICTED,
                }
            ]
        }
    },
    {"spec": {"tolerations": [{"key": "batch"}], "nodeSelector": {"pool": "batch", "zone": "a"}}},
]


def make_spec(volume=None, **fields):
    return parse_spec({"data": {"source": "sklearn://iris", "volume": volume}} | fields)


def build_pod_spec(experiment, **fields):
    [group] = plan_experiment(experiment, make_spec(**fields), DEFAULTS).groups.values()
    return group.template["spec"]


def get_environment(container):
    return {variable["name"]: variable.get("value") for variable in container["env"]}


def test_user_template_overrides_chart_defaults(experiment):
    defaults = copy.deepcopy(DEFAULTS)
    pod_overrides = {
        "serviceAccountName": "cloud",
        "automountServiceAccountToken": True,
        "tolerations": [{"key": "gpu"}],
        "nodeSelector": {"pool": "gpu", "zone": None},
        "containers": [
            {"name": "proxy", "image": "proxy:1"},
            {
                "name": "worker",
                "envFrom": [{"secretRef": {"name": "s3"}}],
                "env": [{"name": "KUBETUNE_STORE", "value": "x"}],
            },
        ],
    }
    pod = build_pod_spec(experiment, workers={"image": "own:2", "template": {"spec": pod_overrides}})
    worker, proxy = pod["containers"]
    assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("cloud", False)
    assert (pod["tolerations"], pod["nodeSelector"]) == ([{"key": "batch"}, {"key": "gpu"}], {"pool": "gpu"})
    assert (worker["image"], worker["envFrom"]) == ("own:2", [{"secretRef": {"name": "s3"}}])
    assert get_environment(worker)["KUBETUNE_STORE"] is None
    assert proxy["securityContext"] == RESTRICTED
    assert defaults == DEFAULTS


@pytest.mark.parametrize(
    ("workers", "threads"),
    [
        ({}, "1"),
        ({"resources": {"requests": {"cpu": "250m"}}}, "1"),
        ({"resources": {"requests": {"cpu": 3.5}}}, "3"),
        ({"resources": {"limits": {"cpu": 4}}}, "4"),
        (
            {
                "template": {
                    "spec": {"containers": [{"name": "worker", "resources": {"requests": {"cpu": 6}}}]}
                }
            },
            "6",
        ),
    ],
)
def test_threads_follow_the_cpu_request(experiment, workers, threads):
    assert (
        get_environment(build_pod_spec(experiment, workers=workers)["containers"][0])["KUBETUNE_THREADS"]
        == threads
    )


quantities = st.dictionaries(
    st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.sampled_from(["100m", "1", "8", "2Gi", "64Gi"])
)


@given(quantities, quantities)
def test_default_resources_never_conflict_with_overrides(requests, limits):
    limits = {
        name: limit
        for name, limit in limits.items()
        if parse_quantity(limit) >= parse_quantity(requests.get(name, 0))
    }
    merged = merge_manifests(
        {"resources": RESOURCES}, {"resources": {"requests": requests, "limits": limits}}
    )["resources"]
    assert requests.items() <= merged["requests"].items() and limits.items() <= merged["limits"].items()
    assert {"cpu", "memory"} <= merged["limits"].keys()
    for name, limit in merged["limits"].items():
        assert parse_quantity(merged["requests"][name]) <= parse_quantity(limit)


@given(st.from_regex(r"[a-z0-9]{1,40}([-.][a-z0-9]{1,40}){0,5}", fullmatch=True))
def test_any_legal_name_gives_legal_names_and_labels(name):
    experiment = {"metadata": {"name": name, "uid": "0f8fad5b-d9cb-469f-a165-70867728950e"}}
    assert re.fullmatch(
        r"[a-z0-9][-a-z0-9]{0,61}[a-z0-9]", names.get_child_name(experiment) + "-0123456789-abcde"
    )
    for value in names.build_child_labels(experiment, "worker").values():
        assert re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?", value)


@pytest.mark.parametrize(("output", "read_only"), [(None, True), ("s3://bucket", True), ("results", False)])
def test_the_data_is_writable_only_for_output(experiment, output, read_only):
    volume = build_pod_spec(experiment, volume="datasets", output=output)["volumes"][-1]
    assert volume["persistentVolumeClaim"] == {"claimName": "datasets", "readOnly": read_only}


@pytest.mark.parametrize(
    ("volume", "output", "is_persistent"),
    [
        (None, "results", False),
        (None, "file:///tmp/results", False),
        (None, "/nfs/results", True),
        (None, "gs://bucket", True),
        ("datasets", "results", True),
        ("datasets", "../tmp", False),
    ],
)
def test_output_must_outlive_the_pod(experiment, volume, output, is_persistent):
    worker = {"name": "worker", "volumeMounts": [{"name": "nfs", "mountPath": "/nfs"}]}
    template = {"spec": {"volumes": [{"name": "nfs", "nfs": {}}], "containers": [worker]}}
    spec = make_spec(volume, output=output, workers={"template": template})
    with nullcontext() if is_persistent else pytest.raises(InputError, match="on no volume"):
        plan_experiment(experiment, spec, DEFAULTS)


def test_the_export_pod_waits_for_no_volume_or_gpu_and_is_no_worker(experiment):
    spec = make_spec("datasets", workers={"resources": {"limits": {"nvidia.com/gpu": 1}}})
    [(name, group)] = plan_experiment(experiment, spec, DEFAULTS).groups.items()
    deployment = build_deployment(experiment, name, group, DEFAULTS, replicas=1, credentials_revision="1")
    text = deployment["metadata"]["annotations"][names.EXPORT_ANNOTATION]
    assert "gpu" not in text and "datasets" not in text
    assert (
        not deployment["spec"]["selector"]["matchLabels"].items()
        <= json.loads(text)["metadata"]["labels"].items()
    )


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ({"containers": []}, "only the mappings metadata and spec"),
        ({"spec": {"containers": {"name": "worker"}}}, "containers must be a list"),
        ({"spec": {"containers": [{"name": "worker", "env": [{"value": "a"}]}]}}, "each with a name"),
        ({"spec": {"containers": [{"name": "main"}]}}, "or the name 'worker'"),
        ({"spec": {"containers": [{"name": "worker", "image": "a:1"}]}}, "workers.image"),
        ({"spec": {"containers": [{"name": "worker", "args": ["a"]}]}}, "learner.command"),
        (
            {"spec": {"containers": [{"name": "worker", "resources": {"limits": {"cpu": "lots"}}}]}},
            "limits.cpu",
        ),
    ],
)
def test_a_template_that_cannot_be_merged_is_refused(template, message):
    with pytest.raises(InputError, match=message):
        make_spec(workers={"template": template})
