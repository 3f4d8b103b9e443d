"""Workbooks, which are read in a subprocess."""

import numpy as np
import pandas as pd
import pytest

from kubetune_core.errors import InputError
from kubetune_worker.data.encoding.new_rows import read_new_rows
from tests.support.data_samples import assert_datasets_equal, join_warnings, load_source, make_customers


def test_the_sheet_is_selected_by_its_header_or_its_name(tmp_path):
    path, table = tmp_path / "t.xlsx", make_customers()
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["this book"]}).to_excel(writer, sheet_name="Cover", index=False)
        table.to_excel(writer, sheet_name="Rows", index=False, startrow=3, startcol=1)
        writer.sheets["Rows"]["A1"] = "Customers"
        other_table = pd.DataFrame({"x": [1.234, 5.678, 2.345] * 4, "y": [0, 1] * 6})
        other_table.to_excel(writer, sheet_name="Other", index=False)
    dataset, expected = load_source(path), load_source(table)
    assert_datasets_equal(dataset, expected)
    assert "Only sheet 'Rows'" in join_warnings(dataset)
    np.testing.assert_array_equal(read_new_rows(str(path), expected.schema)[0], expected.features)
    assert load_source(path, read={"sheet": "other", "decimal": "comma"}).features[0, 0] == np.float32(1.234)
    with pytest.raises(InputError, match="did you mean 'Rows'"):
        load_source(path, read={"sheet": "row"})


def test_a_sheet_has_the_same_row_filters_as_a_text_file(tmp_path):
    path, rng = tmp_path / "t.xlsx", np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "kind": ["total", "partial", "minor"] * 10,
            "mass": rng.integers(50, 99, 30),
            "length": rng.uniform(1, 2, 30).round(2),
            "y": ["a", "b"] * 15,
        }
    )
    units = pd.DataFrame([["", "kg", "m", ""]], columns=table.columns)
    totals = pd.DataFrame([["Sum", table.mass.sum(), table.length.sum(), ""]], columns=table.columns)
    pd.concat([units, table, totals]).to_excel(path, index=False, startcol=2, startrow=1)
    dataset = load_source(path)
    assert_datasets_equal(dataset, load_source(table))
    assert [warning.split(" of ")[0] for warning in dataset.profile.warnings[:2]] == ["Line 3", "Line 34"]
    table.to_excel(path, index=False, header=False)
    with pytest.raises(InputError, match="has no header: line 1"):
        load_source(path)
