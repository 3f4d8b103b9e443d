"""Locate, import and fingerprint the user's code."""

import hashlib
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.variables import CODE_VARIABLE
from kubetune_worker.learners.base import LearnerConfig


class CodeChangedError(InputError):
    """Stops the worker and not just a trial, since later scores would not be comparable with earlier ones."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "the learner's code or data has changed during the run; restore it and resume, or start a new run"
        )


def get_code_directory(config: LearnerConfig) -> Path:
    return Path(os.environ.get(CODE_VARIABLE) or config.base_dir).absolute()


def import_object(module_name: str, name: str, directory: Path, field: str) -> tuple[Any, list[Path]]:
    """Return the callable and its module's file, if it has one. `field` is the key of `spec.learner` that names it."""
    sys.path.insert(0, str(directory))
    try:
        value = module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"spec.learner.{field}: there is no module {module_name!r}, neither in {directory} nor installed"
        ) from None
    file = getattr(module, "__file__", None)
    for part in name.split("."):
        if not hasattr(value, part):
            public_names = [attribute for attribute in dir(value) if not attribute.startswith("_")]
            raise InputError(
                f"spec.learner.{field}: {file or module_name} has no {part!r}; {format_suggestion(part, public_names)}"
            )
        value = getattr(value, part)
    if not callable(value):
        raise InputError(f"spec.learner.{field}: {name} is a {type(value).__name__}, which cannot be called")
    return value, [Path(file)] if file and Path(file).is_file() else []


def get_listed_files(config: LearnerConfig) -> dict[str, Path]:
    return {name: get_code_directory(config) / name for name in config.spec.learner.files}


def compute_code_fingerprint(config: LearnerConfig, other_files: Iterable[Path] = ()) -> str:
    """Hash the contents of `learner.files` and `other_files`. Their paths may differ between hosts."""
    digest = hashlib.sha256()
    for path in [*get_listed_files(config).values(), *other_files]:
        if not path.is_file():
            raise InputError(f"spec.learner.files: there is no file {path}")
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
