"""Parse `--set PATH=VALUE`, which overrides any field of the spec."""

from collections.abc import Iterable
from typing import Any

from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from kubetune_core.spec.data import ReadOptions
from kubetune_core.spec.yaml_parsing import parse_yaml


def parse_overrides(settings: Iterable[str] | None) -> dict[str, Any]:
    """Return the values by path.

    A value in brackets, braces or quotes is YAML. Any other is a string, which the spec converts.
    """
    overrides: dict[str, Any] = {}
    for setting in settings or ():
        path, _, value = setting.partition("=")
        if not path or not value:
            raise InputError(f"--set takes PATH=VALUE, such as validation.orderBy=date, got {setting!r}")
        path = path.removeprefix("spec.")
        is_yaml = value.startswith(("[", "{", '"', "'")) or path.startswith(("learner.params.", "space."))
        overrides[path] = parse_yaml(value, f"--set {path}: the value") if is_yaml else value
    return overrides


def parse_read_options(settings: Iterable[str] | None) -> ReadOptions:
    """Parse the overrides of `predict`, which accepts only fields under `data.read`."""
    fields = {}
    for path, value in parse_overrides(settings).items():
        if not path.startswith("data.read."):
            raise InputError(f"--set {path}: predict takes only settings under data.read")
        fields[path.removeprefix("data.read.")] = value
    data = parse_spec({"data": {"source": "new rows", "read": fields}}).data
    assert data
    return data.read
