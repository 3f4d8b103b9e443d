"""The configurations of a finite space, indexed without being materialized."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from kubetune_core.errors import InputError
from kubetune_core.records import Params
from kubetune_worker.search_space.space import Dimension, SearchSpace

MAX_BRANCHES = 10_000


class TooManyBranchesError(InputError):
    """The parents of conditional parameters have more than MAX_BRANCHES combinations."""


class Grid:
    """Every value of each parameter, or at most `point_count` evenly spaced values of a range without a step."""

    def __init__(self, space: SearchSpace, point_count: int | None = None) -> None:
        self._space = space
        self._spaced_values = {
            dimension.name: _compute_spaced_values(dimension, point_count)
            for dimension in space.dimensions
            if point_count and _needs_spacing(dimension, point_count)
        }
        # A branch fixes the parameters that conditions refer to. Within it, the grid is a Cartesian product.
        self._branches: list[Params] = [{}]
        parents = {parent for dimension in space.dimensions for parent in dimension.when}
        for dimension in space.dimensions:
            if dimension.name in parents:
                self._split_branches(dimension)
        branch_sizes = (
            math.prod(map(self._count_values, self._find_free_dimensions(branch)))
            for branch in self._branches
        )
        self._branch_offsets = [0, *accumulate(branch_sizes)]
        self.size = self._branch_offsets[-1]

    def _count_values(self, dimension: Dimension) -> int:
        if dimension.name in self._spaced_values:
            return len(self._spaced_values[dimension.name])
        return dimension.value_count or 0

    def _get_value_at(self, dimension: Dimension, index: int) -> Any:
        if dimension.name in self._spaced_values:
            return self._spaced_values[dimension.name][index]
        return dimension.get_value_at(index)

    def _split_branches(self, dimension: Dimension) -> None:
        """Replace each branch in which `dimension` is active by one branch for each of its values."""
        value_count = self._count_values(dimension)
        branch_count = value_count * sum(map(dimension.is_active, self._branches))
        if branch_count > MAX_BRANCHES:
            raise TooManyBranchesError(
                f"spec.space: in a grid, the parameters named in `when` may have {MAX_BRANCHES:,} combinations, "
                f"got at least {branch_count:,}"
            )
        branches = []
        for branch in self._branches:
            if dimension.is_active(branch):
                for index in range(value_count):
                    branches.append(branch | {dimension.name: self._get_value_at(dimension, index)})
            else:
                branches.append(branch)
        self._branches = branches

    def _find_free_dimensions(self, branch: Params) -> list[Dimension]:
        """Return the dimensions that are active in `branch` and not fixed by it."""
        return [
            dimension
            for dimension in self._space.dimensions
            if dimension.name not in branch and dimension.is_active(branch)
        ]

    def __getitem__(self, index: int) -> Params:
        branch_index = bisect_right(self._branch_offsets, index) - 1
        params = dict(self._branches[branch_index])
        remainder = index - self._branch_offsets[branch_index]
        for dimension in reversed(self._find_free_dimensions(params)):
            remainder, value_index = divmod(remainder, self._count_values(dimension))
            params[dimension.name] = self._get_value_at(dimension, value_index)
        names = (dimension.name for dimension in self._space.dimensions)
        return {name: params[name] for name in names if name in params}

    def __contains__(self, params: Params) -> bool:
        """Return whether a valid configuration of the space is a point of this grid."""
        return all(params[name] in values for name, values in self._spaced_values.items() if name in params)

    def iterate_from(self, start_index: int) -> Iterator[Params]:
        """Yield every configuration once, starting at `start_index` and wrapping around."""
        return (self[(start_index + offset) % self.size] for offset in range(self.size))


def make_exhaustive_grid(space: SearchSpace) -> Grid | None:
    """Return the grid of all configurations, or None if no search could exhaust `space`."""
    if not all(dimension.value_count for dimension in space.dimensions):
        return None
    try:
        return Grid(space)
    except TooManyBranchesError:
        return None


def _needs_spacing(dimension: Dimension, point_count: int) -> bool:
    if dimension.choices or dimension.parameter.step:
        return False
    return dimension.value_count is None or dimension.value_count > point_count


def _compute_spaced_values(dimension: Dimension, point_count: int) -> Sequence[Any]:
    """Return up to `point_count` distinct values that are evenly spaced on the parameter's scale."""
    low, high = dimension.parameter.low or 0.0, dimension.parameter.high or 0.0
    fractions = [index / (point_count - 1) for index in range(point_count)]
    if dimension.parameter.log:
        numbers = [low * (high / low) ** fraction for fraction in fractions]
    else:
        numbers = [low + fraction * (high - low) for fraction in fractions]
    # Rounding to 12 digits removes floating-point error, such as in 0.30000000000000004.
    return list(dict.fromkeys(dimension.find_nearest_value(float(f"{number:.12g}")) for number in numbers))
