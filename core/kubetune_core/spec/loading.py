"""Load and validate a spec from a file or a mapping. Each error names the field and the cause."""

import reprlib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kubetune_core.errors import InputError
from kubetune_core.spec.base import Section
from kubetune_core.spec.experiment import Experiment, Spec
from kubetune_core.spec.yaml_parsing import parse_yaml

MAX_FILE_BYTES = 1_000_000
_MAX_REPORTED_ERRORS = 20


def load_experiment(path: Path) -> Experiment:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: an experiment file may have at most {MAX_FILE_BYTES:,} bytes")
    document = parse_yaml(content, str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected a mapping with the keys apiVersion, kind, metadata and spec")
    return _validate_section(Experiment, document, ())


def parse_spec(fields: Any) -> Spec:
    return _validate_section(Spec, fields, ("spec",))


def _validate_section[S: Section](model: type[S], fields: Any, root: tuple[str, ...]) -> S:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        messages = [_format_error(details, root) for details in error.errors()[:_MAX_REPORTED_ERRORS]]
        raise InputError("\n".join(messages)) from None


def _format_error(details: ErrorDetails, root: tuple[str, ...]) -> str:
    path = ".".join(str(part) for part in root + details["loc"]) or "the file"
    match details["type"]:
        case "value_error":
            message = str(details["ctx"]["error"])
            return message if message.startswith(f"{path}.") else f"{path}: {message}"
        case "missing":
            return f"{path}: is required"
        case "string_pattern_mismatch" if path.endswith(".name"):
            expected = "should be lower-case letters, digits, '-' and '.', as Kubernetes requires"
        case "model_type":
            expected = "should be a mapping of keys to values"
        case _:
            expected = details["msg"].removeprefix("Input ")
    return f"{path}: {expected}, got {reprlib.repr(details['input'])}"
