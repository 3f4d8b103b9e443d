"""Holdouts and folds: at random, by group and in order of time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.errors import InputError
from kubetune_core.spec.data import Validation
from kubetune_worker.data.validation.splits import Splitter
from tests.support.data_samples import (
    get_feature_names,
    join_warnings,
    load_source,
    make_customers,
    make_spec,
)
from tests.support.tables import build_frame_dataset


def make_visits(row_count=600):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.random(row_count),
            "patient": rng.integers(60, size=row_count),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(100, size=row_count), "D"),
            "y": rng.random(row_count) < 0.3,
        }
    )


def list_splits(dataset):
    return [(dataset.train, dataset.holdout), *dataset.folds]


@given(st.lists(st.integers(8, 80), min_size=2, max_size=5), st.integers(2, 5), st.integers(0, 99))
def test_random_splits_are_stratified_partitions(counts, folds, seed):
    strata = np.repeat(np.arange(len(counts)), counts)
    rows, splitter = np.arange(len(strata)), Splitter(Validation(folds=folds), seed, None, None)
    holdout = splitter.split_holdout(rows, strata)
    train = splitter.select_training_rows(rows, holdout)
    assert sorted([*train, *holdout]) == rows.tolist()
    assert np.abs(np.bincount(strata[holdout], minlength=len(counts)) - 0.2 * np.array(counts)).max() < 2
    actual_folds = splitter.split_folds(train, strata)
    assert sorted(np.concatenate([fold.valid for fold in actual_folds])) == train.tolist()
    assert np.ptp([np.bincount(strata[fold.valid]) for fold in actual_folds], axis=0).max() <= 1
    for fold in actual_folds:
        assert sorted([*fold.train, *fold.valid]) == train.tolist()
        assert len(set(strata[fold.train[: len(counts)]])) == len(counts)


@given(st.lists(st.integers(1, 40), min_size=3, max_size=400), st.integers(0, 99))
def test_groups_are_not_split_and_folds_are_balanced(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    folds = Splitter(Validation(), seed, groups, None).split_folds(
        np.arange(len(groups)), np.zeros_like(groups)
    )
    assert sorted(np.concatenate([fold.valid for fold in folds])) == list(range(len(groups)))
    assert all(len(fold.valid) and not set(groups[fold.train]) & set(groups[fold.valid]) for fold in folds)
    assert np.ptp([len(fold.valid) for fold in folds]) <= 2 * max(sizes)


def test_a_group_column_is_not_a_feature_and_groups_are_stratified():
    table = make_visits().assign(y=lambda table: table["patient"] < 5)
    dataset = load_source(table, {"groupBy": "Patient"}, drop=["day"])
    assert get_feature_names(dataset) == ["x"] and 0.15 < len(dataset.holdout) / len(table) < 0.25
    for train, test_rows in list_splits(dataset):
        assert not set(table["patient"][train]) & set(table["patient"][test_rows])
        assert table["y"][test_rows].any()


def test_duplicate_rows_can_be_grouped():
    table = pd.concat([make_visits(100)] * 3, ignore_index=True)
    assert 'groupBy: "*"' in join_warnings(load_source(table))
    dataset = load_source(table, {"groupBy": "*"})
    assert all(not set(train % 100) & set(test_rows % 100) for train, test_rows in list_splits(dataset))
    assert abs(len(dataset.holdout) - 60) < 6 and "groupBy" not in join_warnings(dataset)


@pytest.mark.parametrize(("gap", "days"), [(0, 1), ("7d", 8), (30, 2)])
def test_ordered_splits_train_on_the_past(gap, days):
    table = make_visits()
    dataset = load_source(table, {"orderBy": "day", "gap": gap})
    assert get_feature_names(dataset) == ["x", "patient"] and abs(len(dataset.holdout) - 120) < 8
    for train, test_rows in list_splits(dataset):
        assert (table["day"][test_rows].min() - table["day"][train].max()).days >= days
        if isinstance(gap, int):
            assert (table["day"] < table["day"][test_rows].min()).sum() - len(train) == gap
    assert all(table["day"][fold.train].is_monotonic_increasing for fold in dataset.folds)
    assert set(np.concatenate([fold.valid for fold in dataset.folds])) <= set(dataset.train)


def test_ordered_splits_exclude_the_scored_groups():
    table = make_visits().assign(patient=lambda table: table["day"].dt.day_of_year // 3)
    for train, test_rows in list_splits(load_source(table, {"orderBy": "day", "groupBy": "patient"})):
        assert table["patient"][train].max() < table["patient"][test_rows].min()


@pytest.mark.parametrize(
    ("change", "validation", "message"),
    [
        ({"patient": [1, 2] * 300}, {"groupBy": "patient"}, "too few groups"),
        ({"day": [1, 2, 3] * 200}, {"orderBy": "day"}, "too few different values"),
        ({"day": [1, None] * 300}, {"orderBy": "day"}, "row 2, column 'day'.* needs a value in every row"),
        ({"day": ["Mon", "Tue"] * 300}, {"orderBy": "day"}, "must hold dates or numbers"),
        ({}, {"orderBy": "day", "gap": "60d"}, "a smaller validation.gap"),
        ({}, {"orderBy": "x", "gap": "1d"}, "holds no dates"),
        ({"patient": [1, 2] * 300}, {"orderBy": "day", "groupBy": "patient"}, "orderBy without groupBy"),
        ({}, {"gap": 3}, "gap needs orderBy"),
        ({}, {"orderBy": "day", "gap": -1}, "expected a number of rows"),
        ({}, {"groupBy": "y"}, "is the target"),
        ({}, {"groupBy": "patients"}, "validation.groupBy: .* did you mean 'patient'"),
    ],
)
def test_impossible_splits_are_rejected(change, validation, message):
    with pytest.raises(InputError, match=message):
        load_source(make_visits().assign(**change), validation)


def test_weights_are_read_and_validated():
    table = make_visits().assign(w=[0, 1, 2.5] * 200)
    dataset = load_source(table, weight="w")
    assert dataset.weights[:3].tolist() == [0, 1, 2.5] and "w" not in get_feature_names(dataset)
    for invalid_weight in (-1, np.nan):
        with pytest.raises(InputError, match="row 2, column 'w': a weight must be"):
            load_source(table.replace({"w": {1: invalid_weight}}), weight="w")


def test_a_separate_holdout_is_read_as_new_rows(tmp_path):
    table = make_customers(90).assign(w=2)
    test = table[60:].iloc[:, ::-1].assign(city="Lima", w=3)
    test.loc[61, "y"] = None
    test.to_csv(tmp_path / "test.csv", sep=";", decimal=",", index=False)
    dataset = load_source(table[:60], {"holdoutSource": str(tmp_path / "test.csv")}, weight="w")
    assert dataset.train.tolist() == list(range(60)) and dataset.profile.holdout_rows == 29
    assert dataset.source_rows[dataset.holdout][:3].tolist() == [0, 2, 3]
    np.testing.assert_array_equal(dataset.features[60, :3], np.float32([*table.loc[60][:2], np.nan]))
    assert dataset.target[60:63].tolist() == [1, 0, 1] and set(dataset.weights[60:]) == {3}
    table.to_csv(tmp_path / "test.csv", index=False)
    assert "67% of the rows" in join_warnings(
        load_source(table[:60], {"holdoutSource": str(tmp_path / "test.csv")})
    )
    test.assign(y="maybe").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match="class 'maybe' is only in the holdout"):
        load_source(table[:60], {"holdoutSource": str(tmp_path / "test.csv")})


def test_a_category_that_only_the_holdout_has_counts_as_missing():
    table = make_customers()
    table.loc[0, "city"] = "Lima"
    assert np.isnan(build_frame_dataset(table, make_spec(), holdout=np.arange(10)).features[0, 2])


def test_the_fingerprint_depends_on_the_data_and_the_splits():
    table = make_visits()
    changed = table.assign(x=table["x"].shift(fill_value=0))
    fingerprints = [
        load_source(*case).fingerprint for case in [(table,), (table,), (changed,), (table, {"folds": 4})]
    ]
    assert fingerprints[0] == fingerprints[1] and len(set(fingerprints)) == 3
