"""Keep a run's `model/` equal to the stored model, without deleting files that a user has put there.

A manifest beside the directory lists the files that kubetune wrote. Only those are replaced or deleted.
"""

import io
import logging
import zipfile
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from kubetune_core.artifacts.archive import unpack_archive
from kubetune_core.artifacts.atomic_files import write_atomically
from kubetune_core.artifacts.database import DatabaseArtifactStore
from kubetune_core.records import Record
from kubetune_core.storage import Storage

MODEL_DIRECTORY = "model"
MANIFEST_FILE = ".model-files.json"

logger = logging.getLogger(__name__)


class _Manifest(Record):
    # The name of the artifact that the directory holds. None if there is no model.
    blob: str | None = None
    is_complete: bool = True
    # By relative path, the CRC-32 of each content that kubetune may have written there.
    checksums: dict[str, list[int]] = {}


def read_model(storage: Storage) -> bytes | None:
    """Return the model's directory as a zip archive."""
    artifact_name = _get_artifact_name(storage)
    return DatabaseArtifactStore(storage).get(artifact_name) if artifact_name else None


def create_missing_manifest(storage: Storage, run_directory: Path) -> None:
    """Version 0.1.0 wrote no manifest. Call this while `storage` still has the model that it wrote."""
    if not (run_directory / MANIFEST_FILE).exists() and (archive := read_model(storage)):
        _write_manifest(run_directory, _Manifest(is_complete=False, checksums=_list_checksums(archive)))


def is_model_outdated(storage: Storage, run_directory: Path) -> bool:
    """Return whether a process ended between committing a model and writing it to the directory."""
    if not (run_directory / MANIFEST_FILE).exists():
        return bool(_get_artifact_name(storage)) and not (run_directory / MODEL_DIRECTORY).exists()
    manifest = _read_manifest(run_directory)
    return not manifest.is_complete or manifest.blob != _get_artifact_name(storage)


def write_model(storage: Storage, run_directory: Path) -> None:
    """Replace the previous model's files by those of the committed model, if there is one."""
    artifact_name = _get_artifact_name(storage)
    archive = DatabaseArtifactStore(storage).get(artifact_name) if artifact_name else None
    if archive is None:
        delete_model(run_directory)
        return
    old_checksums, new_checksums = _read_manifest(run_directory).checksums, _list_checksums(archive)
    managed_checksums = {
        name: old_checksums.get(name, []) + new_checksums.get(name, [])
        for name in old_checksums | new_checksums
    }
    model_directory = run_directory / MODEL_DIRECTORY
    # Unpacked first, so that a full disk leaves the previous model intact.
    with TemporaryDirectory(dir=run_directory, prefix=".writing-") as staging_directory:
        unpack_archive(archive, Path(staging_directory))
        _write_manifest(run_directory, _Manifest(is_complete=False, checksums=managed_checksums))
        for name in old_checksums.keys() - new_checksums.keys():
            _delete_managed_file(model_directory, name, managed_checksums[name])
        for name in new_checksums:
            path = model_directory / name
            if path.exists() and not _has_checksum(path, managed_checksums[name]):
                _rename_to_backup(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            Path(staging_directory, name).move(path)
    _write_manifest(run_directory, _Manifest(blob=artifact_name, checksums=new_checksums))


def delete_model(run_directory: Path) -> None:
    for name, checksums in _read_manifest(run_directory).checksums.items():
        _delete_managed_file(run_directory / MODEL_DIRECTORY, name, checksums)
    (run_directory / MANIFEST_FILE).unlink(missing_ok=True)


def _get_artifact_name(storage: Storage) -> str | None:
    experiment = storage.find_experiment()
    return experiment.final_result.model_artifact if experiment and experiment.final_result else None


def _list_checksums(archive: bytes) -> dict[str, list[int]]:
    with zipfile.ZipFile(io.BytesIO(archive)) as reader:
        return {
            member.filename: [member.CRC]
            for member in reader.infolist()
            if _is_inside_directory(member.filename)
        }


def _is_inside_directory(name: str) -> bool:
    """An archive or a manifest from elsewhere must not name a file outside the model's directory."""
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _read_manifest(run_directory: Path) -> _Manifest:
    path = run_directory / MANIFEST_FILE
    try:
        return _Manifest.model_validate_json(path.read_bytes())
    except FileNotFoundError, ValidationError:
        # Then no file is known to be ours, and none is deleted.
        return _Manifest()


def _write_manifest(run_directory: Path, manifest: _Manifest) -> None:
    with write_atomically(run_directory / MANIFEST_FILE) as path:
        path.write_text(manifest.model_dump_json(), encoding="utf-8")


def _has_checksum(path: Path, checksums: list[int]) -> bool:
    return path.is_file() and zlib.crc32(path.read_bytes()) in checksums


def _delete_managed_file(model_directory: Path, name: str, checksums: list[int]) -> None:
    if not _is_inside_directory(name) or not _has_checksum(model_directory / name, checksums):
        return
    (model_directory / name).unlink()
    # rmdir succeeds only on a directory that is now empty.
    with suppress(OSError):
        for parent in Path(name).parents:
            (model_directory / parent).rmdir()


def _rename_to_backup(path: Path) -> None:
    candidates = (path.with_name(f"{path.name}.backup-{number}") for number in count(1))
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    path.rename(backup_path)
    logger.warning("%s was not written by kubetune, so it has been renamed to %s", path, backup_path.name)
