"""`spec.output`: copy the run directory to a location that outlives the experiment."""

import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

from kubetune_core.artifacts.model_directory import MODEL_DIRECTORY
from kubetune_core.artifacts.run_directory import RESULT_FILE, write_results
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage import DATABASE_FILE, Storage
from kubetune_core.storage.sqlite import SqliteStorage


@contextmanager
def _open_destination(experiment: ExperimentRecord, base_dir: Path) -> Iterator[tuple[Any, str]]:
    from kubetune_worker.data.io.locations import is_http_url, resolve_location, translate_io_errors

    output = experiment.spec.output or ""
    try:
        if is_http_url(output):
            raise InputError("a web server cannot be written to; give a path, or an s3:// or gs:// URL")
        filesystem, root = resolve_location(output, base_dir)
        with translate_io_errors("write to", output):
            yield filesystem, f"{root.rstrip('/')}/{experiment.name[:200]}-{experiment.uid}"
    except KubetuneError as error:
        raise InputError(f"spec.output: {error}") from None


def _make_directory(filesystem: Any, path: str) -> None:
    # An object store has no directories, and would take this as a request for a new bucket.
    if not {"s3", "gs"} & set(filesystem.protocol):
        filesystem.makedirs(path, exist_ok=True)


def check_output(experiment: ExperimentRecord, base_dir: Path, worker: str) -> None:
    if not experiment.spec.output:
        return
    with _open_destination(experiment, base_dir) as (filesystem, path):
        # A new name each time: on GCS, overwriting an object needs the permission to delete it.
        probe_path = f"{path}/.probe-{worker}-{uuid.uuid4().hex[:8]}"
        _make_directory(filesystem, path)
        filesystem.pipe_file(probe_path, b"")
        _delete_if_permitted(filesystem, probe_path)


def _delete_if_permitted(filesystem: Any, path: str) -> None:
    """Credentials that may write but not delete are enough."""
    from kubetune_worker.data.io.locations import AccessDeniedError, translate_io_errors

    with suppress(AccessDeniedError), translate_io_errors("delete", path), suppress(FileNotFoundError):
        filesystem.rm_file(path)


def write_output(storage: Storage, final_record: ExperimentRecord, base_dir: Path) -> None:
    """Write the run as it will be once `final_record` is its experiment record."""
    if not final_record.spec.output:
        return
    from kubetune_worker.data.io.locations import translate_disk_full

    with translate_disk_full("prepare spec.output"), TemporaryDirectory() as temporary_directory:
        export_directory = Path(temporary_directory, "export")
        export_directory.mkdir()
        with SqliteStorage(export_directory / DATABASE_FILE, create=True) as copy:
            copy.copy_from(storage)
            copy.compare_and_swap_experiment(final_record.replace(version=copy.get_experiment().version))
            write_results(copy, export_directory)
        names = [
            file.relative_to(export_directory).as_posix()
            for file in export_directory.rglob("*")
            if file.is_file()
        ]
        # The database identifies the model's files, so it follows them. Whoever sees the result can rely on the rest.
        names.sort(key=lambda name: (name == RESULT_FILE, name == DATABASE_FILE, name))
        with _open_destination(final_record, base_dir) as (filesystem, path):
            old_checksums = _read_exported_checksums(
                filesystem, path, Path(temporary_directory, DATABASE_FILE)
            )
            if "file" in filesystem.protocol:
                _replace_local_files(export_directory, names, Path(path), old_checksums)
                return
            for name in old_checksums.keys() - names:
                _delete_if_permitted(filesystem, f"{path}/{name}")
            for name in names:
                _make_directory(filesystem, f"{path}/{name}".rpartition("/")[0])
                filesystem.put_file(str(export_directory / name), f"{path}/{name}")


def _read_exported_checksums(filesystem: Any, path: str, database_copy: Path) -> dict[str, int]:
    """Return the CRC-32 of each model file of an earlier export to `path`, by its relative path."""
    from kubetune_worker.data.io.locations import AccessDeniedError, translate_io_errors

    # Credentials that may write but not read are enough.
    with suppress(AccessDeniedError), translate_io_errors("read", path), suppress(FileNotFoundError):
        filesystem.get_file(f"{path}/{DATABASE_FILE}", str(database_copy))
        try:
            with SqliteStorage(database_copy) as storage:
                final_result = storage.get_experiment().final_result
                archive = (
                    storage.read_blob(final_result.model_artifact)
                    if final_result and final_result.model_artifact
                    else None
                )
        except KubetuneError:
            raise InputError(f"{path}/{DATABASE_FILE} is not a kubetune run; move it elsewhere") from None
        if archive:
            with ZipFile(BytesIO(archive)) as reader:
                members = [member for member in reader.infolist() if ".." not in Path(member.filename).parts]
                return {f"{MODEL_DIRECTORY}/{member.filename}": member.CRC for member in members}
    return {}


def _replace_local_files(
    source: Path, names: list[str], destination: Path, old_checksums: dict[str, int]
) -> None:
    def compute_checksum(path: Path) -> int | None:
        return zlib.crc32(path.read_bytes()) if path.is_file() else None

    for name in names:
        if name.startswith(f"{MODEL_DIRECTORY}/") and (destination / name).is_file():
            own_checksums = old_checksums.get(name), compute_checksum(source / name)
            if compute_checksum(destination / name) not in own_checksums:
                raise InputError(f"{destination / name} was not written by kubetune; move it elsewhere")
    destination.mkdir(parents=True, exist_ok=True)
    # All files are staged before any is replaced, so that a full disk leaves the earlier export intact.
    with TemporaryDirectory(dir=destination, prefix=".writing-") as staging_directory:
        for index, name in enumerate(names):
            with (
                (source / name).open("rb") as file,
                Path(staging_directory, str(index)).open("wb") as staged_file,
            ):
                shutil.copyfileobj(file, staged_file)
                staged_file.flush()
                os.fsync(staged_file.fileno())
        for name in old_checksums.keys() - names:
            if compute_checksum(destination / name) == old_checksums[name]:
                (destination / name).unlink()
        for index, name in enumerate(names):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            Path(staging_directory, str(index)).replace(destination / name)
