"""The base model and the field types of the spec. All sizes are bounded, as the cost limits of CEL require."""

import json
import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from kubetune_core.errors import format_suggestion

MAX_PARAMETERS = 100
MAX_PARTIES = 50
MAX_VALUE_CHARACTERS = 4096

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART_PATTERN = r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?"
_DURATION_PATTERN = rf"^(?:{_DURATION_PART_PATTERN})+$"


class Section(BaseModel):
    """One mapping of the spec: camelCase in files, snake_case in Python."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, mapping: Any) -> Any:
        if not isinstance(mapping, dict):
            return mapping
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in mapping:
            if key not in keys and key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                raise ValueError(f"unknown key {key!r}; {format_suggestion(str(key), keys)}")
        # As in Kubernetes, a null value is equivalent to an absent key.
        return {key: value for key, value in mapping.items() if value is not None}


def _parse_duration(value: Any) -> Any:
    if not isinstance(value, str) or re.fullmatch(r"[0-9.]+", value):
        return value
    if not re.match(_DURATION_PATTERN, value):
        raise ValueError(f"expected a duration such as 90s, 30m or 1h30m, got {value!r}")
    return sum(
        float(count) * _SECONDS_PER_UNIT[unit] for count, unit in re.findall(_DURATION_PART_PATTERN, value)
    )


def _round_duration(seconds: float) -> float:
    """Round to the microseconds that `format_duration` writes, so that a stored spec equals its source."""
    return max(round(seconds, 6), 1e-6)


def format_duration(seconds: float) -> str:
    return f"{seconds:f}".rstrip("0").rstrip(".") + "s"


def _normalize_like_kubectl(value: JsonValue) -> JsonValue:
    """Convert 1.0 to 1 and sort keys, as kubectl does, so that a file means the same locally and in a cluster."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, list):
        return [_normalize_like_kubectl(item) for item in value]
    if isinstance(value, dict):
        return {key: _normalize_like_kubectl(item) for key, item in sorted(value.items())}
    return value


def _convert_boolean_keys(value: Any) -> Any:
    """Convert the keys true and false, such as class labels, to strings, as kubectl does."""
    if not isinstance(value, dict):
        return value
    return {json.dumps(key) if isinstance(key, bool) else key: item for key, item in value.items()}


def _validate_value(value: JsonValue) -> JsonValue:
    if (length := len(json.dumps(value, allow_nan=False))) > MAX_VALUE_CHARACTERS:
        raise ValueError(f"a value may have at most {MAX_VALUE_CHARACTERS} characters as JSON, got {length}")
    return _normalize_like_kubectl(value)


def unwrap_value(value: JsonValue) -> JsonValue:
    """Return a spec value as a learner receives it: `{float: 1}` is 1.0 and `{int: 1}` is 1."""
    match value:
        case {"float": int() | float() as number, **others} if not others:
            return float(number)
        case {"int": int() as number, **others} if not others:
            return number
    return value


def is_dotted_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def is_object_path(path: str) -> bool:
    """Return whether `path` has the form MODULE:NAME, where MODULE is an import name and not a file name."""
    module, _, name = path.partition(":")
    return is_dotted_name(module) and is_dotted_name(name) and not module.endswith(".py")


Duration = Annotated[
    float,
    Field(gt=0, le=366 * 86400),
    BeforeValidator(_parse_duration),
    AfterValidator(_round_duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _DURATION_PATTERN, "maxLength": 32}),
]
Name = Annotated[str, Field(min_length=1, max_length=253)]
Location = Annotated[str, Field(min_length=1, max_length=2048)]
Value = Annotated[
    JsonValue,
    BeforeValidator(_convert_boolean_keys),
    AfterValidator(_validate_value),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True}),
]
Values = Annotated[dict[Name, Value], Field(max_length=MAX_PARAMETERS)]
