"""Convert scikit-learn's `param_distributions` to a search space.

Its values may be any objects, so only coordinates are searched and stored: an index into a list, or a quantile.
"""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.records import Params
from kubetune_core.spec.space import is_same_value

Distributions = Mapping[str, Any] | Sequence[Mapping[str, Any]]

# Which of several dictionaries a candidate comes from.
_BRANCH = "dictionary"
# Quantiles 0 and 1 are infinite for many distributions.
_TAIL = 1e-6
_MAX_CHOICES = 1000
# A space's bounds are floats, which hold integers exactly up to here.
_MAX_RANGE_LENGTH = 2**53


class _Dimension:
    """One entry of a dictionary: a sequence of values, or a distribution with a quantile function."""

    def __init__(self, name: str, specification: Any, rng: np.random.RandomState, sample_count: int) -> None:
        self._values: Sequence[Any] = []
        self._distribution: Any = None
        self._is_sample = False
        if not hasattr(specification, "rvs"):
            self._values = _to_sequence(name, specification)
        elif not _has_quantile_function(specification):
            # Drawn once, here: `rvs` may have state or ignore its seed, and all processes must agree on a value.
            self._values = [specification.rvs(random_state=rng) for _ in range(sample_count)]
            self._is_sample = True
        elif integer_range := _find_integer_range(specification):
            # As a sequence, so that no value is tried twice.
            self._values = integer_range
        else:
            self._distribution = specification
            self._value_type = int if isinstance(specification.rvs(random_state=rng), Integral) else float
        self._is_ordered = len(self._values) > 2 and (
            isinstance(self._values, range) or all(isinstance(value, Real) for value in self._values)
        )
        if self._is_ordered and isinstance(self._values, list):
            # The surrogate model relies on adjacent indices having similar values.
            self._values.sort()
        elif self._is_sample and all(isinstance(value, str) for value in self._values):
            self._values = sorted(self._values)

    def to_parameter(self) -> dict[str, Any]:
        value_count = len(self._values)
        if self._is_ordered or self._is_sample or value_count > _MAX_CHOICES:
            return {"type": "int", "low": 0, "high": value_count - 1}
        if value_count:
            return {"type": "choice", "values": list(range(value_count))}
        return {"type": "float", "low": _TAIL, "high": 1 - _TAIL}

    def get_value(self, coordinate: Any) -> Any:
        if self._values:
            return self._values[coordinate]
        return self._value_type(self._distribution.ppf(coordinate))

    def get_example(self) -> Any:
        return self.get_value(0 if self._values else 0.5)

    def find_coordinate(self, value: Any) -> float | None:
        if isinstance(self._values, range):
            return self._values.index(value) if type(value) is int and value in self._values else None
        if self._values:
            if not _is_comparable(value):
                return None
            matching_indices = (
                index
                for index, candidate in enumerate(self._values)
                if _is_comparable(candidate) and is_same_value(candidate, value)
            )
            return next(matching_indices, None)
        if not isinstance(value, int | float):
            return None
        quantile = float(self._distribution.cdf(value))
        return quantile if _TAIL < quantile < 1 - _TAIL else None


def _to_sequence(name: str, values: Any) -> Sequence[Any]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        sequence = values if isinstance(values, range) else list(values)
        if sequence:
            return sequence
    raise InputError(
        f"param_distributions[{name!r}]: expected a distribution or a list that is not empty, got {values!r}"
    )


def _has_quantile_function(distribution: Any) -> bool:
    """Whether `ppf` is fast and describes what `rvs` returns, which only SciPy's scalar distributions ensure."""
    family = getattr(distribution, "dist", distribution)
    return (
        isinstance(family, stats.rv_continuous | stats.rv_discrete)
        and all(type(instance).__module__.startswith("scipy.") for instance in (distribution, family))
        # The inherited `_ppf` is a numerical search, which takes gigabytes in the tail of `zipf`.
        and type(family)._ppf not in (stats.rv_continuous._ppf, stats.rv_discrete._ppf)
        and np.ndim(distribution.support()[0]) == 0
    )


def _find_integer_range(distribution: Any) -> range | None:
    if not isinstance(getattr(distribution, "dist", None), type(stats.randint)):
        return None
    low, high = map(int, distribution.support())
    return range(low, high + 1) if high - low < _MAX_RANGE_LENGTH else None


def _is_comparable(value: Any) -> bool:
    """Whether `==` returns a boolean, which it does not for arrays."""
    if isinstance(value, tuple):
        return all(map(_is_comparable, value))
    return isinstance(value, Real | str | None)


class CandidateSpace:
    def __init__(
        self,
        distributions: Distributions,
        estimator_params: Mapping[str, Any],
        rng: np.random.RandomState,
        sample_count: int,
    ) -> None:
        """`sample_count` is the number of values drawn from a distribution that has no quantile function."""
        dictionaries = [distributions] if isinstance(distributions, Mapping) else distributions
        if (
            not isinstance(dictionaries, Sequence)
            or not dictionaries
            or not all(isinstance(branch, Mapping) for branch in dictionaries)
        ):
            raise InputError("param_distributions: expected a dictionary, or a list of them")
        self._estimator_params = estimator_params
        self._branches = [
            {name: _Dimension(name, values, rng, sample_count) for name, values in branch.items()}
            for branch in dictionaries
        ]

    def check_names(self, estimator: Any) -> None:
        """Validate the names by setting them, since a replaced pipeline step has parameters of its own."""
        for branch in self._branches:
            example_params = {name: values.get_example() for name, values in branch.items()}
            try:
                clone(estimator).set_params(**clone(example_params, safe=False))
            except ValueError as error:
                unknown = next((name for name in branch if name not in self._estimator_params), None)
                hint = (
                    f"{unknown!r} is not a parameter; {format_suggestion(unknown, self._estimator_params)}"
                    if unknown
                    else error
                )
                raise InputError(f"param_distributions: {hint}") from None

    def to_spec_space(self) -> dict[str, Any]:
        has_several_branches = len(self._branches) > 1
        space = {
            f"{branch_index}:{name}": values.to_parameter()
            | ({"when": {_BRANCH: [branch_index]}} if has_several_branches else {})
            for branch_index, branch in enumerate(self._branches)
            for name, values in branch.items()
        }
        if has_several_branches or not space:
            space[_BRANCH] = {"type": "choice", "values": list(range(len(self._branches)))}
        return space

    def find_initial_coordinates(self) -> Params:
        """Return the coordinates of the estimator's current values that the first dictionary contains."""
        coordinates = {
            f"0:{name}": values.find_coordinate(self._estimator_params[name])
            for name, values in self._branches[0].items()
            if name in self._estimator_params
        }
        return {name: coordinate for name, coordinate in coordinates.items() if coordinate is not None}

    def decode_params(self, coordinates: Params) -> Params:
        branch_index = coordinates.get(_BRANCH, 0)
        return {
            name: values.get_value(coordinates[f"{branch_index}:{name}"])
            for name, values in self._branches[branch_index].items()
        }
