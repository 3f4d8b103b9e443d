"""The client side of `submit` and `export`, without a cluster."""

import io
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetune.cluster import attach, submit
from kubetune.cluster.connection import connect_to_cluster
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.kube.transfer import receive_archive, send_archive
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage import open_storage
from kubetune_core.storage.sqlite import SqliteStorage
from tests.support.waiting import find_free_port

FUNCTION = {
    "learner": {"type": "function", "function": "a:b"},
    "space": {"x": {"type": "int", "low": 0, "high": 9}},
}


def make_spec_with_files(*files):
    return FUNCTION | {"learner": FUNCTION["learner"] | {"files": files}}


@pytest.fixture
def try_submit(tmp_path):
    """Return a function that submits to a closed loopback port, and returns the error."""
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{find_free_port()}"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))

    def submit_spec(spec, **options):
        (tmp_path / "e.yaml").write_text(json.dumps({"metadata": {"name": "e"}, "spec": spec}))
        with pytest.raises(KubetuneError) as caught:
            submit(tmp_path / "e.yaml", **{"kubeconfig": tmp_path / "kubeconfig"} | options)
        return caught.value

    return submit_spec


@pytest.mark.parametrize("source", ["bank.csv", "~/bank.csv", __file__, f"file://{__file__}"], ids=range(4))
def test_local_data_is_rejected(try_submit, source):
    error = try_submit({"data": {"source": source, "target": "y"}})
    assert isinstance(error, InputError) and "data.volume" in str(error)


@pytest.mark.parametrize(
    "data",
    [
        {"source": "bank.csv", "volume": "v"},
        {"source": "s3://a/b.csv"},
        {"source": "/mounted/by/the/chart.csv"},
    ],
)
def test_data_that_pods_may_have_passes_validation(try_submit, data):
    assert "cannot reach the cluster" in str(try_submit({"data": data | {"target": "y"}}))


def test_errors_name_the_invalid_input(try_submit, tmp_path):
    (tmp_path / "large.py").write_bytes(b"#" * 1_000_001)
    assert "1,000,000 bytes" in str(try_submit(make_spec_with_files("large.py")))
    assert "absent.py" in str(try_submit(make_spec_with_files("absent.py")))
    assert "no kubeconfig" in str(try_submit(FUNCTION, kubeconfig=tmp_path / "absent"))
    assert "elsewhere" in str(try_submit(FUNCTION, context="elsewhere"))


def write_kubeconfig(path, **sections):
    """Each section maps names to settings."""
    document = {"apiVersion": "v1", "kind": "Config", "current-context": sections.pop("current_context", "")}
    for key, entries in sections.items():
        document[f"{key}s"] = [{"name": name, key: settings} for name, settings in entries.items()]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))


@pytest.fixture
def servers(tmp_path, monkeypatch):
    """Write several kubeconfigs to the working directory, and return their servers, where nothing listens."""
    monkeypatch.chdir(tmp_path)
    port = find_free_port()
    urls = {name: f"https://127.0.0.1:{port}/{name}" for name in ("dev", "prod")}
    for name, url in urls.items():
        write_kubeconfig(
            tmp_path / f"{name}.yaml",
            current_context=name,
            context={name: {"cluster": name, "user": "admin", "namespace": f"{name}-team"}},
            cluster={name: {"server": url}},
            user={"admin": {"token": f"{name}-token"}},
        )
    write_kubeconfig(tmp_path / "selects-prod.yaml", current_context="prod")
    write_kubeconfig(tmp_path / "no-context.yaml")
    write_kubeconfig(
        tmp_path / "redefines-dev.yaml",
        context={"dev": {"cluster": "prod", "user": "admin", "namespace": ""}},
    )
    write_kubeconfig(tmp_path / "no-server.yaml", cluster={"dev": {}})
    (tmp_path / "empty.yaml").touch()
    (tmp_path / "null-sections.yaml").write_text("clusters: null\ncontexts: null\nusers: null\n")
    (tmp_path / "invalid.yaml").write_text("clusters: [")
    (tmp_path / "duplicate.yaml").write_text("users: [{name: a}, {name: a}]")
    return urls


# The expected values are those of `kubectl config view --minify`, version 1.34.
@pytest.mark.parametrize(
    ("variable", "context", "cluster", "namespace", "token"),
    [
        ("dev.yaml:prod.yaml", None, "dev", "dev-team", "dev-token"),
        ("prod.yaml:dev.yaml", None, "prod", "prod-team", "prod-token"),
        ("dev.yaml:prod.yaml", "prod", "prod", "prod-team", "dev-token"),
        ("dev.yaml:prod.yaml:dev.yaml", None, "dev", "dev-team", "dev-token"),
        (
            ":absent.yaml::empty.yaml:null-sections.yaml:dev.yaml:prod.yaml:",
            None,
            "dev",
            "dev-team",
            "dev-token",
        ),
        ("no-context.yaml:dev.yaml:prod.yaml:no-context.yaml", None, "dev", "dev-team", "dev-token"),
        ("selects-prod.yaml:dev.yaml:prod.yaml", None, "prod", "prod-team", "dev-token"),
        ("redefines-dev.yaml:dev.yaml:prod.yaml", None, "prod", "default", "dev-token"),
    ],
)
def test_kubeconfigs_are_merged_as_by_kubectl(
    servers, monkeypatch, variable, context, cluster, namespace, token
):
    monkeypatch.setenv("KUBECONFIG", variable)
    api, actual_namespace = connect_to_cluster(None, context)
    configuration = api.client.configuration
    assert (configuration.host, actual_namespace) == (servers[cluster], namespace)
    assert configuration.api_key == {"BearerToken": f"Bearer {token}"}


def test_commands_contact_the_first_files_cluster_unless_a_kubeconfig_is_given(
    servers, monkeypatch, try_submit
):
    monkeypatch.setenv("KUBECONFIG", "dev.yaml:prod.yaml")
    assert servers["dev"] in str(try_submit(FUNCTION, kubeconfig=None))
    assert servers["prod"] in str(try_submit(FUNCTION, kubeconfig="prod.yaml"))
    with pytest.raises(KubetuneError, match=servers["dev"]):
        attach("e").fetch("run")


def test_relative_paths_start_at_the_file_that_defines_the_entry(servers, monkeypatch, tmp_path):
    cluster = {"server": servers["dev"], "certificate-authority": "ca.crt", "certificate-authority-data": ""}
    write_kubeconfig(tmp_path / "clusters/config", cluster={"dev": cluster})
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./login",
        "interactiveMode": "Never",
    }
    user = {"client-certificate": "user.crt", "client-key": "user.key", "exec": plugin}
    write_kubeconfig(tmp_path / "users/config", user={"admin": user})
    paths = [tmp_path / name for name in ("clusters/ca.crt", "users/user.crt", "users/user.key")]
    for path in paths:
        path.touch()
    credential = {
        "apiVersion": plugin["apiVersion"],
        "kind": "ExecCredential",
        "status": {"token": "from-plugin"},
    }
    (tmp_path / "users/login").write_text(f"#!/bin/sh\necho '{json.dumps(credential)}'\n")
    (tmp_path / "users/login").chmod(0o700)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["clusters/config", "users/config", "dev.yaml"]))
    configuration = connect_to_cluster(None, None)[0].client.configuration
    assert [configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file] == list(
        map(str, paths)
    )
    assert configuration.api_key == {"BearerToken": "Bearer from-plugin"}


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("absent.yaml:", "no kubeconfig at absent.yaml"),
        ("empty.yaml:no-context.yaml", "no current-context"),
        ("selects-prod.yaml:dev.yaml", "name prod"),
        ("no-server.yaml:dev.yaml", "no server for the context 'dev'"),
        ("dev.yaml:invalid.yaml", "cannot read the kubeconfig invalid.yaml"),
        ("dev.yaml:duplicate.yaml", "users has the name 'a' twice"),
    ],
)
def test_an_unusable_kubeconfig_is_refused(servers, monkeypatch, variable, message):
    monkeypatch.setenv("KUBECONFIG", variable)
    with pytest.raises(InputError, match=message):
        connect_to_cluster(None, None)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    stream = io.BytesIO()
    with SqliteStorage(tmp_path_factory.mktemp("sent") / "run.db", create=True) as storage:
        storage.compare_and_swap_experiment(
            ExperimentRecord(name="bank", uid="1", spec=parse_spec(FUNCTION), base_dir=".")
        )
        send_archive(storage, stream)
    return stream.getvalue()


@settings(max_examples=10)
@given(size=st.integers(1, 300))
def test_archive_is_received_with_any_chunk_size(archive, tmp_path_factory, size):
    def chunks():
        yield from (archive[start : start + size] for start in range(0, len(archive), size))
        raise AssertionError("read past the end of the archive, which would block")

    directory = tmp_path_factory.mktemp("received")
    receive_archive(chunks(), directory / "run.db")
    with open_storage(directory) as storage:
        assert storage.get_experiment().name == "bank"


@given(data=st.data())
def test_truncated_or_corrupted_archive_is_rejected(archive, tmp_path_factory, data):
    index = data.draw(st.integers(0, len(archive) - 1))
    changed = archive[:index] + bytes([archive[index] ^ 1]) + archive[index + 1 :]
    for damaged in (archive[:index], changed):
        with pytest.raises(KubetuneError, match="incomplete or damaged"):
            receive_archive([damaged], tmp_path_factory.getbasetemp() / "never-written")
