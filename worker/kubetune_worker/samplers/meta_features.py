"""The meta-features of a table, on which the boosting prior depends. They need no training."""

import math
from typing import NamedTuple

import numpy as np

from kubetune_core.state.experiment import DataProfile
from kubetune_worker.data.dataset import Dataset, Fold, RowIndices
from kubetune_worker.samplers.column_screening import (
    find_informative_columns,
    rank_features,
    rank_target,
    sample_columns,
)
from kubetune_worker.search_space.transform import Array

# These limits keep the measurement of locality to a few percent of the first trial's duration.
_MAX_FOLDS = 3
_MAX_REFERENCE_ROWS = 20_000
_MAX_QUERY_ROWS = 3000
_MAX_COLUMNS = 64
# Locality compares neighbors among all reference rows with neighbors within each of this many partitions.
_PARTITION_COUNT = 10
# With few rows or a rare class the estimate is noisy. So it is shrunk toward the default, which has the weight of
# this many errors of a random prediction.
_DEFAULT_LOCALITY = 0.1
_DEFAULT_LOCALITY_WEIGHT = 100
_MAX_LOCALITY = 0.35


class MetaFeatures(NamedTuple):
    """Unknown values are NaN."""

    row_count: float = math.nan
    feature_count: float = math.nan
    # One for each class, if there are more than two.
    trees_per_round: float = 1
    # The additional error of the nearest neighbor among a tenth of the rows over that among all rows, relative to
    # the error of a random prediction. The best trees are deeper where it is higher.
    locality: float = _DEFAULT_LOCALITY
    # The columns of a wide table that are unrelated to the target. They cost time, but are not in `feature_count`.
    uninformative_count: float = 0

    @property
    def column_count(self) -> float:
        return self.feature_count + self.uninformative_count

    @property
    def is_wide(self) -> bool:
        """Whether the table has more columns than any on which the prior was fitted."""
        return self.column_count > _MAX_COLUMNS

    def estimate_trial_seconds(self) -> float:
        """Estimate a trial's duration on one core at a learning rate of 0.06."""
        cost_per_row = max(math.sqrt(self.column_count), self.column_count / math.sqrt(_MAX_COLUMNS))
        # Locality increases both the depth and the number of trees.
        cost = self.row_count * cost_per_row * self.trees_per_round * math.exp(10 * self.locality)
        return 0.08 + cost / 70_000

    def to_regressors(self) -> Array:
        """Return the values in which the prior is linear. Locality has no effect below 400 rows."""
        log_counts = np.log([self.row_count, self.feature_count, self.trees_per_round])
        return np.append(log_counts, 5 * self.locality * np.log(np.maximum(self.row_count / 400, 1)))


def compute_meta_features(profile: DataProfile | None, dataset: Dataset | None) -> MetaFeatures:
    """Compute the meta-features. Without `dataset` they depend only on the table's size in `profile`."""
    if profile is None:
        return MetaFeatures()
    class_count = profile.classes or 0
    meta_features = MetaFeatures(
        row_count=profile.rows - profile.holdout_rows,
        feature_count=sum(profile.columns.values()),
        trees_per_round=class_count if class_count > 2 else 1,
    )
    if dataset is None:
        return meta_features
    if meta_features.is_wide:
        # Uninformative columns hide the neighbors of a row, and trees that sample few columns see only them.
        informative_columns, informative_fraction = find_informative_columns(dataset)
        # If none is found, there may just be too few rows to detect them.
        if informative_fraction:
            return meta_features._replace(
                feature_count=informative_fraction * meta_features.column_count,
                uninformative_count=(1 - informative_fraction) * meta_features.column_count,
                locality=compute_locality(dataset, informative_columns[:_MAX_COLUMNS]),
            )
    return meta_features._replace(locality=compute_locality(dataset, sample_columns(dataset, _MAX_COLUMNS)))


def compute_locality(dataset: Dataset, columns: RowIndices) -> float:
    """Estimate `MetaFeatures.locality` on the folds' splits, which respect groups and the order of time."""
    folds = dataset.folds[:_MAX_FOLDS]
    errors_by_fold = [
        _measure_neighbor_errors(dataset, columns, fold, _MAX_QUERY_ROWS // len(folds)) for fold in folds
    ]
    error_reduction, random_error = np.sum(errors_by_fold, axis=0)
    locality = (error_reduction + _DEFAULT_LOCALITY * _DEFAULT_LOCALITY_WEIGHT) / (
        random_error + _DEFAULT_LOCALITY_WEIGHT
    )
    return float(np.clip(locality, 0, _MAX_LOCALITY))


def _measure_neighbor_errors(
    dataset: Dataset, columns: RowIndices, fold: Fold, max_query_count: int
) -> tuple[float, float]:
    """Return the nearest neighbor's error reduction from one partition to all rows, and a random row's error."""
    rng = np.random.default_rng(0)
    query_rows = rng.choice(fold.valid, min(len(fold.valid), max_query_count), replace=False)
    reference_rows = rng.choice(fold.train, min(len(fold.train), _MAX_REFERENCE_ROWS), replace=False)
    rows = np.append(query_rows, reference_rows)
    query_count = len(query_rows)
    features, target = rank_features(dataset, rows, columns), rank_target(dataset, rows)

    def compute_total_error(neighbors: RowIndices) -> float:
        errors = np.minimum(np.abs(target[:query_count] - target[neighbors]), 1)
        return float(query_count * errors.mean())

    # Their product is the squared distance, up to a constant for each query row.
    query_factors = np.column_stack([-2 * features[:query_count], np.ones(query_count, np.float32)])
    reference_factors = np.column_stack([features, np.sum(features**2, axis=1)])
    partitions = np.array_split(np.arange(query_count, len(rows)), min(_PARTITION_COUNT, len(reference_rows)))
    partition_distances, partition_neighbors = [], []
    for partition in partitions:
        distances = query_factors @ reference_factors[partition].T
        nearest_indices = distances.argmin(axis=1)
        partition_distances.append(distances[np.arange(query_count), nearest_indices])
        partition_neighbors.append(partition[nearest_indices])
    overall_neighbors = np.choose(np.argmin(partition_distances, axis=0), partition_neighbors)
    random_neighbors = rng.integers(query_count, len(rows), (_PARTITION_COUNT, query_count))
    error_reduction = compute_total_error(np.array(partition_neighbors)) - compute_total_error(
        overall_neighbors
    )
    return error_reduction, compute_total_error(random_neighbors)
