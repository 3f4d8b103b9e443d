"""A DataFrame of any dtypes trains, and predicts from the same frame."""

from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kubetune.api.frames import write_frame
from kubetune.api.labels import restore_labels
from kubetune_worker.data.encoding.new_rows import read_new_rows
from tests.support.data_samples import load_source, read_column

VALUE_INDICES = np.arange(36) % 3
NOISE = np.random.default_rng(0).random(36)
DAYS = pd.date_range("2024-01-30", periods=3)
DURATIONS = pd.to_timedelta(["1min", "2h", "3D"])
COLUMNS = {
    "cut": pd.cut([1, 5, 9], 3),
    "interval": pd.interval_range(0, 3),
    "integer categories": pd.Categorical([3, 1, 2], categories=[1, 2, 3, 4]),
    "digit categories": pd.Categorical(["3", "1", "2"]),
    "date categories": pd.Categorical(DAYS),
    "timedelta categories": pd.Categorical(DURATIONS),
    "monthly period": pd.period_range("2024-01", periods=3, freq="M"),
    "quarterly period": pd.period_range("2024-01", periods=3, freq="Q"),
    "timedelta": DURATIONS,
    "time zone": DAYS.tz_localize("Asia/Kolkata"),
    "Int64": pd.array([2**62, 2**62 + 1, 2**62 + 2], "Int64"),
    "Float32": pd.array([1, 2, 3], "Float32"),
    "Arrow string": pd.array(["a", "NA", "null"], pd.ArrowDtype(pa.string())),
    "Arrow dictionary": pd.arrays.ArrowExtensionArray(pa.array([5, 6, 7]).dictionary_encode()),
    "Arrow date": pd.array(DAYS.date, pd.ArrowDtype(pa.date32())),
    "Arrow duration": pd.array(DURATIONS, pd.ArrowDtype(pa.duration("s"))),
    "sparse": pd.arrays.SparseArray([0, 1, 2]),
    "Decimal": [Decimal(1), Decimal(2), Decimal(3)],
    "date": [date(2024, 1, 1), date(2024, 1, 2), date(2024, 1, 3)],
    "time": [time(1), time(2, 30), time(23, 59, 59)],
    "bytes": [b"a", b"b", b"c"],
    "float16": np.float16([1, 2, 3]),
    "uint64": np.uint64([2**64 - 1, 2**64 - 2, 2**64 - 3]),
    "large integers": [10**25, 10**25 + 1, 10**25 + 2],
}
MIXED_COLUMNS = {
    "binary bytes": [b"\xff", b"\xfe", b"a"],
    "mixed": [1, "a", date(2024, 1, 1)],
    "date and datetime": [date(2024, 1, 1), datetime(2024, 1, 1, 5), datetime(2024, 1, 1, 6)],
    "boolean": pd.array([True, False, None], "boolean"),
    "complex": [1j, 2j, 3j],
}


def load_through_parquet(frame, directory, **data):
    write_frame(frame, directory / "frame.parquet")
    return load_source(directory / "frame.parquet", **data)


@pytest.mark.parametrize("dtype", COLUMNS | MIXED_COLUMNS)
def test_any_dtype_is_a_feature(tmp_path, dtype):
    column = pd.Series((COLUMNS | MIXED_COLUMNS)[dtype]).take(VALUE_INDICES).reset_index(drop=True)
    frame = pd.DataFrame({"x": column.where(NOISE < 0.9) if dtype == "cut" else column, "y": NOISE})
    dataset = load_through_parquet(frame, tmp_path)
    assert len(np.unique(dataset.features[NOISE < 0.9, 0])) == 3
    np.testing.assert_array_equal(read_new_rows(frame, dataset.schema)[0], dataset.features)


@pytest.mark.parametrize("dtype", COLUMNS)
def test_any_dtype_is_a_target_whose_labels_keep_their_type(tmp_path, dtype):
    frame = pd.DataFrame(
        {"x": NOISE, "y": pd.Series(COLUMNS[dtype]).take(VALUE_INDICES).reset_index(drop=True)}
    )
    dataset = load_through_parquet(frame, tmp_path)
    classes = restore_labels(dataset.schema.classes, dataset.schema.label_type)
    assert [classes[int(code)] for code in dataset.target] == frame["y"].tolist()


@pytest.mark.parametrize("names", [[0, 1.5], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])])
def test_column_names_need_not_be_strings(tmp_path, names):
    frame = pd.DataFrame({"x": NOISE, "y": VALUE_INDICES}).set_axis(names, axis=1)
    dataset = load_through_parquet(frame, tmp_path, target=str(frame.columns[1]))
    np.testing.assert_array_equal(read_new_rows(frame, dataset.schema)[0], np.float32(NOISE[:, None]))


def test_na_is_a_label_if_it_was_one_in_training(tmp_path):
    dataset = read_column(["EU", "NA", None])
    np.testing.assert_array_equal(dataset.features[:3, 0], [0, 1, np.nan])
    (tmp_path / "new.csv").write_text("x,z\nNA,1\nN/A,1\n")
    features, _ = read_new_rows(str(tmp_path / "new.csv"), dataset.schema, warn=pytest.fail)
    np.testing.assert_array_equal(features[:, 0], [1, np.nan])


def test_digits_with_leading_zeros_are_classes_in_a_file_too(tmp_path):
    labels = [f"{37 * index:04}" for index in range(25)]
    pd.DataFrame({"x": np.arange(200) % 7, "y": labels * 8}).to_csv(tmp_path / "t.csv", index=False)
    assert load_source(tmp_path / "t.csv").schema.classes == labels
