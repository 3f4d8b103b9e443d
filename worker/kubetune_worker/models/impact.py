"""Impact encoding: replace each category by the mean target of its rows, shrunk toward the overall mean."""

import numpy as np

from kubetune_core.spec import Spec
from kubetune_worker.data.dataset import Dataset, Matrix, RowIndices, Schema
from kubetune_worker.metrics import Array
from kubetune_worker.metrics.units import normalize_weights, summarize_target

# By column index: one row per level and a last one for missing, with one value or one per class.
ImpactTables = dict[int, Array]

# The overall mean counts as this many rows of every level.
_PRIOR_ROWS = 10
_CROSS_FIT_SPLITS = 5


def is_impact_encoded(spec: Spec, schema: Schema) -> bool:
    return spec.learner.encoding == "impact" and any(column.kind == "category" for column in schema.columns)


def _to_codes(column: Array, level_count: int) -> Array:
    return np.nan_to_num(column, nan=level_count).astype(np.intp)


def _compute_means(codes: Array, outputs: Array, weights: Array, level_count: int) -> Array:
    counts = np.bincount(codes, weights, level_count + 1)
    sums = np.column_stack([np.bincount(codes, weights * output, level_count + 1) for output in outputs.T])
    prior = sums.sum(axis=0) / (counts.sum() or 1)
    means: Array = ((sums + _PRIOR_ROWS * prior) / (counts[:, None] + _PRIOR_ROWS)).astype(np.float32)
    # A level that these rows lack counts as missing.
    means[counts == 0] = means[level_count]
    return means


def fit_impact_encoding(
    dataset: Dataset, rows: RowIndices, seed: int, normalize_units: bool = True
) -> tuple[Matrix, ImpactTables]:
    """Return `rows` encoded by cross-fitting, which excludes each row's own target, and the tables for new rows."""
    features, target, schema = dataset.features[rows], dataset.target[rows], dataset.schema
    if schema.task == "regression" and normalize_units:
        # The means become float32 features.
        target = summarize_target(target).standardize().encode(target)
    outputs = (
        np.eye(len(schema.classes))[target.astype(int)] if schema.task == "multiclass" else target[:, None]
    )
    row_weights = dataset.get_weights(rows)
    weights = np.ones(len(rows)) if row_weights is None else normalize_weights(row_weights)
    # A group's rows stay together, or each would be encoded by the targets of its near duplicates.
    group_indexes = (
        np.arange(len(rows))
        if dataset.groups is None
        else np.unique(dataset.groups[rows], return_inverse=True)[1]
    )
    split_indexes = (
        np.random.default_rng(seed).permutation(group_indexes.max() + 1)[group_indexes] % _CROSS_FIT_SPLITS
    )
    impact_tables, encoded_columns = {}, {}
    for column_index, column in enumerate(schema.columns):
        if column.kind == "category":
            level_count = len(column.levels)
            codes = _to_codes(features[:, column_index], level_count)
            impact_tables[column_index] = _compute_means(codes, outputs, weights, level_count)
            out_of_split_tables = [
                _compute_means(codes, outputs, weights * (split_indexes != split_index), level_count)
                for split_index in range(_CROSS_FIT_SPLITS)
            ]
            encoded_columns[column_index] = np.stack(out_of_split_tables)[split_indexes, codes]
    return _replace_columns(features, encoded_columns), impact_tables


def apply_impact_encoding(features: Matrix, impact_tables: ImpactTables) -> Matrix:
    return _replace_columns(
        features,
        {
            column_index: table[_to_codes(features[:, column_index], len(table) - 1)]
            for column_index, table in impact_tables.items()
        },
    )


def _replace_columns(features: Matrix, columns: dict[int, Array]) -> Matrix:
    if not columns:
        return features
    return np.column_stack(
        [columns.get(column_index, features[:, column_index]) for column_index in range(features.shape[1])]
    )
