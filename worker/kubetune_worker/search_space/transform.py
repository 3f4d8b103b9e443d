"""Vectorized operations on points of the unit cube, and their encoding as a surrogate model's features."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from kubetune_core.records import Params
from kubetune_worker.search_space.space import SearchSpace

Array = NDArray[np.float64]

# A discrete parameter with more values is treated as continuous.
_MAX_SNAPPED_VALUES = 1000
# The one-hot columns of a longer choice would outweigh the other features.
_MAX_ONE_HOT_VALUES = 20


class SearchSpaceTransform:
    """Operates on arrays with one row per point and one column per dimension."""

    def __init__(self, space: SearchSpace) -> None:
        self._space = space
        # The position of each value of the discrete parameters, by column.
        self._value_positions: dict[int, Array] = {}
        for column, dimension in enumerate(space.dimensions):
            if dimension.value_count and dimension.value_count <= _MAX_SNAPPED_VALUES:
                values = map(dimension.get_value_at, range(dimension.value_count))
                self._value_positions[column] = np.array([dimension.encode(value) for value in values])
        columns = {dimension.name: column for column, dimension in enumerate(space.dimensions)}
        # Each condition as the child's column, the parent's column, and the parent's positions that satisfy it.
        self._conditions = [
            (child_column, columns[parent], self._encode_values(columns[parent], values))
            for child_column, dimension in enumerate(space.dimensions)
            for parent, values in dimension.when.items()
        ]

    def _encode_values(self, column: int, values: Sequence[object]) -> list[float]:
        dimension = self._space.dimensions[column]
        return [dimension.encode(value) for value in dimension.choices or values if value in values]

    def encode_params(self, configurations: Iterable[Params]) -> Array:
        """Return the point of each configuration, with NaN for inactive parameters."""
        points = [self._space.encode(params) for params in configurations]
        return np.array(points).reshape(-1, len(self._space))

    def snap_points(self, points: Array) -> Array:
        """Move each discrete coordinate to the nearest position of an actual value."""
        points = points.copy()
        for column, positions in self._value_positions.items():
            midpoints = (positions[1:] + positions[:-1]) / 2
            points[:, column] = positions[np.searchsorted(midpoints, points[:, column])]
        return points

    def sample_points(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` uniformly distributed points."""
        return self.snap_points(rng.random((count, len(self._space))))

    def perturb_points(self, centers: Array, steps: Array, rng: np.random.Generator) -> Array:
        """Add `steps` to `centers`, reflecting at the bounds. An inactive coordinate is drawn at random."""
        moved_points = np.where(np.isnan(centers), rng.random(centers.shape), centers + steps)
        return self.snap_points(np.abs((moved_points + 1) % 2 - 1))

    def mask_inactive(self, points: Array) -> Array:
        """Return a copy of `points` with NaN for inactive parameters."""
        points = points.copy()
        for child_column, parent_column, positions in self._conditions:
            points[~np.isin(points[:, parent_column], positions), child_column] = np.nan
        return points

    def compute_features(self, points: Array) -> Array:
        """Return one column per range and one-hot columns per choice. Inactive parameters get a constant."""
        points = self.mask_inactive(points)
        features: list[Array] = []
        for column, dimension in enumerate(self._space.dimensions):
            positions = points[:, [column]]
            if 2 < len(dimension.choices) <= _MAX_ONE_HOT_VALUES:
                features.append((positions == self._value_positions[column]).astype(np.float64))
            else:
                features.append(np.where(np.isnan(positions), 0.5, positions))
        return np.hstack(features)
