"""Build and cache the XGBoost matrices of one fold."""

from functools import cached_property
from typing import Any

import xgboost

from kubetune_core.records import Params
from kubetune_worker.data.dataset import Dataset, Matrix, RowIndices
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.table import get_training_weights
from kubetune_worker.learners.xgboost.large_tables import RowBlocks
from kubetune_worker.learners.xgboost.scaling import Scaling
from kubetune_worker.metrics.units import TargetTransform
from kubetune_worker.models.impact import (
    ImpactTables,
    apply_impact_encoding,
    fit_impact_encoding,
    is_impact_encoded,
)

# There is one matrix for each value of max_bin, which may be tuned.
_MAX_CACHED_MATRICES = 3


class FoldMatrices:
    def __init__(
        self,
        dataset: Dataset,
        config: LearnerConfig,
        scaling: Scaling,
        train_rows: RowIndices,
        valid_rows: RowIndices,
    ) -> None:
        self.dataset = dataset
        self._config = config
        self.scaling = scaling
        self._train_rows = train_rows
        self.valid_rows = valid_rows
        self._cache: dict[tuple[int | None, TargetTransform], xgboost.DMatrix] = {}
        self._options: dict[str, Any] = {"nthread": config.thread_count}
        feature_types = ["c" if column.kind == "category" else "q" for column in dataset.schema.columns]
        self._uses_impact = is_impact_encoded(config.spec, dataset.schema)
        if "c" in feature_types and not self._uses_impact:
            self._options |= {"feature_types": feature_types, "enable_categorical": True}
        self.impact_tables: ImpactTables = {}
        self.valid_target = dataset.target[valid_rows]
        self.valid_weights = dataset.get_weights(valid_rows)

    def _encode_train_features(self) -> Matrix:
        if not self._uses_impact:
            return self.dataset.features[self._train_rows]
        features, self.impact_tables = fit_impact_encoding(
            self.dataset, self._train_rows, self._config.spec.seed, self._config.normalize_units
        )
        return features

    def get_train_matrix(self, params: Params) -> xgboost.DMatrix:
        # Only `hist` can train on quantized data.
        is_quantized = params.get("tree_method", "hist") in ("hist", "auto")
        bin_count = params.get("max_bin", 256) if is_quantized else None
        key = bin_count, self.scaling.get_transform(params)
        if key not in self._cache:
            if len(self._cache) == _MAX_CACHED_MATRICES:
                del self._cache[next(iter(self._cache))]
            self._cache[key] = self._build_train_matrix(*key)
        return self._cache[key]

    def _build_train_matrix(self, bin_count: int | None, transform: TargetTransform) -> xgboost.DMatrix:
        labels = transform.encode(self.dataset.target[self._train_rows])
        weights = get_training_weights(self._config, self.dataset, self._train_rows)
        if bin_count and self.dataset.is_memory_mapped and not self._uses_impact:
            blocks = RowBlocks(
                self.dataset, self._train_rows, labels, weights, self._options.get("feature_types")
            )
            return xgboost.QuantileDMatrix(
                blocks, max_bin=bin_count, nthread=self._config.thread_count, enable_categorical=True
            )
        features = self._encode_train_features()
        if bin_count:
            return xgboost.QuantileDMatrix(
                features, labels, weight=weights, max_bin=bin_count, **self._options
            )
        return xgboost.DMatrix(features, labels, weight=weights, **self._options)

    def build_matrix(self, rows: RowIndices) -> xgboost.DMatrix:
        """Encode `rows` as the training rows were. Call `get_train_matrix` first."""
        return xgboost.DMatrix(
            apply_impact_encoding(self.dataset.features[rows], self.impact_tables), **self._options
        )

    @cached_property
    def valid_matrix(self) -> xgboost.DMatrix:
        return self.build_matrix(self.valid_rows)
