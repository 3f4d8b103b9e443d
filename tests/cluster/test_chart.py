"""The chart as text. These need helm, but no cluster."""

import pytest
from ruamel.yaml import YAML

from tests.cluster.harness import CHART, run_command

ALL_OPTIONS = {
    "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "dashboard": {"basePath": "/tune", "ingress": {"host": "tune.example.com", "tlsSecret": "tls"}},
    "namespaces": ["a", "123"],
    "operator": {"pod": {"nodeSelector": {"pool": "system"}}},
}


def render(values, name="kubetune", **options):
    return run_command("helm", "template", name, CHART, "--values", "-", stdin=values, **options)


def render_objects(values, name="kubetune"):
    documents = filter(None, YAML(typ="safe").load_all(render(values | {"crds": {"install": False}}, name)))
    return {(document["kind"], document["metadata"]["name"]): document for document in documents}


def test_rendering_twice_gives_the_same_text_and_no_secret():
    text = render(ALL_OPTIONS)
    assert text == render(ALL_OPTIONS)
    assert "kind: Secret" not in text


def test_the_optional_parts():
    rendered = render_objects(ALL_OPTIONS)
    operator = rendered["Deployment", "kubetune-operator"]["spec"]
    monitor = rendered["PodMonitor", "kubetune-operator"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"] == operator["selector"]
    assert operator["template"]["spec"]["nodeSelector"] == {"pool": "system"}
    [rule] = rendered["Ingress", "kubetune-dashboard"]["spec"]["rules"]
    assert rule["http"]["paths"][0]["path"] == "/tune"
    assert "ClusterRoleBinding" not in {kind for kind, _ in rendered}


def test_there_is_one_operator_and_one_dashboard():
    rendered = render_objects({})
    operator = rendered["Deployment", "kubetune-operator"]["spec"]
    assert (operator["replicas"], operator["strategy"]["type"]) == (1, "Recreate")
    assert rendered["Deployment", "kubetune-dashboard"]["spec"]["replicas"] == 1


def test_the_dashboard_is_given_no_credentials():
    rendered = render_objects(
        {"redis": {"url": "rediss://admin@db:6380/2"}, "passwords": {"existingSecret": "own"}}
    )
    pod = rendered["Deployment", "kubetune-dashboard"]["spec"]["template"]["spec"]
    assert {"name": "KUBETUNE_STORE", "value": "rediss://db:6380/2"} in pod["containers"][0]["env"]
    assert "secret" not in str(pod).replace("imagePullSecrets", "").lower()


def test_the_longest_release_name_gives_legal_names():
    lengths = {(kind, len(name)) for kind, name in render_objects({}, "r" * 53)}
    assert max(length for kind, length in lengths if kind == "Service") <= 63
    assert max(length for kind, length in lengths if kind == "StatefulSet") <= 52


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"workers": {"resource": {}}}, "resource"),
        ({"redis": {"url": "redis://:password@db"}, "passwords": {"existingSecret": "own"}}, "url"),
        ({"redis": {"url": "redis://db"}}, "needs passwords.existingSecret"),
        ({"redis": {"ca": "text"}}, "rediss://"),
        ({"dashboard": {"ingress": {"host": "tune.example.com"}}}, "needs dashboard.ingress.tlsSecret"),
    ],
)
def test_bad_values_are_refused(values, message):
    process = render(values, check=False)
    assert process.returncode and message in process.stderr
