"""Common variants of a file give the same features as the clean file, in training and in prediction."""

import bz2
import csv
import gzip
import lzma
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.errors import InputError
from kubetune_worker.data.encoding.new_rows import read_new_rows
from kubetune_worker.data.io import delimited, frames
from tests.support.data_samples import (
    assert_datasets_equal,
    get_feature_names,
    join_warnings,
    load_source,
    make_customers,
    read_column,
)

TABLE = make_customers()
CLEAN_DATASET = load_source(TABLE)


def format_csv(table=TABLE, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def insert_line(number, line):
    lines = format_csv().splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]]) + "\n"


def format_balances(formatter, **options):
    balance = TABLE["balance"].map(formatter, na_action="ignore")
    return format_csv(TABLE.assign(balance=balance), **options)


def format_german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


VARIANTS = {
    "clean": format_csv(),
    "tabs": format_csv(sep="\t"),
    "bars": format_csv(sep="|"),
    "spaces": format_csv(sep=" "),
    "decimal commas": format_csv(sep=";", decimal=","),
    "quoted decimal commas": format_csv(decimal=","),
    "thousands points": format_balances(format_german, sep=";"),
    "thousands spaces": format_balances(lambda number: format_german(number).replace(".", "\u202f"), sep=";"),
    "dollars": format_balances(lambda number: f"${number:,.2f}" if number > 0 else f"(${-number:,.2f})"),
    "euros": format_balances(lambda number: format_german(number).replace("-", "\u2212") + " €", sep=";"),
    "BOM": format_csv().encode("utf-8-sig"),
    "BOM and quotes": format_csv(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "Windows-1252": format_csv().encode("cp1252"),
    "UTF-16": format_csv(sep="\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": format_csv().encode("utf-16-be"),
    "decomposed accents": unicodedata.normalize("NFD", format_csv()),
    "Windows line ends": format_csv().replace("\n", "\r\n"),
    "Mac line ends": format_csv().replace("\n", "\r"),
    "no last line end": format_csv().rstrip(),
    "blank rows": "\n" + insert_line(4, "\n   \n,,,,,") + "\n,,,,,\n\n",
    "title": "Customers, by age\nExported 2024-06-12\n\n" + format_csv(sep=";"),
    "title that is the target": "y,,,,,\n,,,,,\n" + format_csv(),
    "two header rows": "a,a,b,b,c,c\n" + format_csv(),
    "sep line": "sep=;\n" + format_csv(sep=";"),
    "totals": format_csv() + "Total,1234.5,,,,20\n",
    "trailing separator": format_csv().replace("\n", ",\n"),
    "trailing separator but in the header": format_csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "export details": "Source,CRM,v2,EU\n" * 5 + format_csv(),
    "spaces after separators": format_csv(sep=";", quoting=csv.QUOTE_NONNUMERIC).replace(";", "; "),
    "NA": format_csv(na_rep="NA"),
    "question marks": format_csv(na_rep=" ?"),
    "cased names": format_csv(TABLE.rename(columns=lambda name: f" {name.upper()} ")),
    "cased labels": format_csv()
    .replace("Paris", " PARIS", 3)
    .replace("yes", "Yes ", 4)
    .replace("no", "no.", 2),
    "whole numbers with a point": format_csv(TABLE.astype({"age": float})),
    **{
        f"dates like {date_format}": format_csv(date_format=date_format)
        for date_format in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y"),
            *("%m/%d/%y", "%d.%m.%y", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT02:00:00+02:00", "%a, %d %b %Y"),
        )
    },
    "dates in two spellings": format_csv(TABLE[:30])
    + format_csv(TABLE[30:], header=False, date_format="%d/%m/%Y"),
}


def write_file(directory, content, name="table.csv"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


def assert_matches_clean_dataset(path, **data):
    assert_datasets_equal(load_source(path, **data), CLEAN_DATASET)
    np.testing.assert_array_equal(read_new_rows(str(path), CLEAN_DATASET.schema)[0], CLEAN_DATASET.features)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_same_dataset_as_the_clean_file(tmp_path, variant):
    assert_matches_clean_dataset(write_file(tmp_path, VARIANTS[variant]))


def test_the_clean_table_has_the_expected_features():
    assert get_feature_names(CLEAN_DATASET) == [
        *("age", "balance", "city", "joined.time", "joined.month", "joined.day", "joined.weekday", "active")
    ]
    row, date = TABLE.iloc[0], TABLE["joined"][0]
    levels = CLEAN_DATASET.schema.columns[2].levels
    assert levels == ["New York, NY", "Paris", "São Paulo", "Zürich"]
    days = (date - pd.Timestamp(0)).days
    expected = [
        row.age,
        row.balance,
        levels.index(row.city),
        days,
        date.month,
        date.day,
        date.weekday(),
        row.active,
    ]
    np.testing.assert_array_equal(CLEAN_DATASET.features[0], np.float32(expected))
    assert np.argwhere(np.isnan(CLEAN_DATASET.features)).tolist() == [[5, 1], [9, 2], [17, 1]]
    assert CLEAN_DATASET.profile.columns == {"number": 2, "category": 2, "date": 1}


@pytest.mark.parametrize("variant", ["clean", "thousands points", "blank rows", "Windows line ends", "title"])
def test_the_block_size_does_not_affect_the_dataset(tmp_path, monkeypatch, variant):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 99)
    monkeypatch.setattr(delimited, "HEADER_SEARCH_LINES", 8)
    monkeypatch.setattr(frames, "VALUES_PER_BATCH", 40)
    assert_datasets_equal(
        load_source(write_file(tmp_path, VARIANTS[variant]), read={"encoding": "utf-8"}), CLEAN_DATASET
    )
    assert_datasets_equal(load_source(TABLE), CLEAN_DATASET)


@given(st.lists(st.text('ab ,;"\n\t|é', max_size=6), min_size=1, max_size=20), st.sampled_from(",;\t"))
def test_kept_columns_are_returned_unparsed(tmp_path_factory, values, separator):
    table = TABLE[: len(values)].assign(note=values)
    path = write_file(tmp_path_factory.getbasetemp(), format_csv(table, sep=separator))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", 300)
        features, kept = read_new_rows(str(path), CLEAN_DATASET.schema, ["note"])
    assert kept["note"].tolist() == values
    np.testing.assert_array_equal(features, CLEAN_DATASET.features[: len(values)])


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("t.csv.gz", gzip.compress),
        ("T.CSV.GZ", gzip.compress),
        ("t.txt.bz2", bz2.compress),
        ("t.csv.xz", lzma.compress),
        ("t.csv.zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_read_and_truncated_ones_rejected(tmp_path, name, compress):
    assert_matches_clean_dataset(write_file(tmp_path, compress(format_csv().encode("cp1252")), name))
    with pytest.raises(InputError, match="cannot read"):
        load_source(write_file(tmp_path, compress(format_csv().encode())[:-30], name))


def test_parquet_is_read_plain_and_zipped(tmp_path):
    TABLE.set_axis(TABLE.index[::-1] ** 2).astype({"city": "category"}).to_parquet(tmp_path / "t.parquet")
    assert_matches_clean_dataset(tmp_path / "t.parquet")
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("README.txt", "words")
        archive.write(tmp_path / "t.parquet", "t.parquet")
    assert_matches_clean_dataset(tmp_path / "t.zip")


def test_arff_is_read_with_dates_and_comments(tmp_path):
    header = """% A comment
@RELATION customers
@attribute age integer
@attribute 'balance' real
@attribute city string
@attribute joined date "yyyy-MM-dd"
@attribute active {False,True}
@attribute y {no, yes}
@data
"""
    rows = format_csv(header=False, na_rep="?", quotechar="'").replace("São Paulo", "'São Paulo'")
    assert_matches_clean_dataset(write_file(tmp_path, gzip.compress((header + rows).encode()), "t.arff.gz"))


def test_libsvm_stays_sparse(tmp_path):
    content = "+1 1:0.5 900:2 # a comment\r\n-1 2:1 3:0\r\n-1 1:0.5\r\n\r\n" * 8
    dataset = load_source(
        write_file(tmp_path, content.encode("utf-8-sig"), "t.libsvm"), target=None, positive="+1"
    )
    assert (dataset.features.shape, dataset.features.nnz, dataset.schema.classes) == (
        (24, 900),
        32,
        ["-1", "1"],
    )
    # Shorter or longer than the training rows, and without labels.
    for content, expected in [("2:7\n1:3\n", {(0, 1): 7, (1, 0): 3}), ("1 900:1 950:4\n", {(0, 899): 1})]:
        features, _ = read_new_rows(str(write_file(tmp_path, content, "new.svm")), dataset.schema)
        assert features.shape[1] == 900 and dict(features.todok()) == expected
    with pytest.raises(InputError, match="the limit is 1,000,000"):
        load_source(write_file(tmp_path, "1 2000000000:1\n", "t.libsvm"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("age,y\n", "a header but no rows"),
        (
            insert_line(5, "\n30,twelve,Paris,2022-01-01,True,no"),
            r"row 4 \(line 6\), column 'balance': 'twelve' is not a number",
        ),
        (
            insert_line(3, '30,1,"a\nb",2022-01-01,True,no\n30,1,c,soon,True,no'),
            r"row 3 \(line 5\), column 'joined': 'soon' is not a date",
        ),
        (insert_line(7, "30,1,Paris,2022-02-30,True,no"), "'2022-02-30' is not a date"),
        (insert_line(7, "30,1,Paris"), "line 7 of .* has 3 fields where the header has 6"),
        (insert_line(7, "30,1,000,Paris,2022-01-01,True,no"), "line 7 of .* has 7 fields"),
        (format_csv()[:-12], "line 61 of .* has 4 fields"),
        (
            format_csv().replace('"New York, NY"', "NY").replace(",yes", ',"yes', 1),
            "line 2 of .* opens a quote",
        ),
        (format_csv(sep=":"), "data.read.separator"),
        (format_csv().replace(",y\n", ",yy\n"), "no column 'y'; did you mean 'yy'"),
        (b"\x81\x8d\xfe" * 9, "data.read.encoding"),
    ],
    ids=lambda value: value[-40:] if isinstance(value, str) else "bytes",
)
def test_a_malformed_file_is_rejected_with_the_row_and_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_source(write_file(tmp_path, content))


@pytest.mark.parametrize(
    ("values", "setting", "value", "expected"),
    [
        (["1,234", "950", "2,500"], "decimal", "comma", 1.234),
        (["1,234", "950", "2,500"], "decimal", "point", 1234),
        (["1.234", "950", "2.500"], "decimal", "comma", 1234),
        (["01/02/1970", "03/04/1970", "05/06/1970"], "dayFirst", True, 31),
        (["01/02/1970", "03/04/1970", "05/06/1970"], "dayFirst", False, 1),
    ],
)
def test_an_ambiguous_value_names_the_setting_that_resolves_it(tmp_path, values, setting, value, expected):
    path = write_file(tmp_path, format_csv(pd.DataFrame({"x": values * 6, "y": ["a", "b"] * 9}), sep=";"))
    with pytest.raises(InputError, match=f"line 2.*'{values[0]}'.*data.read.{setting}"):
        load_source(path)
    assert load_source(path, read={setting: value}).features[0, 0] == np.float32(expected)


@pytest.mark.parametrize("header", ["a,b,c", ",b,c"])
def test_a_data_row_is_never_used_as_the_header(tmp_path, header):
    with pytest.raises(InputError, match="has no column 'y'"):
        load_source(write_file(tmp_path, f"{header}\n" + "1,y,p\n2,n,q\n3,y,q\n" * 9))


def test_other_columns_determine_the_decimal_mark(tmp_path):
    path = write_file(tmp_path, "x;z;y\n" + "52.000;0,5;a\n950;1,25;b\n1.000;2;b\n950;2;a\n" * 4)
    assert load_source(path).features[:2].tolist() == [[52000, 0.5], [950, 1.25]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["12%", "7.5 %", "-"], [0.12, 0.075, np.nan]),
        (["1'234'567.5", "12,34,567", "3-"], [1234567.5, 1234567, -3]),
        (["\uff11\uff12", " +1e3 ", "None"], [12, 1000, np.nan]),
        ([1, "2.5", None], [1, 2.5, np.nan]),
        (pd.to_timedelta(["1min", "2s", None]), [60, 2, np.nan]),
    ],
)
def test_formatted_numbers_are_parsed(values, expected):
    np.testing.assert_array_equal(read_column(values).features[:3, 0], np.float32(expected))


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "2", "3+", "1"],
        ["may", "jun", "jul"],
        ["1.2.10", "1.3.0", "2.0.1"],
        ["40-47-84", "20-32-53", "60-16-13"],
        ["10-19", "20-29", "30-39"],
        ["none", "some", "many"],
        ["1 year 10", "2 years 11", "3 years 12"],
        pd.cut([1, 5, 9], 3),
    ],
)
def test_values_that_only_resemble_numbers_or_dates_are_categories(values):
    assert len(read_column(values).schema.columns[0].levels) == len(set(values))


def test_a_frequent_word_among_numbers_is_rejected_unless_configured():
    values = [*map(str, range(25)), *["unknown"] * 10]
    with pytest.raises(InputError, match=r"row 26, column 'x': 'unknown' is not a number \(nor are 119 more"):
        read_column(values)
    assert np.isnan(read_column(values, read={"missing": ["unknown", 3]}).features[:35]).sum() == 11
    assert len(read_column(values, types={"x": "category"}).schema.columns[0].levels) == 26


def test_letters_in_both_cases_require_case_sensitive_to_be_set():
    with pytest.raises(InputError, match=r"data\.read\.caseSensitive"):
        read_column("aAbBcCdDe")
    assert len(read_column("aAbBcCdDe", read={"caseSensitive": True}).schema.columns[0].levels) == 9
    assert len(read_column("aAbBcCdDe", read={"caseSensitive": False}).schema.columns[0].levels) == 5


def test_infinite_values_count_as_missing():
    dataset = read_column([1.5, np.inf, -np.inf])
    np.testing.assert_array_equal(dataset.features[:3, 0], [1.5, np.nan, np.nan])
    assert "Column 'x' has values that are infinite" in join_warnings(dataset)


def test_a_nested_column_must_be_dropped():
    table = TABLE.assign(tags=[["a"]] * len(TABLE))
    with pytest.raises(InputError, match=r"'tags'.*data\.drop"):
        load_source(table)
    assert_datasets_equal(load_source(table, drop=["Tags"]), CLEAN_DATASET)
