"""The parameter classes of the Python API, and their conversion to the fields of a spec."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from kubetune_core.errors import InputError

# Active only while each named parameter has one of the listed values.
When = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Float:
    """A number from `low` to `high`, both included."""

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    when: When | None = None


@dataclass(frozen=True)
class Int:
    """An integer from `low` to `high`, both included."""

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int | None = None
    when: When | None = None


@dataclass(frozen=True)
class Choice:
    """One of `values`. A plain list is equivalent."""

    values: Iterable[Any]
    _: KW_ONLY
    when: When | None = None


Space = Mapping[str, Float | Int | Choice | list[Any] | range | Mapping[str, Any]]


def encode_value(value: Any) -> Any:
    """Convert a parameter's value and keep its type. In an experiment file, 1.0 would mean 1."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float) and value.is_integer():
        return {"float": value}
    return {"int": value} if type(value) is int and value in (0, 1) else _to_json_value(value)


def _to_json_value(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        # JSON keys are strings, and class labels may be numbers or booleans.
        return {str(_to_json_value(key)): _to_json_value(item) for key, item in value.items()}
    return [_to_json_value(item) for item in value] if isinstance(value, list | tuple) else value


def encode_params(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: encode_value(value) for name, value in values.items()}


def encode_space(space: Space) -> dict[str, Any]:
    return {name: _encode_parameter(name, definition) for name, definition in space.items()}


def _encode_parameter(name: str, definition: Any) -> dict[str, Any]:
    if isinstance(definition, Float | Int | Choice):
        fields = {"type": type(definition).__name__.lower(), **vars(definition)}
    elif isinstance(definition, Mapping):
        fields = dict(definition)
    elif isinstance(definition, list | range) or hasattr(definition, "tolist"):
        fields = {"type": "choice", "values": definition}
    else:
        # A tuple too, since (0.1, 1) could be a range or two values.
        raise InputError(
            f"space[{name!r}]: expected kubetune.Float, kubetune.Int, kubetune.Choice or a list of values, "
            f"got {type(definition).__name__}"
        )
    if isinstance(values := fields.get("values"), Iterable) and not isinstance(values, str):
        fields["values"] = [encode_value(value) for value in values]
    return fields
