"""Changing and removing the release. Last by name, which saves installing the usual values again."""

import base64
import shutil
import subprocess

from tests.cluster.harness import (
    CHART,
    RESTRICTED_CONTAINER,
    RESTRICTED_POD,
    VALUES,
    find_condition,
    make_experiment,
    make_idle_spec,
    make_quick_spec,
    run_command,
    wait_until,
)

DEFINITION = "tuningexperiments.kubetune.dev"


def test_an_upgrade_changes_the_definition_and_keeps_a_search_going(release, team, tmp_path):
    team.apply(make_experiment("search", make_quick_spec(stop={"trials": 10**9})))
    before = team.wait_for_status("search", lambda status: status["trials"], state="Running")
    password = release.read_secret("kubetune-passwords", "redis-password")

    chart = shutil.copytree(CHART, tmp_path / "chart")
    definition = chart / "files" / "crd.yaml"
    definition.write_text(definition.read_text().replace("A hyperparameter search", "A newer search"))
    container = {"name": "worker", "env": [{"name": "CACHE", "value": "$(HOME)/cache"}]}
    template = {"metadata": {"labels": {"chart": "newer"}}, "spec": {"containers": [container]}}
    release.install(VALUES | {"workers": VALUES["workers"] | {"template": template}}, chart)

    assert "A newer search" in run_command("kubectl", "get", "crd", DEFINITION, "-o", "yaml")
    assert release.read_secret("kubetune-passwords", "redis-password") == password
    wait_until(
        lambda: [pod["metadata"]["labels"].get("chart") for pod in team.list_workers("search")] == ["newer"]
    )
    assert container["env"][0] in team.list_workers("search")[0]["spec"]["containers"][0]["env"]
    team.edit("search", {"stop": {"trials": before["trials"]}})
    assert team.wait_for_status("search", state="Succeeded")["trials"] >= before["trials"]


def start_tls_redis(namespace, password, directory):
    """Returns its URL and its certificate."""
    host = f"external.{namespace.name}.svc"
    subject = ["-subj", "/CN=external", "-addext", f"subjectAltName=DNS:{host}"]
    files = ["-keyout", directory / "tls.key", "-out", directory / "tls.crt"]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files], check=True)
    namespace.kubectl(
        "create", "secret", "tls", "tls", "--key", directory / "tls.key", "--cert", directory / "tls.crt"
    )
    options = "--port 0 --tls-port 6380 --tls-cert-file /tls/tls.crt --tls-key-file /tls/tls.key --tls-auth-clients no"
    container = {
        "name": "redis",
        "image": "redis:7",
        "command": ["redis-server", *options.split(), "--save", "", "--requirepass", password],
        "securityContext": RESTRICTED_CONTAINER,
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    }
    volumes = [{"name": "tls", "secret": {"secretName": "tls"}}]
    pod = {"securityContext": RESTRICTED_POD, "containers": [container], "volumes": volumes}
    metadata = {"name": "external", "labels": {"app": "external"}}
    namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod})
    namespace.kubectl("expose", "pod", "external", "--port=6380")
    return f"rediss://{host}:6380", (directory / "tls.crt").read_text()


def test_named_namespaces_on_an_existing_server_and_then_uninstalling(system, create_team, tmp_path):
    served, ignored = create_team(), create_team()
    password = "a p@ss/word:#1"
    url, certificate = start_tls_redis(served, password, tmp_path)
    data = {"redis-password": base64.b64encode(password.encode()).decode()}
    system.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "data": data})
    own = {"passwords": {"existingSecret": "own"}, "redis": {"url": url, "ca": certificate}}
    system.install(VALUES | own | {"namespaces": [served.name], "dashboard": {"enabled": False}})

    ignored.apply(make_experiment("search", make_idle_spec()))
    served.apply(make_experiment("search", make_quick_spec()))
    assert (
        find_condition(served.wait_for_status("search", state="Succeeded"), "StoreReady")["status"] == "True"
    )
    assert ignored.get_status("search") == {}
    operator = f"system:serviceaccount:{system.name}:kubetune-operator"
    assert ignored.kubectl("auth", "can-i", "--as", operator, "list", "tune", check=False).stdout == "no\n"

    system.values = None
    run_command("helm", "uninstall", "kubetune", "--namespace", system.name)
    assert served.get_status("search")["best"]
    assert system.get("secret", "kubetune-passwords") and system.get("pvc", "data-kubetune-redis-0")
