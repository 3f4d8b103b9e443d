"""Artifacts as files, in a directory or in an object store.

The lease is checked immediately before a file is created, but not in the same transaction. A worker that loses
its lease in between can leave an unreferenced file, and cannot change an existing one.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from kubetune_core.artifacts.base import ArtifactStore
from kubetune_core.storage.base import Lease, LeaseLostError, Storage


def _require_lease(storage: Storage, lease: Lease | None) -> None:
    if lease and not storage.holds_lease(lease):
        raise LeaseLostError


class DirectoryArtifactStore(ArtifactStore):
    """Stores artifacts below `directory`, which must be on a file system that supports hard links."""

    def __init__(self, storage: Storage, directory: Path) -> None:
        self._storage = storage
        self._directory = directory

    def _create(self, name: str, content: bytes, lease: Lease | None) -> bool:
        path = self._directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # The leading dot makes the name invalid for an artifact, so `list` skips it.
        with TemporaryDirectory(dir=self._directory, prefix=".writing-") as staging_directory:
            staged_path = Path(staging_directory, "content")
            with staged_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            _require_lease(self._storage, lease)
            try:
                # Unlike a rename, a link fails if the destination exists.
                path.hardlink_to(staged_path)
            except FileExistsError:
                return False
        return True

    def _read(self, name: str) -> bytes | None:
        try:
            return (self._directory / name).read_bytes()
        except FileNotFoundError:
            return None

    def _remove(self, name: str) -> None:
        (self._directory / name).unlink(missing_ok=True)

    def _list_names(self) -> Iterable[str]:
        paths = self._directory.rglob("*")
        return [path.relative_to(self._directory).as_posix() for path in paths if path.is_file()]


class FileSystem(Protocol):
    """The required part of `fsspec.AbstractFileSystem`, which this package may not import."""

    def pipe_file(self, path: str, value: bytes, mode: str) -> object: ...

    def cat_file(self, path: str) -> bytes: ...

    def rm_file(self, path: str) -> object: ...

    def find(self, path: str) -> Iterable[str]: ...

    def invalidate_cache(self, path: str) -> None: ...


class FsspecArtifactStore(ArtifactStore):
    """Stores artifacts in an object store that creates objects atomically, such as S3 or GCS.

    `file_system` and `root` are the result of `fsspec.url_to_fs`.
    """

    def __init__(self, storage: Storage, file_system: FileSystem, root: str) -> None:
        self._storage = storage
        self._file_system = file_system
        self._root = root.rstrip("/")

    def _create(self, name: str, content: bytes, lease: Lease | None) -> bool:
        _require_lease(self._storage, lease)
        try:
            self._file_system.pipe_file(f"{self._root}/{name}", content, mode="create")
        except FileExistsError:
            return False
        return True

    def _read(self, name: str) -> bytes | None:
        try:
            return self._file_system.cat_file(f"{self._root}/{name}")
        except FileNotFoundError:
            return None

    def _remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._file_system.rm_file(f"{self._root}/{name}")

    def _list_names(self) -> Iterable[str]:
        # fsspec caches listings, which other workers' writes make stale.
        self._file_system.invalidate_cache(self._root)
        return [path.removeprefix(f"{self._root}/") for path in self._file_system.find(self._root)]
