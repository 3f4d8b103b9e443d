"""The task, the classes and the rows without a target."""

import numpy as np
import pandas as pd
import pytest

from kubetune_core.errors import InputError
from tests.support.data_samples import join_warnings, load_source, make_spec
from tests.support.tables import build_frame_dataset


def load_with_target(labels, validation=None, **data):
    return load_source({"x": np.random.default_rng(0).random(len(labels)), "y": labels}, validation, **data)


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["no", "no", "yes"] * 9, "binary", ["no", "yes"]),
        (["no", "yes", "yes"] * 9, "binary", ["yes", "no"]),
        (["-1", "+1"] * 10, "binary", ["-1", "+1"]),
        ([True, False] * 10, "binary", ["false", "true"]),
        (["0", "0.0", "0", "1"] * 9, "binary", ["0", "1"]),
        ([10, 2, 7] * 9, "multiclass", ["2", "7", "10"]),
        (list(range(10)) * 9, "multiclass", list("0123456789")),
        (["b", "a", "c"] * 9, "multiclass", ["a", "b", "c"]),
        (np.repeat([3, 4, 5, 6, 7, 8], [5, 20, 200, 250, 90, 10]), "regression", []),
        ([0.5, 1.5, 2] * 9, "regression", []),
        (list(range(30)) * 3, "regression", []),
    ],
)
def test_the_task_and_the_classes_are_inferred(labels, task, classes):
    dataset = load_with_target(labels)
    assert (dataset.schema.task, dataset.schema.classes) == (task, classes)
    assert dataset.profile.positive == (classes[1] if task == "binary" else None)
    assert set(dataset.target) == set(range(len(classes)) if classes else labels)


@pytest.mark.parametrize("positive", ["yes", " YES", True])
def test_the_positive_class_can_be_named(positive):
    assert load_with_target(["no", "yes", "yes"] * 9, positive=positive).target[:3].tolist() == [0, 1, 1]


def test_rows_without_a_target_are_dropped_and_counted(tmp_path):
    labels = ["EU", None, "US", "NA", "US", "EU"] * 5
    path = tmp_path / "t.csv"
    pd.DataFrame({"x": np.random.default_rng(0).random(30), "y": labels}).to_csv(path, index=False)
    dataset = load_source(path)
    assert (dataset.profile.rows, dataset.profile.rows_without_target) == (20, 10)
    assert dataset.source_rows[:4].tolist() == [0, 2, 4, 5]
    assert "target is 'NA'" in join_warnings(dataset)
    assert load_source(path, read={"missing": []}).schema.classes == ["EU", "NA", "US"]
    assert load_with_target(labels).schema.classes == ["EU", "NA", "US"]


@pytest.mark.parametrize(
    ("labels", "data", "message"),
    [
        (["a", "b"] * 20 + ["c"] * 2, {}, "class 'c' of 'y' is too rare: of its 2 rows"),
        (["a"] * 20, {}, "the same value in every row"),
        (["a", "b"], {}, "too few for 3 folds"),
        ([None] * 20, {}, "0 rows with a value of 'y'"),
        (["a", "b", "c"] * 9, {"task": "binary"}, "3 classes"),
        (["a", "b", "c"] * 9, {"positive": "a"}, "is for a binary task"),
        (["yes", "no"] * 9, {"positive": "yess"}, "did you mean 'yes'"),
        (["a", "b"] * 9, {"task": "regression"}, "'a' is not a number"),
        ([*np.arange(30) / 7, "oops"], {}, "row 31, column 'y': 'oops' is not a number"),
        ([*np.arange(30) / 7, np.inf], {}, "row 31, column 'y': a target must be finite"),
        (["a", "b"] * 9, {"target": None}, "must name the column to predict; choose from x, y"),
        (["a", "b"] * 9, {"drop": ["y"]}, "is the target"),
    ],
)
def test_a_target_that_cannot_be_learned_is_rejected(labels, data, message):
    with pytest.raises(InputError, match=message):
        load_with_target(labels, **data)


def test_holdout_labels_do_not_affect_the_encoding_or_the_folds():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.random(100), "c": rng.choice(list("abc"), 100), "y": ["p"] * 45 + ["n"] * 55}
    )
    first = build_frame_dataset(table, make_spec())
    # Enough to make the other class the rarer one of the whole table.
    table.loc[first.holdout, "y"] = ["p"] * 19 + ["n"]
    second = build_frame_dataset(table, make_spec(), holdout=first.holdout)
    assert second.schema == first.schema and second.fingerprint != first.fingerprint
    np.testing.assert_equal(second.folds, first.folds)
    np.testing.assert_array_equal(second.features, first.features)
