"""Build an experiment from an experiment file or a table, and from overrides of its fields."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kubetune_core.errors import InputError
from kubetune_core.spec import Experiment, Spec, load_experiment, parse_spec
from kubetune_core.spec.experiment import Metadata


def resolve_experiment(source: str, overrides: Mapping[str, Any]) -> tuple[Experiment, Path]:
    """Return the experiment and the directory that its relative paths refer to."""
    if source.lower().endswith((".yaml", ".yml")):
        experiment = load_experiment(Path(source))
        metadata, fields, base_dir = experiment.metadata, experiment.spec.model_dump(), Path(source).parent
    else:
        location = source if "://" in source else Path(source).as_posix()
        metadata, fields, base_dir = (
            Metadata(name=derive_experiment_name(source)),
            {"data": {"source": location}},
            Path(),
        )
    return Experiment(metadata=metadata, spec=apply_overrides(fields, overrides)), base_dir.absolute()


def apply_overrides(fields: dict[str, Any], overrides: Mapping[str, Any]) -> Spec:
    """Set each override that is not None in `fields`, and parse them. A key is a path such as `stop.time`."""
    for path, value in overrides.items():
        if value is not None:
            *sections, key = path.split(".")
            section = fields
            for name in sections:
                section[name] = section.get(name) or {}
                section = section[name]
                if not isinstance(section, dict):
                    raise InputError(f"cannot set {path}: {name} has no fields")
            section[key] = value
    return parse_spec(fields)


def derive_experiment_name(source: str) -> str:
    """Return a valid experiment name for a path or URL."""
    stem = Path(source.partition("?")[0]).name.partition(".")[0]
    return re.sub(r"[^a-z0-9]+", "-", stem.lower())[:63].strip("-") or "experiment"
