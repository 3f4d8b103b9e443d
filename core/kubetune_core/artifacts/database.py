"""Artifacts as blobs in the experiment's storage. This is the default, and suits small items."""

from collections.abc import Iterable

from kubetune_core.artifacts.base import ArtifactStore
from kubetune_core.storage.base import Lease, Storage


class DatabaseArtifactStore(ArtifactStore):
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def _create(self, name: str, content: bytes, lease: Lease | None) -> bool:
        return self._storage.create_blob(name, content, lease)

    def _read(self, name: str) -> bytes | None:
        return self._storage.read_blob(name)

    def _remove(self, name: str) -> None:
        self._storage.delete_blob(name)

    def _list_names(self) -> Iterable[str]:
        return self._storage.list_blobs()
