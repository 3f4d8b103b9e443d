"""The search space as a unit cube with one dimension per parameter."""

import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.records import Params
from kubetune_core.spec import Spec
from kubetune_core.spec.base import unwrap_value
from kubetune_core.spec.space import Parameter, is_same_value, sort_topologically


class Dimension:
    """One parameter, and the mapping between its values and positions in the interval [0, 1]."""

    def __init__(self, name: str, parameter: Parameter) -> None:
        self.name = name
        self.parameter = parameter
        self.choices = [unwrap_value(value) for value in parameter.values or []]
        self.when = {
            parent: [unwrap_value(value) for value in values] for parent, values in parameter.when.items()
        }
        self._low = parameter.low or 0.0
        self._high = parameter.high or 0.0
        self._step = parameter.step or (1.0 if parameter.type == "int" else None)
        # None for a continuous range.
        self.value_count: int | None = len(self.choices) or None
        lower_bound, upper_bound = self._low, self._high
        if self._step:
            self.value_count = math.floor((self._high - self._low) / self._step + 1e-9) + 1
            # Half a step beyond each end, so that the ends are as likely as the other values.
            lower_bound = self._low - self._step / 2
            upper_bound = self._low + (self.value_count - 1) * self._step + self._step / 2
        self._scaled_bounds = self._apply_scale(lower_bound), self._apply_scale(upper_bound)

    def _apply_scale(self, value: float) -> float:
        return math.log(value) if self.parameter.log else value

    def is_active(self, params: Params) -> bool:
        """Return whether `params` satisfies this parameter's `when` condition."""
        return all(
            parent in params and any(is_same_value(params[parent], value) for value in values)
            for parent, values in self.when.items()
        )

    def get_value_at(self, index: int) -> Any:
        """Return the value at `index` of a discrete parameter."""
        if self.choices:
            return self.choices[index]
        assert self._step
        if self.parameter.type == "int":
            return round(self._low) + index * round(self._step)
        # Decimal arithmetic, so that three steps of 0.1 lead from -0.3 to exactly 0.
        return float(Decimal(repr(self._low)) + index * Decimal(repr(self._step)))

    def decode(self, position: float) -> Any:
        """Return the value at `position` in [0, 1]."""
        if self.choices:
            return self.get_value_at(min(int(position * len(self.choices)), len(self.choices) - 1))
        lower_bound, upper_bound = self._scaled_bounds
        scaled = lower_bound + float(position) * (upper_bound - lower_bound)
        return self.find_nearest_value(math.exp(scaled) if self.parameter.log else scaled)

    def encode(self, value: Any) -> float:
        """Return the position of `value`. A number outside the range has a position outside [0, 1]."""
        if self.choices:
            # Compared by repr, because 1, 1.0 and True are equal in Python but may be three choices.
            index = [repr(choice) for choice in self.choices].index(repr(value))
            return (index + 0.5) / len(self.choices)
        lower_bound, upper_bound = self._scaled_bounds
        return (self._apply_scale(value) - lower_bound) / (upper_bound - lower_bound)

    def find_nearest_value(self, number: float) -> Any:
        """Return the value of a numeric range that is closest to `number`."""
        if self.value_count and self._step:
            index = round((number - self._low) / self._step)
            return self.get_value_at(min(max(index, 0), self.value_count - 1))
        return min(max(float(number), self._low), self._high)

    def normalize_value(self, value: Any) -> Any:
        """Convert an allowed value to the representation that `decode` returns, such as 1 to 1.0."""
        if not self.choices:
            return self.find_nearest_value(value)
        if repr(value) in map(repr, self.choices):
            return value
        return next(choice for choice in self.choices if is_same_value(choice, value))


class SearchSpace:
    """The tuned parameters. In `dimensions`, a parent precedes the parameters whose `when` names it."""

    def __init__(self, parameters: dict[str, Parameter]) -> None:
        self.dimensions = [Dimension(name, parameters[name]) for name in sort_topologically(parameters)]

    def __len__(self) -> int:
        return len(self.dimensions)

    def decode(self, point: Iterable[float], overrides: Params | None = None) -> Params:
        """Return the configuration at `point` in the unit cube, without its inactive parameters.

        Values in `overrides` take precedence over the point's.
        """
        params: Params = {}
        for dimension, position in zip(self.dimensions, point, strict=True):
            if not dimension.is_active(params):
                continue
            if overrides and dimension.name in overrides:
                params[dimension.name] = overrides[dimension.name]
            else:
                params[dimension.name] = dimension.decode(position)
        return params

    def encode(self, params: Params) -> list[float]:
        """Return the point of a configuration, with NaN for inactive parameters."""
        return [
            dimension.encode(params[dimension.name]) if dimension.name in params else math.nan
            for dimension in self.dimensions
        ]

    def find_nearest_params(self, values: Params) -> Params:
        """Return the configuration nearest to `values`, which may be incomplete or outside the space.

        A parameter without a usable value takes the middle of its range.
        """
        overrides = {}
        for dimension in self.dimensions:
            value = values.get(dimension.name, math.nan)
            if dimension.choices:
                if dimension.parameter.contains(value):
                    overrides[dimension.name] = dimension.normalize_value(value)
            elif type(value) in (int, float) and math.isfinite(value):
                overrides[dimension.name] = dimension.find_nearest_value(value)
        return self.decode([0.5] * len(self), overrides)

    def validate_params(self, values: Params, path: str) -> Params:
        """Validate and normalize values from a user, and add the parent values that they imply.

        Raises InputError, prefixed with `path`, for an unknown name or a value outside the space.
        """
        dimensions = {dimension.name: dimension for dimension in self.dimensions}
        params = {}
        for name, raw_value in values.items():
            if name not in dimensions:
                raise InputError(
                    f"{path}: {name!r} is not in the space; {format_suggestion(name, dimensions)}"
                )
            parameter = dimensions[name].parameter
            value = unwrap_value(raw_value)
            if not parameter.contains(value):
                allowed = parameter.model_dump(exclude_defaults=True, exclude={"when"})
                raise InputError(f"{path}.{name}: expected a value of {allowed}, got {value!r}")
            params[name] = dimensions[name].normalize_value(value)
        # Children first, so that an implied parent implies its own parents in turn.
        for dimension in reversed(self.dimensions):
            if dimension.name in params:
                for parent, parent_values in dimension.when.items():
                    params.setdefault(parent, dimensions[parent].normalize_value(parent_values[0]))
        return params


def generate_extreme_params(spec: Spec) -> Iterator[tuple[str, Params]]:
    """Yield the fixed parameters alone, then with each choice and each range bound, with their spec path."""
    fixed_params = spec.learner.fixed_params
    yield "spec.learner.params", fixed_params
    for name, parameter in (spec.space or {}).items():
        dimension = Dimension(name, parameter)
        for value in dimension.choices or (dimension.decode(0), dimension.decode(1)):
            yield f"spec.space.{name}", fixed_params | {name: value}
