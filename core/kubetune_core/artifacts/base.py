"""The interface for an experiment's immutable files, such as models and checkpoints.

The content under a name never changes, so a reader needs no lock and a cached copy cannot be stale. A write for a
trial is fenced by its lease, and its name includes the lease's token, so a worker that has lost its lease can
neither replace nor delete the files of the worker that took over the trial.
"""

import builtins
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable

from kubetune_core.errors import KubetuneError
from kubetune_core.records import Evaluation, TrialState
from kubetune_core.storage.base import Lease, Storage

_NAME_PATTERN = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)


class ArtifactExistsError(KubetuneError):
    """The name is already used for other content."""


class ArtifactStore(ABC):
    def put(self, name: str, content: bytes, lease: Lease | None = None) -> None:
        """Store `content` under a new name. Repeating the call with the same content has no effect.

        Raises LeaseLostError if `lease` is not held, and ArtifactExistsError if the name has other content.
        """
        _validate_name(name)
        if self._create(name, content, lease):
            return
        existing_content = self._read(name)
        if existing_content is None:
            raise KubetuneError(
                f"artifact {name!r} or its experiment was deleted or replaced during the write"
            )
        if existing_content != content:
            raise ArtifactExistsError(f"artifact {name!r} already exists with other content; use a new name")

    def get(self, name: str) -> bytes | None:
        """Return the content of an artifact, or None if it does not exist."""
        _validate_name(name)
        return self._read(name)

    def delete(self, name: str) -> None:
        """Delete an artifact, if it exists."""
        _validate_name(name)
        self._remove(name)

    @abstractmethod
    def _create(self, name: str, content: bytes, lease: Lease | None) -> bool:
        """Write an artifact so that no reader sees part of it. Return False if it already exists."""

    @abstractmethod
    def _read(self, name: str) -> bytes | None: ...

    @abstractmethod
    def _remove(self, name: str) -> None: ...

    @abstractmethod
    def _list_names(self) -> Iterable[str]: ...

    def list(self, prefix: str = "") -> builtins.list[str]:
        """Return the sorted names of the artifacts that begin with `prefix`."""
        return sorted(
            name for name in self._list_names() if name.startswith(prefix) and _NAME_PATTERN.fullmatch(name)
        )


def put_evaluation_files(
    artifacts: ArtifactStore, lease: Lease, evaluation: Evaluation, archive: bytes
) -> Evaluation:
    """Store the learner's files for `evaluation`, and return the evaluation to append, which refers to them."""
    name = f"files-{evaluation.trial}-{evaluation.stage}-{lease.token}"
    artifacts.put(name, archive, lease)
    return evaluation.replace(artifact=name)


def delete_orphaned_evaluation_files(artifacts: ArtifactStore, storage: Storage) -> None:
    """Delete the files of evaluations that were never appended, or that a crashed worker did not clean up."""
    # In this order, files are kept if they may still be appended, or have been appended as the incumbent's.
    names = artifacts.list("files-")
    running_prefixes = tuple(
        f"files-{trial.number}-"
        for trial in storage.get_unfinished_trials()
        if trial.state is TrialState.RUNNING
    )
    incumbent = storage.get_statistics().incumbent
    for name in names:
        if not name.startswith(running_prefixes) and not (incumbent and name == incumbent.artifact_name):
            artifacts.delete(name)


def _validate_name(name: str) -> None:
    if not _NAME_PATTERN.fullmatch(name):
        raise KubetuneError(
            "an artifact's name must be a relative path of letters, digits, '_', '-' and '.', with no segment "
            f"that begins with '-' or '.'; got {name!r}"
        )
