"""`spec.output` on a local path and on a mock of GCS."""

import errno
import os

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.runtime.output_upload import check_output, write_output
from tests.support.expanding_files import make_zip
from tests.support.runs import make_fake_learner, make_fake_spec, run_workers


class MockGcs(MemoryFileSystem):
    """Raises permission errors as gcsfs does. Overwriting an object needs the permission to delete it."""

    protocol = ("gs", "gcs")
    cachable = False
    permissions = frozenset()

    def require_permission(self, permission, path):
        if permission not in self.permissions:
            raise OSError(f"Forbidden: {path}\nno storage.objects.{permission} access")

    def pipe_file(self, path, value, **options):
        self.require_permission("create", path)
        if self.exists(path):
            self.require_permission("delete", path)
        super().pipe_file(path, value, **options)

    def rm_file(self, path):
        self.require_permission("delete", path)
        super().rm_file(path)


@pytest.fixture
def gcs(monkeypatch):
    monkeypatch.setattr(MockGcs, "store", {})
    filesystem = MockGcs()
    monkeypatch.setattr(fsspec, "url_to_fs", lambda url, **_: (filesystem, url.removeprefix("gs:/")))
    return filesystem


def test_gcs_credentials_need_to_write_but_not_to_delete(gcs, tmp_path):
    spec = parse_spec({"data": {"source": "sklearn://iris"}, "output": "gs://bucket/runs"})
    record = ExperimentRecord(name="test", uid="uid", spec=spec, base_dir=str(tmp_path))
    with pytest.raises(InputError, match=r"spec\.output: .* access was refused"):
        check_output(record, tmp_path, "worker")
    gcs.permissions = {"create"}
    check_output(record, tmp_path, "worker")
    check_output(record, tmp_path, "worker")
    assert len(gcs.find("/bucket/runs/test-uid")) == 2


@pytest.fixture
def export_model(tmp_path):
    """Return a function that writes the output of one run, whose model has the given files."""
    SqliteStorage(tmp_path / "run.db", create=True).close()
    create_learner = make_fake_learner(lambda params, _: params["x"])
    run_workers(
        (tmp_path / "run.db", None), make_fake_spec(stop={"trials": 1}), create_learner=create_learner
    )

    def export_model(output, model_files):
        with SqliteStorage(tmp_path / "run.db") as storage:
            storage.write_blob("model", make_zip(model_files))
            record = storage.get_experiment()
            spec = record.spec.model_copy(update={"output": output})
            final_result = record.final_result.model_copy(update={"model_artifact": "model"})
            assert storage.compare_and_swap_experiment(record.replace(spec=spec, final_result=final_result))
            write_output(storage, storage.get_experiment(), tmp_path)

    return export_model


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def test_a_local_export_replaces_only_its_own_files(export_model, tmp_path):
    model_directory = tmp_path / "out" / "test-uid" / "model"
    export_model("out", {"weights": "1", "old/stale": "1", "edited": "1"})
    (model_directory / "notes").write_text("mine")
    (model_directory / "edited").write_text("mine")
    export_model("out", {"weights": "2"})
    assert read_tree(model_directory) == {"weights": b"2", "notes": b"mine", "edited": b"mine"}
    expected_files = read_tree(tmp_path / "out")
    with pytest.raises(InputError, match="notes was not written by kubetune"):
        export_model("out", {"weights": "3", "notes": "3"})
    assert read_tree(tmp_path / "out") == expected_files


def test_a_full_disk_leaves_the_earlier_export_intact(export_model, tmp_path, monkeypatch):
    export_model("out", {"weights": "1", "stale": "1"})
    expected_files = read_tree(tmp_path / "out")

    def fail_on_staged_result(descriptor):
        if len(list((tmp_path / "out").glob("*/.writing-*/*"))) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_on_staged_result)
    with pytest.raises(InputError, match="cannot write to out: No space left"):
        export_model("out", {"weights": "2"})
    assert read_tree(tmp_path / "out") == expected_files


def test_a_remote_export_leaves_no_stale_model_files(export_model, gcs):
    gcs.permissions = {"create", "delete"}
    export_model("gs://bucket", {"weights": "1", "stale": "1"})
    export_model("gs://bucket", {"weights": "2"})
    assert gcs.cat(gcs.find("/bucket/test-uid/model")) == {"/bucket/test-uid/model/weights": b"2"}
