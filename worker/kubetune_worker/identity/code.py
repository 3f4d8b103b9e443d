"""Compute the code and library parts of an identity, for a Python callable or for a command."""

import hashlib
import os
import sys
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from types import FunctionType
from urllib.parse import parse_qsl, urlsplit

from kubetune_core.state.identity import Identity
from kubetune_worker.identity.modules import ImportScanner, get_library_versions, hash_file, is_user_file
from kubetune_worker.identity.references import References, is_importable

# The experiment record must stay small, so further entries share one digest.
_MAX_ENTRIES = 200
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash", ".r", ".jl", ".pl", ".rb", ".js", ".mjs", ".ts", ".lua", ".jar")
# Of a directory of data, the files beyond this total count by their name and size only.
_MAX_HASHED_BYTES = 1 << 30
# A new release of one of these may change scores. That of a library for arrays, plots or logs does not.
_MODEL_LIBRARIES = {
    "catboost",
    "jax",
    "keras",
    "lightgbm",
    "sklearn",
    "tensorflow",
    "torch",
    "transformers",
    "xgboost",
}
_SIGNATURE_KEYS = ("sig", "token", "expires", "credential")


def identify_callable(root: object, listed_files: Mapping[str, Path]) -> Identity:
    references = References(root)
    scanner = ImportScanner(sys.path)
    for module_name in references.module_names:
        scanner.add_module(module_name)
    for definition in references.definitions:
        if isinstance(definition, FunctionType) and not is_importable(definition):
            scanner.add_code(definition.__code__)
    files = {f"module {name}": path for name, path in scanner.user_files.items()}
    return Identity(
        files=hash_files({**files, **listed_files}),
        values=_limit_entries(references.digests),
        libraries=get_library_versions(scanner.library_names & _MODEL_LIBRARIES),
    )


def find_command_files(command: list[str]) -> dict[str, Path]:
    """Return the user's scripts that `command` names, and the modules that its Python scripts import."""
    files: dict[str, Path] = {}
    for index, argument in enumerate(command):
        path = Path(argument)
        is_script = path.suffix.lower() in _SCRIPT_SUFFIXES or (index < 2 and not path.is_absolute())
        # Unlike Path.is_file, this accepts an argument that is too long to be a file name.
        if is_script and os.path.isfile(argument) and is_user_file(path.absolute()):  # noqa: PTH113
            files[argument] = path.absolute()
    python_scripts = [path for path in files.values() if path.suffix == ".py"]
    scanner = ImportScanner([*(str(path.parent) for path in python_scripts), str(Path.cwd())])
    for path in python_scripts:
        scanner.add_script(path)
    for option, module_name in pairwise(command):
        if option == "-m":
            scanner.add_module(module_name)
            scanner.add_module(f"{module_name}.__main__")
    return files | {f"module {name}": path for name, path in scanner.user_files.items()}


def hash_files(files: Mapping[str, Path]) -> dict[str, str]:
    return _limit_entries({name: hash_file(path) for name, path in files.items()})


def hash_data_source(location: str) -> str:
    """Return a digest of data that the user's code reads by itself. A URL is not downloaded for this."""
    digest = hashlib.sha256()
    if "://" in location:
        url = urlsplit(location)
        is_signed = any(key in name.lower() for name, _ in parse_qsl(url.query) for key in _SIGNATURE_KEYS)
        digest.update(repr((url.hostname, url.path, "" if is_signed else url.query)).encode())
        return digest.hexdigest()[:16]
    root = Path(location)
    total_bytes = 0
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        if path.is_file():
            size = path.stat().st_size
            content_digest = hash_file(path) if total_bytes < _MAX_HASHED_BYTES else ""
            digest.update(repr((path.relative_to(root).as_posix(), size, content_digest)).encode())
            total_bytes += size
    return digest.hexdigest()[:16]


def _limit_entries(digests: dict[str, str]) -> dict[str, str]:
    entries = sorted(digests.items())
    if len(entries) <= _MAX_ENTRIES:
        return dict(entries)
    remainder = hashlib.sha256(repr(entries[_MAX_ENTRIES:]).encode()).hexdigest()[:16]
    return dict(entries[:_MAX_ENTRIES]) | {f"one of those after {entries[_MAX_ENTRIES - 1][0]}": remainder}
