"""A search space in terms of canonical boosting parameters: its defaults, its learning rate and its prior."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kubetune_core.records import Params
from kubetune_worker.samplers.meta_features import MetaFeatures
from kubetune_worker.samplers.prior import REGION, PriorPrediction, predict_prior
from kubetune_worker.search_space.aliases import resolve_aliases
from kubetune_worker.search_space.space import Dimension, SearchSpace
from kubetune_worker.search_space.transform import Array, SearchSpaceTransform

_LEARNING_RATE = "eta"
_PRIOR_PARAMETERS = (*REGION, "colsample_bylevel")
# Added to the log error for a parameter that the prior does not cover, at a distance of 1 from its default.
_NON_DEFAULT_PENALTY = 0.02
# Positions are decoded through a lookup table of this size.
_LOOKUP_TABLE_SIZE = 512


class BoostingSpace:
    def __init__(
        self,
        space: SearchSpace,
        fixed_params: Params,
        default_params: Params,
        aliases: Mapping[str, str],
        range_factors: Mapping[str, float],
    ) -> None:
        """Relate `space` to the parameters of a boosting library.

        Args:
            fixed_params: The parameters that are set but not tuned.
            default_params: The library's defaults, by canonical name.
            aliases: The canonical name of each alternative parameter name.
            range_factors: By canonical name, the factor that converts a value to the units of the target.
        """
        self._space = space
        self._library_defaults = default_params
        self._aliases = aliases
        self._range_factors = range_factors
        self.transform = SearchSpaceTransform(space)
        self.default_learning_rate = float(default_params[_LEARNING_RATE])

        dimensions = space.dimensions
        self._columns = resolve_aliases(
            {dimension.name: column for column, dimension in enumerate(dimensions)}, aliases
        )
        scaled_defaults = default_params | {
            name: default_params[name] * factor for name, factor in range_factors.items()
        }
        self._fixed_params = scaled_defaults | resolve_aliases(fixed_params, aliases)
        tuned_defaults = {}
        self._lookup_tables: dict[str, Array] = {}
        self._uncovered_columns = []
        for name, column in self._columns.items():
            if name in scaled_defaults:
                tuned_defaults[dimensions[column].name] = scaled_defaults[name]
            if name in _PRIOR_PARAMETERS:
                self._lookup_tables[name] = self._build_lookup_table(name, dimensions[column])
            elif name in scaled_defaults:
                self._uncovered_columns.append(column)
        # The configuration of the space that is nearest to the library's defaults.
        self.default_params = space.find_nearest_params(tuned_defaults)
        self._uncovered_default_positions = np.array(space.encode(self.default_params))[
            self._uncovered_columns
        ]

    def get_learning_rate(self, params: Params) -> float:
        all_params = self._fixed_params | resolve_aliases(params, self._aliases)
        return self._parse_number(_LEARNING_RATE, all_params[_LEARNING_RATE])

    def replace_learning_rate(self, points: Array, rate: float) -> Array:
        """Return a copy of `points` with the learning rate of the space that is nearest to `rate`."""
        points = points.copy()
        if (column := self._columns.get(_LEARNING_RATE)) is not None:
            dimension = self._space.dimensions[column]
            points[:, column] = dimension.encode(self._find_nearest_rate(dimension, rate))
        return points

    def predict_prior(
        self, points: Array, meta_features: MetaFeatures, penalty_weight: float = 1
    ) -> PriorPrediction:
        """Evaluate the prior at `points`, with a penalty for other parameters that differ from their defaults."""
        points = self.transform.mask_inactive(points)
        values = {name: self._decode_values(points, name) for name in REGION}
        # Both sample columns within a tree.
        values["colsample_bynode"] *= self._decode_values(points, "colsample_bylevel")
        # A depth of 0 means no limit.
        values["max_depth"][values["max_depth"] == 0] = REGION["max_depth"][1]
        prediction = predict_prior(np.column_stack(list(values.values())), meta_features, penalty_weight)
        offsets = points[:, self._uncovered_columns] - self._uncovered_default_positions
        penalty = penalty_weight * _NON_DEFAULT_PENALTY * np.nansum(np.abs(offsets), axis=1)
        return prediction._replace(log_error=prediction.log_error + penalty)

    def _build_lookup_table(self, name: str, dimension: Dimension) -> Array:
        positions = np.linspace(0, 1, _LOOKUP_TABLE_SIZE)
        return np.array([self._parse_number(name, dimension.decode(position)) for position in positions])

    def _decode_values(self, points: Array, name: str) -> Array:
        """Return a parameter's value at each point, tuned or fixed, in the units of the prior."""
        values = np.full(len(points), self._parse_number(name, self._fixed_params[name]))
        if name in self._lookup_tables:
            positions = points[:, self._columns[name]]
            is_active = ~np.isnan(positions)
            indices = np.rint(positions[is_active] * (_LOOKUP_TABLE_SIZE - 1)).astype(int)
            values[is_active] = self._lookup_tables[name][indices]
        values /= self._range_factors.get(name, 1)
        return values

    def _parse_number(self, name: str, value: Any) -> float:
        """Convert a parameter value to a float. None means the library's default, and a number may be a string."""
        return float(self._library_defaults[name] if value is None else value)

    def _find_nearest_rate(self, dimension: Dimension, rate: float) -> Any:
        if not dimension.choices:
            return dimension.find_nearest_value(rate)

        def compute_log_distance(choice: Any) -> float:
            return abs(math.log(max(self._parse_number(_LEARNING_RATE, choice), 1e-9) / rate))

        return min(dimension.choices, key=compute_log_distance)
