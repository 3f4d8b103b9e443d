"""Merge kubeconfig files by kubectl's rules.

The client library's own merger takes the last `current-context`, fails on an empty file, and resolves a user's
relative paths against the file that defines the cluster.
"""

import os
from pathlib import Path
from typing import Any

import yaml

from kubetune_core.errors import InputError

# Each list of named entries, and the key of an entry's settings.
_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def merge_kubeconfigs(paths: list[Path]) -> dict[str, Any]:
    """Merge the files. For `current-context` and for each named entry, the first file that defines it wins."""
    current_context = None
    entries: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    for path in paths:
        document = _read_document(path)
        current_context = current_context or document.get("current-context") or None
        for section, key in _SECTIONS.items():
            for name, settings in _read_entries(document, section, path).items():
                entries[section].setdefault(name, {"name": name, key: settings})
    merged = {section: list(by_name.values()) for section, by_name in entries.items()}
    return {"current-context": current_context, **merged}


def _read_document(path: Path) -> dict[str, Any]:
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the kubeconfig {path}: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"the kubeconfig {path} must be a mapping, got {type(document).__name__}")
    return document


def _read_entries(document: dict[str, Any], section: str, path: Path) -> dict[str, dict[str, Any]]:
    """Return each entry's settings by name."""
    key = _SECTIONS[section]
    items = document.get(section) or []
    if not isinstance(items, list) or not all(_is_entry(item, key) for item in items):
        raise InputError(
            f"the kubeconfig {path}: {section} must be a list of mappings with 'name' and {key!r}"
        )
    entries = {}
    for item in items:
        name = item.get("name") or ""
        if name in entries:
            raise InputError(f"the kubeconfig {path}: {section} has the name {name!r} twice")
        # kubectl treats an empty value as unset.
        settings = {field: value for field, value in (item.get(key) or {}).items() if value not in (None, "")}
        entries[name] = _resolve_paths(settings, path.absolute().parent)
    return entries


def _is_entry(item: object, key: str) -> bool:
    if not isinstance(item, dict):
        return False
    return isinstance(item.get("name"), str | None) and isinstance(item.get(key), dict | None)


def _resolve_paths(settings: dict[str, Any], directory: Path) -> dict[str, Any]:
    resolved = {field: str(directory / str(settings[field])) for field in _PATH_FIELDS if field in settings}
    match settings:
        # A command without a separator is looked up on the PATH.
        case {"exec": {"command": str(command)} as plugin} if os.sep in command:
            return settings | resolved | {"exec": {**plugin, "command": str(directory / command)}}
    return settings | resolved
