"""Append the table of `validation.holdoutSource` to a dataset as its holdout."""

from dataclasses import replace

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.spec.data import Data
from kubetune_worker.data.dataset import Dataset, Matrix, WarningHandler
from kubetune_worker.data.encoding.encoder import TableEncoder
from kubetune_worker.data.encoding.roles import ColumnRoles, read_groups, read_weights
from kubetune_worker.data.encoding.target import encode_classes, read_raw_target
from kubetune_worker.data.io.table import Table
from kubetune_worker.data.memory import stack_blocks
from kubetune_worker.data.validation.row_hashing import hash_rows

_SETTING = "validation.holdoutSource"


def append_holdout(
    dataset: Dataset, table: Table, roles: ColumnRoles, data: Data, warn: WarningHandler
) -> Dataset:
    """Return `dataset` with the labeled rows of the unread `table` appended, encoded as in prediction."""
    schema = dataset.schema
    target_name = table.header.find_column(roles.target, _SETTING)
    weight_name = table.header.find_column(roles.weight, _SETTING) if roles.weight else None
    group_name = table.header.find_column(roles.group, _SETTING) if roles.group else None
    text_columns = [name for name in (target_name, weight_name, group_name) if name]
    features = TableEncoder(schema).transform(table, text_columns, warn)
    target_column = table.get_text_column(target_name)
    if schema.classes:
        target = encode_classes(target_column, schema.classes)
    else:
        target, _ = read_raw_target(target_column, data.model_copy(update={"task": "regression"}), warn)
    rows = np.flatnonzero(~np.isnan(target))
    if not len(rows):
        raise InputError(f"{_SETTING}: {table.origin} has no row with a value of {target_name!r}")
    features = features[rows]
    hashes = hash_rows(features)
    duplicate_fraction = np.isin(hashes, hash_rows(dataset.features)).mean()
    if duplicate_fraction > 0.5:
        warn(
            f"{duplicate_fraction:.0%} of the rows of {table.origin} have the features of a training row. "
            "Duplicates make the holdout score too optimistic."
        )

    weights, groups, times = dataset.weights, dataset.groups, dataset.times
    if weight_name and weights is not None:
        weights = np.concatenate([weights, read_weights(table.get_text_column(weight_name), rows)])
    if groups is not None:
        if group_name:
            holdout_groups = read_groups(table.get_text_column(group_name), rows)
        else:
            holdout_groups = np.unique(hashes, return_inverse=True)[1]
        groups = np.concatenate([groups, holdout_groups + groups.max() + 1])
    if times is not None:
        # The holdout rows are assumed to be sorted, and later than the training rows.
        times = np.concatenate([times, times.max() + 1 + np.arange(len(rows))])
    unlabeled_count = dataset.profile.rows_without_target + table.row_count - len(rows)
    return replace(
        dataset,
        profile=dataset.profile.replace(rows_without_target=unlabeled_count),
        features=_append_features(dataset, features),
        target=np.concatenate([dataset.target, target[rows]]),
        weights=weights,
        holdout=len(dataset.target) + np.arange(len(rows)),
        source_rows=np.concatenate([dataset.source_rows, rows]),
        groups=groups,
        times=times,
    )


def _append_features(dataset: Dataset, features: Matrix) -> Matrix:
    blocks = [dataset.features, features]
    if dataset.schema.sparse:
        from scipy.sparse import vstack

        return vstack(blocks, format="csr")
    return stack_blocks(lambda: blocks, (len(dataset.target) + len(features), len(dataset.schema.columns)))
