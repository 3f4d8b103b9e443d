"""Rank transforms of samples of a table, and screening of a wide table for informative columns."""

import math

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from kubetune_worker.data.dataset import Dataset, Matrix, RowIndices
from kubetune_worker.search_space.transform import Array

_CHUNK_COUNT = 16
_QUANTILE_COUNT = 32
_ROWS_PER_QUANTILE = 8
# These limits keep screening to a small fraction of the first trial's duration.
_MAX_ROWS = 2000
_MAX_SCREENED_COLUMNS = 2048
_MAX_CLASSES = 32
_FALSE_DISCOVERY_RATE = 0.2


def sample_columns(dataset: Dataset, max_count: int) -> RowIndices:
    """Return the indices of a sparse table's densest columns, or of evenly spaced columns of a dense table."""
    if sparse.issparse(dataset.features):
        value_counts = dataset.features[_sample_rows(dataset)].getnnz(axis=0)
        return np.argsort(value_counts)[-max_count:]
    column_count = dataset.features.shape[1]
    return np.arange(0, column_count, math.ceil(column_count / max_count))


def rank_features(dataset: Dataset, rows: RowIndices, columns: RowIndices) -> Matrix:
    """Return standardized quantile ranks, since trees depend only on the order. A missing value ranks last."""
    values = _read_values(dataset, rows, columns)
    quantiles = np.sort(values[-_ROWS_PER_QUANTILE * _QUANTILE_COUNT :], axis=0)[::_ROWS_PER_QUANTILE]
    ranks_by_column = [
        np.searchsorted(column_quantiles, column_values)
        for column_quantiles, column_values in zip(quantiles.T, values.T, strict=True)
    ]
    return _standardize_columns(np.array(ranks_by_column, np.float32).T)


def rank_target(dataset: Dataset, rows: RowIndices) -> Array:
    """Return class codes, or for regression ranks from 0 to 1, so that no outlier dominates."""
    target = dataset.target[rows]
    if dataset.schema.classes:
        return target
    return np.searchsorted(np.sort(target), target) / len(target)


def find_informative_columns(dataset: Dataset) -> tuple[RowIndices, float]:
    """Find the columns with a significant rank correlation with the target.

    Returns their indices, most significant first, and their fraction of the screened columns.
    """
    rows = _sample_rows(dataset)
    columns = sample_columns(dataset, _MAX_SCREENED_COLUMNS)
    target = rank_target(dataset, rows)[:, None]
    if dataset.schema.classes:
        labels, counts = np.unique(target, return_counts=True)
        # The indicator of the last class is redundant.
        indicator_count = min(_MAX_CLASSES, max(len(labels) - 1, 1))
        target = (target == labels[np.argsort(-counts)[:indicator_count]]).astype(float)
    products = rank_features(dataset, rows, columns).T @ _standardize_columns(target)
    z_scores = np.abs(products).max(axis=1) / math.sqrt(len(rows))
    p_values = 2 * ndtr(-z_scores) * target.shape[1]
    # The Benjamini-Hochberg procedure. Importing it from scipy.stats would take longer than the screening.
    order = np.argsort(-z_scores)
    is_significant = p_values[order] <= _FALSE_DISCOVERY_RATE * np.arange(1, len(order) + 1) / len(order)
    significant_count = int(np.flatnonzero(is_significant).max(initial=-1)) + 1
    return columns[order[:significant_count]], significant_count / len(columns)


def _sample_rows(dataset: Dataset) -> RowIndices:
    return np.random.default_rng(0).permutation(dataset.train)[:_MAX_ROWS]


def _standardize_columns(table: Matrix) -> Matrix:
    return (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-3)


def _read_values(dataset: Dataset, rows: RowIndices, columns: RowIndices) -> Matrix:
    if sparse.issparse(dataset.features):
        return dataset.features[rows][:, columns].toarray()
    order = np.argsort(rows)
    # In chunks, because scattered rows would page in all of a memory-mapped table at once.
    blocks = []
    for chunk in np.array_split(rows[order], _CHUNK_COUNT):
        for _, block in dataset.iter_blocks(chunk):
            blocks.append(block.take(columns, axis=1))
    return np.vstack(blocks)[np.argsort(order)]
