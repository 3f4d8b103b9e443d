"""The inputs that define a run's scores besides its spec: the data, the user's code and the libraries."""

from typing import NamedTuple

from kubetune_core.records import Record

# The key in `Identity.values` of the data that a function or a command reads by itself.
DATA_SOURCE = "data.source"


class Identity(Record):
    """Digests by content, so that they are equal on every host and for every path."""

    # The digest of the parsed table and its splits. None if the learner reads its own data.
    data: str | None = None
    # The digest of each of the user's source files, by module or file name.
    files: dict[str, str] = {}
    # The digest of each value that the user's code refers to, by name. A value may differ between processes,
    # as a start time does, so these are compared when a run is resumed and not when a worker joins it.
    values: dict[str, str] = {}
    # The version of each library that determines the scores, by import name.
    libraries: dict[str, str] = {}

    def without_values(self) -> Identity:
        return self.replace(values={})


class IdentityChanges(NamedTuple):
    """The differences between a stored identity and the current one."""

    data: bool
    # The names of the files and values that differ.
    code: list[str]
    # For each library whose version differs: its name, the stored version and the current version.
    libraries: list[tuple[str, str, str]]


def compare_identities(stored: Identity, current: Identity) -> IdentityChanges:
    file_names = sorted(stored.files.keys() | current.files.keys())
    changed_files = [name for name in file_names if stored.files.get(name) != current.files.get(name)]
    # A value or a library that only one side refers to implies a change in the code that refers to it.
    changed_values = [
        name for name, digest in stored.values.items() if current.values.get(name, digest) != digest
    ]
    changed_libraries = [
        (name, version, current.libraries[name])
        for name, version in stored.libraries.items()
        if _get_feature_release(current.libraries.get(name, version)) != _get_feature_release(version)
    ]
    return IdentityChanges(stored.data != current.data, changed_files + changed_values, changed_libraries)


def _get_feature_release(version: str) -> list[str]:
    """Return the major and minor version. Defaults and algorithms change between these, not in a patch."""
    return version.split(".")[:2]
