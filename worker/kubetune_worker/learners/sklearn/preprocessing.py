"""Preprocess one fold for an estimator. Every step is fitted on the fold's training rows alone."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from kubetune_core.errors import InputError
from kubetune_worker.data.dataset import Dataset, Matrix, RowIndices
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.sklearn.factory import EstimatorFactory
from kubetune_worker.learners.sklearn.scaling import (
    TargetMode,
    fit_feature_rescaler,
    fit_target_transform,
    select_target_mode,
)
from kubetune_worker.learners.table import get_training_weights
from kubetune_worker.models.impact import ImpactTables, apply_impact_encoding, fit_impact_encoding

# For each categorical column; rarer levels are merged. The second is the limit of histogram boosting.
_MAX_ONE_HOT_LEVELS, _MAX_CODED_LEVELS = 64, 250
# For a sparse table and an estimator that takes only dense ones.
MAX_DENSE_VALUES = 100_000_000


class FoldPreprocessor:
    def __init__(
        self,
        dataset: Dataset,
        config: LearnerConfig,
        factory: EstimatorFactory,
        rows: RowIndices,
        valid_rows: RowIndices,
    ) -> None:
        self._dataset = dataset
        self.valid_rows = valid_rows
        columns, features = dataset.schema.columns, dataset.features[rows]
        categories = [index for index, column in enumerate(columns) if column.kind == "category"]
        self.impact_tables: ImpactTables = {}
        if categories and config.spec.learner.encoding == "impact":
            features, self.impact_tables = fit_impact_encoding(
                dataset, rows, config.spec.seed, config.normalize_units
            )
            categories = []
        rescaler = None
        if config.normalize_units:
            rescaler = fit_feature_rescaler(features, categories, for_trees=factory.family.inputs == "codes")
        if dataset.schema.sparse:
            self._steps = _build_sparse_steps(features, factory)
        else:
            self._steps = _build_dense_steps(features.shape[1], categories, factory)
        self._features = self._steps.fit_transform(rescaler.transform(features) if rescaler else features)
        if rescaler:
            self._steps = make_pipeline(rescaler, self._steps)
        # The coded categories come first.
        self._categories = list(range(len(categories))) if factory.family.inputs == "codes" else []
        self._weights = get_training_weights(config, dataset, rows)
        self._target = dataset.target[rows].astype(int if dataset.schema.classes else float)
        self._normalize_units = config.normalize_units
        self._family = factory.family
        self._target_transforms: dict[TargetMode, Any] = {}

    def _get_target_transform(self, estimator: Any, may_scale: bool) -> Any:
        if self._dataset.schema.classes:
            return None
        if not self._normalize_units:
            if not (may_scale and self._family.scales_target):
                return None
            transform = TransformedTargetRegressor(DummyRegressor(), transformer=StandardScaler())
            return transform.fit(self._features, self._target)
        mode = select_target_mode(estimator)
        if mode == "standardize" and not may_scale:
            mode = "standardize_if_extreme"
        if mode not in self._target_transforms:
            self._target_transforms[mode] = fit_target_transform(self._target, mode)
        return self._target_transforms[mode]

    def fit_estimator(self, estimator: Any, *, may_scale: bool = True) -> Any:
        """Fit `estimator`, and return it wrapped so that it predicts in the target's own units.

        Without `may_scale`, only a target of extreme magnitude or offset is standardized.
        """
        options: dict[str, Any] = {} if self._weights is None else {"sample_weight": self._weights}
        if self._categories and has_fit_parameter(estimator, "categorical_feature"):
            options["categorical_feature"] = self._categories
        elif self._categories and getattr(estimator, "categorical_features", None) == "from_dtype":
            estimator.set_params(categorical_features=self._categories)
        transform = self._get_target_transform(estimator, may_scale)
        if transform is None:
            estimator.fit(self._features, self._target, **options)
            return estimator
        estimator.fit(
            self._features, transform.transformer_.transform(self._target[:, None])[:, 0], **options
        )
        # Its own `fit` would work on a clone, which could not continue from an earlier stage.
        wrapper = copy.copy(transform)
        wrapper.regressor = wrapper.regressor_ = estimator
        return wrapper

    def transform_rows(self, rows: RowIndices) -> Matrix:
        return self._steps.transform(apply_impact_encoding(self._dataset.features[rows], self.impact_tables))

    @cached_property
    def valid_features(self) -> Matrix:
        return self.transform_rows(self.valid_rows)

    def build_pipeline(self, estimator: Any) -> Any:
        return Pipeline([("preprocessing", self._steps), ("estimator", estimator)])


def _build_dense_steps(feature_count: int, categories: list[int], factory: EstimatorFactory) -> Any:
    numeric_columns = np.setdiff1d(np.arange(feature_count), categories).tolist()
    if factory.family.inputs == "codes":
        encoder = OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=np.nan,
            max_categories=_MAX_CODED_LEVELS,
            dtype=np.float32,
        )
        return ColumnTransformer([("categories", encoder, categories)], remainder="passthrough")
    encoder = OneHotEncoder(
        handle_unknown="ignore", max_categories=_MAX_ONE_HOT_LEVELS, sparse_output=False, dtype=np.float32
    )
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    scaler = (
        MinMaxScaler(clip=True) if get_tags(factory.template).input_tags.positive_only else StandardScaler()
    )
    return ColumnTransformer(
        [("categories", encoder, categories), ("numbers", make_pipeline(imputer, scaler), numeric_columns)]
    )


def _build_sparse_steps(features: Matrix, factory: EstimatorFactory) -> Any:
    # Both steps preserve zeros.
    steps = make_pipeline(SimpleImputer(strategy="constant", keep_empty_features=True), MaxAbsScaler())
    if get_tags(factory.template).input_tags.sparse:
        return steps
    if np.prod(features.shape) > MAX_DENSE_VALUES:
        raise InputError(
            f"spec.learner.estimator: {factory.name} takes no sparse table, and as a dense one this would "
            f"have more than {MAX_DENSE_VALUES:,} values"
        )
    return ColumnTransformer([("numbers", steps, list(range(features.shape[1])))], sparse_threshold=0)
