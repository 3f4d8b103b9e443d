"""A small table with every kind of column, and helpers that load tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from kubetune_core.spec import parse_spec
from kubetune_worker.data.loading import load_dataset
from tests.support.tables import build_frame_dataset


def make_customers(row_count=60):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 50, row_count),
            "balance": rng.normal(1000, 4000, row_count).round(2),
            "city": rng.choice(["Zürich", "Paris", "São Paulo", "New York, NY"], row_count),
            "joined": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 700, row_count), "D"),
            "active": rng.random(row_count) < 0.5,
            "y": np.where(np.arange(row_count) % 3, "no", "yes"),
        }
    )
    table.loc[[5, 17], "balance"] = table.loc[9, "city"] = None
    return table


def make_spec(source="unused", validation=None, **data):
    return parse_spec({"data": {"source": str(source), "target": "y", **data}, "validation": validation})


def load_source(source, validation=None, **data):
    """Load `source`, which is a DataFrame, a dict of columns or a location."""
    if isinstance(source, pd.DataFrame | dict):
        return build_frame_dataset(pd.DataFrame(source), make_spec(validation=validation, **data))
    return load_dataset(make_spec(source, validation, **data), Path())


def read_column(values, **data):
    """Load a table whose only feature, x, repeats `values`."""
    return load_source({"x": list(values) * 12, "y": ["a", "b"] * 6 * len(values)}, keep=["x"], **data)


def get_feature_names(dataset):
    return [column.name for column in dataset.schema.columns]


def join_warnings(dataset):
    return "\n".join(dataset.profile.warnings)


def assert_datasets_equal(dataset, expected):
    np.testing.assert_array_equal(dataset.features, expected.features)
    np.testing.assert_array_equal(dataset.target, expected.target)
    np.testing.assert_array_equal(dataset.holdout, expected.holdout)
    assert [column.kind for column in dataset.schema.columns] == [
        column.kind for column in expected.schema.columns
    ]
