"""The section `space`: the parameters to tune."""

import reprlib
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from kubetune_core.errors import format_suggestion
from kubetune_core.spec.base import MAX_PARAMETERS, Name, Section, Value, unwrap_value

Choices = Annotated[list[Value], Field(min_length=1, max_length=1000)]


def is_same_value(left: object, right: object) -> bool:
    """Compare as JSON values: 1 equals 1.0, as it does for kubectl, but does not equal true."""
    return left == right and isinstance(left, bool) == isinstance(right, bool)


class Parameter(Section):
    """One parameter to tune: a range or a list of values."""

    type: Literal["float", "int", "choice"]
    """`float` and `int` take `low` and `high`; `choice` takes `values`."""
    low: float | None = None
    """The lower bound, inclusive."""
    high: float | None = None
    """The upper bound, inclusive."""
    log: bool = False
    """Sample uniformly on a logarithmic scale."""
    step: float | None = Field(default=None, gt=0)
    """The discretization step: only `low`, `low + step` and so on are used."""
    values: Choices | None = None
    """The values of a choice. Write `{float: 1}` where 1.0 must not become 1."""
    when: dict[Name, Choices] = Field(default={}, max_length=10)
    """A condition: this parameter is active only if each named parameter has one of the listed values."""

    @model_validator(mode="after")
    def _validate_keys_for_type(self) -> Self:
        if self.type == "choice":
            self._validate_choice()
        else:
            self._validate_range()
        return self

    def _validate_choice(self) -> None:
        if self.values is None:
            raise ValueError("a choice needs values, such as values: [a, b]")
        if self.log or (self.low, self.high, self.step) != (None, None, None):
            raise ValueError("a choice takes only values; low, high, log and step are for float and int")
        if len({repr(unwrap_value(value)) for value in self.values}) < len(self.values):
            raise ValueError(f"values must all differ, got {self.values}")

    def _validate_range(self) -> None:
        if self.values is not None:
            raise ValueError(f"values is for type choice; type {self.type} takes low and high")
        if self.low is None or self.high is None:
            raise ValueError(f"type {self.type} needs both low and high")
        if self.low >= self.high:
            raise ValueError(f"low must be below high, got low {self.low:g} and high {self.high:g}")
        if self.log and self.low <= 0:
            raise ValueError(f"a log scale needs low above 0, got {self.low:g}")
        if self.log and self.step:
            raise ValueError("log and step exclude each other; use type choice to list the values")
        if self.step and (self.high - self.low) / self.step < 1 - 1e-9:
            raise ValueError(f"step must be at most high - low, got {self.step:g}")
        for key, number in (("low", self.low), ("high", self.high), ("step", self.step or 1.0)):
            if self.type == "int" and not number.is_integer():
                raise ValueError(f"type int needs a whole number for {key}, got {number:g}")

    def contains(self, value: object) -> bool:
        if self.values is not None:
            return any(is_same_value(unwrap_value(choice), value) for choice in self.values)
        assert self.low is not None and self.high is not None
        if isinstance(value, bool) or not isinstance(value, int if self.type == "int" else int | float):
            return False
        step_count = (value - self.low) / self.step if self.step else 0
        return self.low <= value <= self.high and abs(step_count - round(step_count)) < 1e-9


def sort_topologically(space: dict[str, Parameter]) -> list[str]:
    """Return the names sorted by the depth of their `when` conditions, then alphabetically.

    Samplers assign dimensions in this order, so changing it would change the trials of every seed.
    """
    sorter = TopologicalSorter({name: parameter.when for name, parameter in space.items()})
    try:
        sorter.prepare()
    except CycleError as error:
        raise ValueError(f"the `when` conditions form a cycle: {' -> '.join(error.args[1])}") from None
    names: list[str] = []
    while ready := sorted(sorter.get_ready()):
        names += ready
        sorter.done(*ready)
    return names


def _describe_values(parameter: Parameter) -> str:
    if parameter.values is not None:
        return f"one of {reprlib.repr(parameter.values)}"
    step = f" in steps of {parameter.step:g}" if parameter.step else ""
    return f"a value of type {parameter.type} from {parameter.low:g} to {parameter.high:g}{step}"


def _validate_conditions(space: dict[str, Parameter]) -> dict[str, Parameter]:
    for name, parameter in space.items():
        for parent, values in parameter.when.items():
            if parent not in space:
                raise ValueError(
                    f"{name}.when names {parent!r}, which is not tuned; {format_suggestion(parent, space)}"
                )
            if space[parent].type == "float" and not space[parent].step:
                raise ValueError(f"{name}.when names {parent!r}, a float; use a choice or an int")
            for value in values:
                if not space[parent].contains(unwrap_value(value)):
                    raise ValueError(
                        f"{name}.when.{parent}: {value!r} is not a value of parameter {parent!r}; "
                        f"expected {_describe_values(space[parent])}"
                    )
    sort_topologically(space)
    # kubectl sorts keys, so the order in the file must not matter.
    return dict(sorted(space.items()))


Space = Annotated[
    dict[Name, Parameter],
    Field(min_length=1, max_length=MAX_PARAMETERS),
    AfterValidator(_validate_conditions),
]
