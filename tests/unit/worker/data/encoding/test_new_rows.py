"""Rows to predict for are read as the training rows were."""

import numpy as np
import pandas as pd
import pytest

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import Schema
from kubetune_worker.data.encoding.new_rows import read_new_rows
from tests.support.data_samples import load_source

TRAINING_COLUMNS = {
    "code": ["007", "7", "x1", "y2", "12"] * 8,
    "amount": [1.5, 2, 3, 4] * 10,
    "when": ["31/01/1970", "01/02/1970", "02/02/1970", "02/02/1970"] * 10,
    "y": [0, 0, 1, 1, 0, 1, 1, 0] * 5,
}
SCHEMA = Schema.model_validate_json(load_source(TRAINING_COLUMNS).schema.model_dump_json())


@pytest.fixture
def read_csv_text(tmp_path):
    def read_csv_text(content, *arguments, schema=SCHEMA, **options):
        (tmp_path / "new.csv").write_text(content)
        return read_new_rows(str(tmp_path / "new.csv"), schema, *arguments, **options)

    return read_csv_text


def test_columns_may_be_reordered_or_extra_and_keep_their_types(read_csv_text):
    features, kept = read_csv_text(
        "id,When,amount,code\n001,01/03/1970,1.50,007\nNA,,2,12.0\n 3,,,7\n", ["ID", "amount"]
    )
    assert SCHEMA.columns[0].levels == ["007", "12", "7", "x1", "y2"]
    np.testing.assert_array_equal(features[:, :3], [[0, 1.5, 59], [1, 2, np.nan], [2, np.nan, np.nan]])
    assert kept.to_dict("list") == {"ID": ["001", "NA", " 3"], "amount": ["1.50", "2", ""]}


def test_an_unseen_category_counts_as_missing_and_is_reported(read_csv_text):
    warnings = []
    features, _ = read_csv_text("code,amount,when\nz9,1,\nx1,1,\n", warn=warnings.append)
    np.testing.assert_array_equal(features[:, 0], [np.nan, 3])
    assert "'z9', in 1 of 2 rows" in warnings[0]


def test_kept_columns_of_a_frame_retain_their_dtype():
    frame = pd.DataFrame(
        {"code": [12.0, None], "amount": None, "when": pd.Timestamp(0), 5: [1.5, 2]}, index=[7, 3]
    )
    features, kept = read_new_rows(frame, SCHEMA, ["5"])
    np.testing.assert_array_equal(features[:, :3], [[1, np.nan, 0], [np.nan, np.nan, 0]])
    assert kept.to_dict() == {"5": {0: 1.5, 1: 2}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("code,amount,when\n7,many,\n", r"row 1 \(line 2\), column 'amount': 'many' is not a number"),
        ("code,amont,when\n7,1,\n", "no column 'amount'; did you mean 'amont'"),
        ("code,amount,when\n7,1,yesterday\n", "'yesterday' is not a date"),
        ("code;amount;when\n7;1,234;\n", "data.read.decimal"),
    ],
)
def test_values_that_do_not_match_the_schema_are_rejected(read_csv_text, content, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(content)


def test_read_options_override_the_schema(read_csv_text):
    features, _ = read_csv_text(
        "code;amount;when\n7;1,250;01/03/1970\n", read_options=ReadOptions(decimal="comma", day_first=False)
    )
    assert features[0, 1:3].tolist() == [1.25, 2]


def test_a_spreadsheet_serial_is_a_date_where_one_is_expected(read_csv_text):
    assert (
        read_csv_text("code,amount,when\n7,1,45292\n")[0][0, 2]
        == (pd.Timestamp("2024-01-01") - pd.Timestamp(0)).days
    )


def test_a_file_without_rows_gives_an_empty_matrix(read_csv_text):
    features, kept = read_csv_text("code,amount,when\n", ["code"])
    assert features.shape == (0, len(SCHEMA.columns)) and kept.shape == (0, 1)


def test_a_row_with_only_missing_values_is_kept(read_csv_text):
    features, _ = read_csv_text("code,amount,when\n7,1,\n,,\n\n7,2,\n,,\n")
    np.testing.assert_array_equal(features[:, 1], [1, np.nan, 2])


def test_a_row_of_totals_is_dropped_with_a_warning(read_csv_text):
    warnings = []
    assert len(read_csv_text("code,amount,when\n7,1,\n7,2,\nTotal,3,\n", warn=warnings.append)[0]) == 2
    assert "Line 4" in warnings[0]


def test_a_blank_line_in_a_single_column_is_a_row(read_csv_text):
    schema = load_source({"code": ["New York", "Rome", "Oslo"] * 8, "y": [0, 1] * 12}).schema
    np.testing.assert_array_equal(
        read_csv_text("code\nNew York\n\nNew York\n\n", schema=schema)[0][:, 0], [0, np.nan, 0]
    )
