"""Merge pod templates, with semantics close to those of a strategic merge patch."""

from typing import Any

from kubernetes.utils import parse_quantity

from kubetune_core.kube.names import Manifest
from kubetune_core.spec.workers import MERGE_KEYS

CONTAINER_FIELDS = ("containers", "initContainers")
# A list that is neither here nor in MERGE_KEYS is replaced.
_CONCATENATED_FIELDS = ("envFrom", "tolerations")


def merge_manifests(base: Manifest, *overrides: Manifest) -> Manifest:
    """Return `base` with each override merged in. A null removes the field. No argument is modified."""
    merged = dict(base)
    for override in overrides:
        for key, value in override.items():
            if value is None:
                merged.pop(key, None)
            else:
                merged[key] = _merge_field(key, merged.get(key), value)
    return merged


def _merge_field(key: str, base: Any, override: Any) -> Any:
    if isinstance(base, dict) and isinstance(override, dict):
        if key == "resources":
            return _merge_resources(base, override)
        return merge_manifests(base, override)
    if isinstance(base, list) and isinstance(override, list):
        if key in _CONCATENATED_FIELDS:
            return base + [entry for entry in override if entry not in base]
        if key in MERGE_KEYS:
            return _merge_keyed_list(key, base, override)
    return override


def _merge_keyed_list(key: str, base: list[Manifest], override: list[Manifest]) -> list[Manifest]:
    merge_key = MERGE_KEYS[key]
    entries = {entry[merge_key]: entry for entry in base}
    for entry in override:
        identifier = entry[merge_key]
        if key in CONTAINER_FIELDS:
            entries[identifier] = merge_manifests(entries.get(identifier, {}), entry)
        else:
            # Variables and volumes have mutually exclusive fields, so merging two could give an invalid one.
            entries[identifier] = entry
    return list(entries.values())


def _merge_resources(base: Manifest, override: Manifest) -> Manifest:
    """Merge requests and limits. A limit in `base` is raised to a larger request in `override`."""
    requests = override.get("requests") or {}
    limits = override.get("limits") or {}
    raised_limits = {
        name: max(limit, requests.get(name, limit), key=parse_quantity)
        for name, limit in (base.get("limits") or {}).items()
    }
    return {
        **base,
        **override,
        # As in Kubernetes, a request defaults to the limit.
        "requests": (base.get("requests") or {}) | limits | requests,
        "limits": raised_limits | limits,
    }
