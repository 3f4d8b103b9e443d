"""The behaviour that all implementations of ArtifactStore must have."""

import random
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from kubetune_core.artifacts.base import (
    ArtifactExistsError,
    delete_orphaned_evaluation_files,
    put_evaluation_files,
)
from kubetune_core.artifacts.database import DatabaseArtifactStore
from kubetune_core.artifacts.file_system import DirectoryArtifactStore, FsspecArtifactStore
from kubetune_core.errors import KubetuneError
from kubetune_core.storage.base import CHUNK_BYTES, LeaseLostError
from tests.support.storage import claim_trial, make_evaluation, open_running_storage

pytestmark = pytest.mark.parametrize(
    ("backend", "location"),
    [("sqlite", "database"), ("redis", "database"), ("sqlite", "directory"), ("redis", "fsspec")],
)


@pytest.fixture
def storage(store_address):
    with open_running_storage(*store_address) as storage:
        yield storage


@pytest.fixture
def artifacts(storage, location, tmp_path):
    if location == "database":
        return DatabaseArtifactStore(storage)
    if location == "directory":
        return DirectoryArtifactStore(storage, tmp_path / "artifacts")
    return FsspecArtifactStore(storage, *fsspec.url_to_fs(f"memory://{tmp_path}"))


@pytest.mark.parametrize("size", [0, 2 * CHUNK_BYTES + 5])
def test_an_artifact_can_be_read_until_it_is_deleted(artifacts, size):
    content = random.Random(0).randbytes(size)
    assert artifacts.get("model") is None
    artifacts.put("model", content)
    assert artifacts.get("model") == content
    artifacts.delete("model")
    artifacts.delete("model")
    assert (artifacts.get("model"), artifacts.list()) == (None, [])


def test_artifacts_are_listed_by_prefix(artifacts):
    assert artifacts.list() == []
    for name in ("trials/2/log.txt", "model-1", "trials/1/log.txt"):
        artifacts.put(name, b"x")
    assert artifacts.list() == ["model-1", "trials/1/log.txt", "trials/2/log.txt"]
    assert artifacts.list("trials/2") == ["trials/2/log.txt"]


def test_a_name_is_immutable_and_a_repeated_write_succeeds(artifacts):
    artifacts.put("model", b"first")
    artifacts.put("model", b"first")
    with pytest.raises(ArtifactExistsError, match="'model' already exists"):
        artifacts.put("model", b"second")
    assert artifacts.get("model") == b"first"


def test_concurrent_writes_to_one_name_are_never_mixed(artifacts):
    def try_put(content):
        try:
            artifacts.put("model", content)
        except KubetuneError:
            return False
        return True

    contents = [bytes([value]) * (2 * CHUNK_BYTES + 1) for value in range(4)]
    with ThreadPoolExecutor(4) as pool:
        successes = list(pool.map(try_put, contents))
    assert successes.count(True) == 1
    assert artifacts.get("model") == contents[successes.index(True)]


def test_a_stale_worker_cannot_replace_or_delete_the_incumbents_files(storage, artifacts):
    stale_lease, _ = claim_trial(storage, "stale")
    stale_evaluation = put_evaluation_files(artifacts, stale_lease, make_evaluation(0, 0.5), b"stale")
    storage.deregister_worker("stale", lost=True)
    lease, _ = claim_trial(storage, "successor")
    storage.append_evaluation(lease, put_evaluation_files(artifacts, lease, make_evaluation(0, 0.5), b"best"))

    artifacts.delete(stale_evaluation.artifact_name)
    with pytest.raises(LeaseLostError):
        put_evaluation_files(artifacts, stale_lease, make_evaluation(0, 0.5), b"stale")
    name = storage.get_statistics().incumbent.artifact_name
    assert (artifacts.list(), artifacts.get(name)) == ([name], b"best")


def test_only_orphaned_evaluation_files_are_deleted(storage, artifacts):
    def put_files(worker):
        lease, trial = claim_trial(storage, worker)
        return lease, put_evaluation_files(artifacts, lease, make_evaluation(trial.number, 0.5), b"x")

    lease, incumbent = put_files("finished")
    storage.append_evaluation(lease, incumbent)
    storage.finish_trial(lease)
    _, pending = put_files("running")
    put_files("crashed")
    storage.deregister_worker("crashed", lost=True)
    artifacts.put("model", b"x")
    delete_orphaned_evaluation_files(artifacts, storage)
    assert artifacts.list() == [incumbent.artifact_name, pending.artifact_name, "model"]


def test_a_name_must_be_a_relative_path_inside_the_store(artifacts):
    for name in ("", "../model", "/model", "trials/../../model", "trials//log", ".hidden"):
        with pytest.raises(KubetuneError, match="must be a relative path"):
            artifacts.put(name, b"x")
        with pytest.raises(KubetuneError, match="must be a relative path"):
            artifacts.get(name)
        with pytest.raises(KubetuneError, match="must be a relative path"):
            artifacts.delete(name)
