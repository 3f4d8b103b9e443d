"""Which lines of a file are the header, and which are data rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.encoding.new_rows import read_new_rows
from kubetune_worker.data.io import delimited
from kubetune_worker.data.io.sources import Source
from tests.support.data_samples import assert_datasets_equal, load_source

GENERATOR = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "kind": ["total", "partial", "minor"] * 10,
        "mass": GENERATOR.integers(50, 99, 30),
        "length": GENERATOR.uniform(1, 2, 30).round(2),
        "y": ["a", "b"] * 15,
    }
)
CLEAN_DATASET = load_source(TABLE)
HEADER, *ROWS = TABLE.to_csv(index=False).splitlines()


@pytest.fixture
def write_lines(tmp_path):
    def write_lines(*lines):
        (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
        return str(tmp_path / "t.csv")

    return write_lines


def read_batches(path, expected_name="y", **read_options):
    return list(Source(str(path), path).iter_batches(ReadOptions(**read_options), [expected_name]))


def count_rows(path, expected_name="y", **read_options):
    return sum(batch.row_count for batch in read_batches(path, expected_name, **read_options))


def format_bars(line, edge="|"):
    return f"{edge} {line.replace(',', ' | ')} {edge}".strip()


MYSQL_RULE = "+------+------+--------+---+"
DECORATED_TABLES = {
    "dashes": [HEADER, "-,-,-,", *ROWS],
    "units": [HEADER, ",kg,m,", *ROWS],
    "one unit": [HEADER, "-,[stone],-,-", *ROWS],
    "units and rule": [HEADER, "text,(kg),m/s²,label", "====,====,====,====", *ROWS],
    "sqlcmd": [HEADER, "----,----,------,-", *ROWS, "", "(30 rows affected)"],
    "markdown": [format_bars(HEADER), "|:---|---:|:-:|---|", *map(format_bars, ROWS)],
    "code fence": ["```csv", HEADER, *ROWS, "```"],
    "psql": [
        format_bars(HEADER, ""),
        "-----+---+---+--",
        *(format_bars(row, "") for row in ROWS),
        "(30 rows)",
    ],
    "mysql": [MYSQL_RULE, format_bars(HEADER), MYSQL_RULE, *map(format_bars, ROWS), MYSQL_RULE],
    "sums": [HEADER, *ROWS, f"Sum,{TABLE.mass.sum()},{TABLE.length.sum():.1f},"],
    "sums in another language": [HEADER, *ROWS, f"Gesamt,{TABLE.mass.sum()},{TABLE.length.sum():.2f},"],
    "sums without a label": [HEADER, *ROWS, f",{TABLE.mass.sum()},,"],
    "means": [HEADER, *ROWS, f"Average,{TABLE.mass.mean():.1f},{TABLE.length.mean():.2f},"],
    "sums, maxima and a note": [HEADER, *ROWS, f"Sum,{TABLE.mass.sum()},,", "Max,98,2,", "Source: us,,,"],
    "rule and sums": [HEADER, "---,---,---,---", *ROWS, "---,---,---,---", f"Sum,{TABLE.mass.sum()},,"],
}


@pytest.mark.parametrize("name", DECORATED_TABLES)
def test_training_and_prediction_skip_the_same_lines(write_lines, name):
    path = write_lines(*DECORATED_TABLES[name])
    assert_datasets_equal(load_source(path), CLEAN_DATASET)
    np.testing.assert_array_equal(read_new_rows(path, CLEAN_DATASET.schema)[0], CLEAN_DATASET.features)


@pytest.mark.parametrize("rows", [["minor,60,1.5"], ["minor,60,1.5", "partial,70,1.1", "minor,55,1.9"] * 9])
def test_a_last_row_of_the_category_total_gets_its_prediction(write_lines, rows):
    features, _ = read_new_rows(
        write_lines("kind,mass,length", *rows[:3], *rows, "total,80,1.2"), CLEAN_DATASET.schema
    )
    assert len(features) == len(rows[:3]) + len(rows) + 1
    assert features[-1, 0] == CLEAN_DATASET.schema.columns[0].levels.index("total")


@pytest.mark.parametrize("last_row", ["huge,9000,800,a", "average,60,1.5,a", "min,60,1.5,a", "minor,,,"])
def test_a_last_row_without_exact_aggregates_is_data(write_lines, last_row):
    assert count_rows(write_lines(HEADER, *ROWS, last_row)) == len(ROWS) + 1


def test_totals_are_compared_with_the_rows_of_all_blocks(write_lines, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50)
    rows = [f"k{index},{index},1,2,a" for index in range(100)]
    assert count_rows(write_lines("k,a,b,c,y", *rows, "Total,4950,100,200,", *[",,,,"] * 50)) == 100
    assert count_rows(write_lines("k,a,b,c,y", *rows, "Total,7,1,2,a")) == 101


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["k,x,y", "p,1,a", "q,2,b", "total,3,a"], "line 4 .* whether it holds totals or data"),
        (["k,x,z,y", "p,1,5,", "q,2,7,", "total,9,,"], "line 4 .* whether it holds totals or data"),
        (
            ["k,x,y", "-,-,-", "p,-,a", "q,2,b"],
            "line 2 .* a rule below the header or a row of missing values",
        ),
    ],
)
def test_an_ambiguous_row_is_rejected(write_lines, lines, message):
    with pytest.raises(InputError, match=message):
        count_rows(write_lines(*lines))


@pytest.mark.parametrize("first_row", ["NA,NA,NA,", "m,NA,,a", "m,7,,", "minor,,,"])
def test_a_first_row_with_missing_values_is_data(write_lines, first_row):
    assert count_rows(write_lines(HEADER, first_row, *ROWS)) == 31


def test_dashes_are_data_if_declared_missing(write_lines):
    assert count_rows(write_lines(HEADER, "-,-,-,-", *ROWS), missing=["-"]) == 31


@pytest.mark.parametrize(
    "rows",
    [
        [f"{20 + index % 7},0.{index % 9}5,{(index + 1) % 2}" for index in range(30)],
        [f"5.{index % 9};3,{index % 4};1.{index % 5};setosa" for index in range(30)],
        ["p,x,s", "e,x,y", "e,b,s", "p,b,y"] * 5,
        [f"name{index},2024-01-{index + 1:02},{index % 3}" for index in range(30)],
        ROWS,
    ],
)
def test_a_file_without_a_header_is_rejected(write_lines, rows):
    with pytest.raises(InputError, match=r"has no header: line 1 .*data\.read\.headerLine"):
        count_rows(write_lines(*rows), "1")
    assert count_rows(write_lines(*rows), "1", header_line=1) == len(rows) - 1


@pytest.mark.parametrize(
    "header", ["0,1,2", "1,2,3", "2,0,1", "2019,2021,2022", "400,450,500", "7,13,y", ",0,1"]
)
def test_numbers_may_be_column_names(write_lines, header):
    rows = [f"{index * 97 % 2500},{index * 89 % 2500},{index % 3}" for index in range(30)]
    assert count_rows(write_lines(header, *rows), header.rpartition(",")[2]) == 30


@pytest.mark.parametrize("row_index", [0, 3, 400])
@pytest.mark.parametrize(
    "value", ["x" * 200_000, 'a, "b"; c ' * 20_000, "line\n" * 40_000], ids=["word", "quotes", "lines"]
)
def test_a_long_value_is_read_on_any_line(tmp_path, row_index, value):
    table = pd.concat([TABLE] * 14, ignore_index=True).assign(note="short")
    table.loc[row_index, "note"] = value
    table.to_csv(tmp_path / "t.csv", index=False, sep=";")
    (batch,) = read_batches(tmp_path / "t.csv")
    assert batch.table["note"].to_pylist() == table["note"].tolist()


@given(st.lists(st.sampled_from(["", "  ", ",,,,", "1,2,3,4,a", '1,2,3,4,"a\nb"', '1,2,"\n\n\n",4,"\n"'])))
def test_each_row_has_its_line_number(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "lines.csv"
    path.write_text("\n".join(["a,b,c,d,y", *records]) + "\n")
    first_lines = 2 + np.cumsum([0, *(record.count("\n") + 1 for record in records)])
    expected_lines = [line for line, record in zip(first_lines, records, strict=False) if "1" in record]
    assert [
        line for batch in read_batches(path, separator=",") for line in batch.line_numbers
    ] == expected_lines
