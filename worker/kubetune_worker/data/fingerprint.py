"""Hash a dataset, so that a worker can verify that it has the data and the splits of a stored run."""

import hashlib
from typing import Any

import numpy as np

from kubetune_worker.data.dataset import Dataset, Schema


def compute_fingerprint(dataset: Dataset) -> str:
    """Return the SHA-256 of the schema, features, target, weights and splits. It must not change between releases."""
    features = dataset.features
    arrays: list[Any] = [features]
    if dataset.schema.sparse:
        arrays = [features.data, features.indices, features.indptr]
    arrays += [dataset.target, dataset.weights, dataset.holdout]
    for fold in dataset.folds:
        arrays += [fold.train, fold.valid]
    digest = hashlib.sha256(_serialize_schema(dataset.schema).encode())
    for array in arrays:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _serialize_schema(schema: Schema) -> str:
    """Serialize the keys of version 0.1.0, and later keys only where they change the features.

    Keys that describe the text format are excluded, so that a table has the same fingerprint in any file format.
    """
    excluded_column_keys = {}
    for index, column in enumerate(schema.columns):
        unset_keys = {name for name in ("scaling", "quantity", "unit") if getattr(column, name) is None}
        excluded_column_keys[index] = unset_keys | {"time_format"}
    excluded_keys: dict[str, Any] = dict.fromkeys(("decimals", "semicolons", "symbols", "label_type"), True)
    return schema.model_dump_json(exclude=excluded_keys | {"columns": excluded_column_keys})
