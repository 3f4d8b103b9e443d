"""Identifier columns, target leakage, and warnings about the validation."""

import numpy as np
import pytest

from kubetune_core.errors import InputError
from kubetune_worker.data.encoding import features
from tests.support.data_samples import get_feature_names, join_warnings, load_source, make_customers

RNG = np.random.default_rng(0)
BASE_COLUMNS = {"x": RNG.random(200), "y": RNG.random(200) < 0.4}
AMOUNTS = RNG.lognormal(size=200)


@pytest.mark.parametrize(
    ("name", "values", "is_dropped"),
    [
        ("n", np.arange(200), True),
        ("n", RNG.permutation(200) + 10**9, True),
        ("customerId", RNG.permutation(10**4)[:200], True),
        ("ref", [f"R{row}" for row in range(200)], True),
        ("income", RNG.permutation(10**4)[:200], False),
        ("paid", RNG.permutation(10**4)[:200], False),
        ("year", np.arange(200) // 2, False),
    ],
)
def test_identifier_columns_are_dropped_unless_kept(name, values, is_dropped):
    dataset = load_source(BASE_COLUMNS | {name: values})
    assert (name not in get_feature_names(dataset)) == is_dropped
    assert (f"Dropped identifier columns: {name!r}" in join_warnings(dataset)) == is_dropped
    assert name in get_feature_names(load_source(BASE_COLUMNS | {name: values}, keep=[name]))


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        (BASE_COLUMNS["y"], BASE_COLUMNS["y"]),
        (BASE_COLUMNS["y"], np.where(BASE_COLUMNS["y"], "left", "stayed")),
        (BASE_COLUMNS["y"], np.where(np.arange(200) % 9, ~BASE_COLUMNS["y"] * 5.0, np.nan)),
        (BASE_COLUMNS["y"], np.where(BASE_COLUMNS["y"], "cancelled", None)),
        (np.arange(200) % 3, np.array(["b", "c", "a"])[np.arange(200) % 3]),
        (BASE_COLUMNS["y"], np.where(BASE_COLUMNS["y"], RNG.choice(["cancelled", "no-show"], 200), "stayed")),
        (BASE_COLUMNS["y"], np.where(BASE_COLUMNS["y"], RNG.choice([0, 2], 200), 1)),
        (np.arange(200) % 4, np.where(np.arange(200) % 4 == 2, AMOUNTS, np.nan)),
        (
            np.arange(200) % 4,
            np.where((np.arange(200) % 4 == 2) & (BASE_COLUMNS["x"] < 0.8), AMOUNTS, np.nan),
        ),
        (AMOUNTS * 1e300, AMOUNTS * 1e-50),
        (AMOUNTS, -1000 * AMOUNTS),
        (AMOUNTS, AMOUNTS.round(1)),
        (np.arange(200) % 4, np.where(np.arange(200) % 4 == 2, AMOUNTS, 0)),
        (
            BASE_COLUMNS["y"],
            np.where(
                BASE_COLUMNS["y"],
                np.datetime64("2024-01-01") + np.arange(200).astype("m8[D]"),
                np.datetime64("9999-12-31"),
            ),
        ),
        (AMOUNTS, np.log(AMOUNTS).round(3)),
    ],
)
def test_target_leakage_is_rejected_unless_dropped_or_kept(target, leak):
    table = BASE_COLUMNS | {"y": target, "leak": leak}
    with pytest.raises(InputError, match="'leak' is a copy of the target 'y'"):
        load_source(table)
    assert get_feature_names(load_source(table, drop=["leak"])) == ["x"]
    assert get_feature_names(load_source(table, keep=["leak"]))[1].startswith("leak")


@pytest.mark.parametrize(
    ("target", "feature"),
    [
        (BASE_COLUMNS["x"] > 0.5, BASE_COLUMNS["x"]),
        (AMOUNTS, AMOUNTS + RNG.normal(size=200) / 100),
        (AMOUNTS, AMOUNTS > 1),
        (AMOUNTS.cumsum(), np.arange(200) / 2),
        (AMOUNTS.cumsum(), np.arange(200) // 12),
        (np.arange(200) % 4, np.arange(200) % 4 == 2),
        (BASE_COLUMNS["x"] >= 0.5, (BASE_COLUMNS["x"] * 10).astype(int)),
        (
            BASE_COLUMNS["y"],
            np.where(BASE_COLUMNS["x"] < 0.2, "unknown", np.where(BASE_COLUMNS["y"], "foul", "sweet")),
        ),
        (BASE_COLUMNS["y"], np.where(BASE_COLUMNS["y"] & (BASE_COLUMNS["x"] < 0.2), AMOUNTS, np.nan)),
    ],
)
def test_a_strong_feature_is_not_leakage(target, feature):
    assert get_feature_names(load_source({"x": feature, "y": target})) == ["x"]


@pytest.mark.parametrize(
    ("table", "setting"),
    [
        (make_customers(), 'validation: {orderBy: "joined"}'),
        (BASE_COLUMNS | {"user_id": np.arange(200) // 4}, 'validation: {groupBy: "user_id"}'),
        (BASE_COLUMNS | {"y": np.arange(200) % 20 == 0}, "metric: average_precision"),
    ],
)
def test_warnings_end_with_the_setting_to_add(table, setting):
    assert [warning for warning in load_source(table).profile.warnings if warning.endswith(setting)]
    assert not load_source(BASE_COLUMNS).profile.warnings


def test_only_the_most_frequent_categories_are_kept(monkeypatch):
    monkeypatch.setattr(features, "MAX_LEVELS", 2)
    dataset = load_source(BASE_COLUMNS | {"c": list("abbbccccdd") * 20})
    assert dataset.schema.columns[1].levels == ["b", "c"] and "has 4 categories" in join_warnings(dataset)
    np.testing.assert_array_equal(dataset.features[[0, 1, 4], 1], [np.nan, 0, 1])
