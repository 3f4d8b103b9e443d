"""The meta-features of a table, and the screening of its columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from kubetune_core.spec import parse_spec
from kubetune_worker.federation.redaction import RedactingLearner
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.xgboost.learner import XGBoostLearner
from kubetune_worker.samplers.column_screening import find_informative_columns, sample_columns
from kubetune_worker.samplers.meta_features import MetaFeatures, compute_locality, compute_meta_features
from kubetune_worker.study.planning import describe_learner
from tests.support.tables import build_frame_dataset, make_table


def make_spec(**validation):
    return parse_spec({"data": {"source": "given", "target": "y"}, "validation": validation})


def make_dataset(table, **validation):
    return build_frame_dataset(table, make_spec(**validation))


def make_learner(table):
    return XGBoostLearner(LearnerConfig(make_spec(holdout=0), Path()), make_dataset(table, holdout=0))


def measure_meta_features(learner):
    learner_info = describe_learner(learner)
    return compute_meta_features(learner_info.profile, learner_info.dataset)


def measure_locality(dataset):
    return compute_locality(dataset, sample_columns(dataset, 64))


def prepend_noise_columns(table, column_count, seed=0):
    noise = np.random.default_rng(seed + 100).random((len(table), column_count))
    return pd.DataFrame(noise).add_prefix("noise").join(table)


def make_checkerboard(square_count, task="binary", row_count=3000):
    table = pd.DataFrame(np.random.default_rng(0).random((row_count, 2)), columns=["a", "b"])
    signal = np.sin(np.pi * square_count * table["a"]) * np.sin(np.pi * square_count * table["b"])
    return table.assign(y=signal > 0 if task == "binary" else signal)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_finer_pattern_has_more_locality_and_noise_has_none(task):
    fine_table = make_checkerboard(10, task)
    shuffled_table = fine_table.assign(y=fine_table["y"].sample(frac=1, random_state=0).to_numpy())
    assert measure_locality(make_dataset(shuffled_table)) < 0.06
    assert measure_locality(make_dataset(make_checkerboard(2, task))) < 0.2
    assert measure_locality(make_dataset(fine_table)) > 0.3


def test_locality_is_invariant_under_monotonic_transforms():
    table = make_checkerboard(5)
    transformed_table = table.assign(a=np.exp(30 * table["a"]))
    assert measure_locality(make_dataset(transformed_table)) == measure_locality(make_dataset(table))


def test_the_locality_of_a_wide_sparse_table_is_that_of_its_densest_columns():
    dataset = make_dataset(make_checkerboard(5))
    zeros = sparse.csr_matrix((len(dataset.target), 100_001), dtype=np.float32)
    wide_dataset = replace(
        dataset, features=sparse.hstack([zeros, sparse.csr_matrix(dataset.features), zeros], "csr")
    )
    assert measure_locality(wide_dataset) == pytest.approx(measure_locality(dataset), abs=0.01)


def test_uninformative_columns_add_time_but_change_neither_locality_nor_the_feature_count():
    table = make_checkerboard(10, "regression")
    table["y"] += (table["a"] + table["b"]) / 2
    narrow = measure_meta_features(make_learner(table))
    wide = measure_meta_features(make_learner(prepend_noise_columns(table, 200)))
    assert wide.is_wide and not narrow.is_wide
    assert (wide.feature_count, wide.uninformative_count) == pytest.approx((2, 200))
    assert wide.locality == pytest.approx(narrow.locality) and narrow.locality > 0.2
    assert wide.estimate_trial_seconds() > 10 * narrow.estimate_trial_seconds()


@pytest.mark.parametrize(("class_count", "seed"), [(0, 0), (2, 1), (5, 2)])
def test_informative_columns_are_found_in_order_with_few_false_discoveries(class_count, seed):
    table = pd.DataFrame(np.random.default_rng(seed).random((1000, 3)), columns=["a", "b", "c"])
    signal = table["a"] - 2 * table["b"] + table["c"]
    table["y"] = pd.qcut(signal, class_count).astype(str) if class_count else signal
    columns, fraction = find_informative_columns(make_dataset(prepend_noise_columns(table, 97, seed)))
    assert columns[0] == 98 and set(columns[:3]) == {97, 98, 99}
    assert fraction == len(columns) / 100 < 0.07


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_wide_table_without_informative_columns_keeps_all_its_features():
    table = prepend_noise_columns(pd.DataFrame({"y": np.arange(30) % 2, "sparse": [1.0, 2, np.nan] * 10}), 99)
    meta_features = measure_meta_features(make_learner(table))
    assert (meta_features.feature_count, meta_features.uninformative_count) == (100, 0)
    assert np.isfinite(meta_features.estimate_trial_seconds())


def test_rows_of_one_group_are_not_neighbors():
    table = pd.concat([make_checkerboard(500, row_count=1000).reset_index()] * 3, ignore_index=True)
    assert measure_locality(make_dataset(table.drop(columns="index"))) > 0.3
    assert measure_locality(make_dataset(table, groupBy="index")) < 0.1


@pytest.mark.parametrize(("task", "trees_per_round"), [("binary", 1), ("multiclass", 3), ("regression", 1)])
@pytest.mark.parametrize("row_count", [24, 400])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_meta_features_are_finite_with_missing_values_categories_and_constants(
    task, trees_per_round, row_count
):
    meta_features = measure_meta_features(make_learner(make_table(task, row_count).assign(constant=1.0)))
    assert (meta_features.row_count, meta_features.trees_per_round) == (row_count, trees_per_round)
    assert np.isfinite([*meta_features, meta_features.estimate_trial_seconds()]).all()


def test_locality_is_robust_to_outliers_in_the_target():
    table = make_checkerboard(5, "regression")
    outlier_table = table.assign(y=table["y"].mask(table.index % 500 == 0, 1e9))
    expected_locality = measure_locality(make_dataset(table))
    assert measure_locality(make_dataset(outlier_table)) == pytest.approx(expected_locality, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_gives_about_the_default_locality(seed):
    table = make_checkerboard(1, row_count=20_000).assign(
        y=np.random.default_rng(seed).random(20_000) < 0.001
    )
    assert measure_locality(make_dataset(table)) == pytest.approx(MetaFeatures().locality, abs=0.04)


def test_the_meta_features_of_a_federation_party_depend_only_on_the_size_of_its_table():
    fine = measure_meta_features(RedactingLearner(make_learner(make_checkerboard(10)), print))
    coarse = measure_meta_features(RedactingLearner(make_learner(make_checkerboard(2)), print))
    assert fine == coarse and (fine.row_count, fine.feature_count) == (3000, 2)
