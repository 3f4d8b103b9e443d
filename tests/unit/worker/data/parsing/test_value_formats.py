"""Numbers and times in common formats are parsed, in the same way in training and in prediction."""

import numpy as np
import pandas as pd
import pytest

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.encoding.new_rows import read_new_rows
from kubetune_worker.data.io import delimited
from kubetune_worker.federation.compatibility import merge_schemas
from tests.support.data_samples import get_feature_names, join_warnings, load_source, read_column


def write_column(path, values, separator="\t"):
    table = pd.DataFrame({"x": values * 12, "y": ["a", "b"] * 6 * len(values)})
    table.to_csv(path, sep=separator, index=False)
    return str(path)


def encode_new_values(values, schema):
    return read_new_rows(pd.DataFrame({"x": values}), schema)[0]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["88.7 bhp", "74 BHP", "103.52bhp", "0", " bhp"], [88.7, 74, 103.52, 0, np.nan]),
        (["45,000 kms", "1,20,000 kms", "40 km"], [45000, 120000, 40]),
        (["45,000 kms", "22,500 kms", "40 kms"], [45000, 22500, 40]),
        (["5'3\"", "6'0\"", "5 ft 11 in"], [63, 72, 71]),
        (["7.5 l/100km", "6 l/100km", "11 l/100km"], [7.5, 6, 11]),
        (["1 year 6 months", "2 years", "6 months"], np.array([1.5, 2, 0.5]) * 365.25 * 86400),
        (["1,5 m²", "20 m²", "31,25 m²"], [1.5, 20, 31.25]),
        (["-3°C", "0°C", "12°C", "21.5°C", "30°C"], [-3, 0, 12, 21.5, 30]),
        (["USD 12.50", "USD 3", "USD 1,200.00"], [12.5, 3, 1200]),
        (["1 year", "2 years", "10 years"], [1, 2, 10]),
        (["6M", "1Y", "2y 3m"], np.array([0.5, 1, 2.25]) * 365.25 * 86400),
        (["₩1200", "₩35", "\u2013₩7", "~₩9", "approx. ₩4", "\u200e₩8"], [1200, 35, -7, 9, 4, 8]),
        (["R$1.5", "R$ 20", "R$3", "R$4", "R$5"], [1.5, 20, 3, 4, 5]),
        (["1.200,-", "35,50", "7,-"], [1200, 35.5, 7]),
        (["1.5D+02", "2.5x10^-1"], [150, 0.25]),
        (["9.8 m/s^2", "1.6 m/s^2", "3.7 m/s^2"], [9.8, 1.6, 3.7]),
        (["900 sq. ft.", "1200 sq. ft.", "75 sq. ft."], [900, 1200, 75]),
        (["5\u20323\u2033", "6\u20320\u2033", "5\u203211\u2033"], [63, 72, 71]),
        (["5'45\"", "6'05\"", "5'59\""], [345, 365, 359]),
        (["noon", "20時21分", "T01:00", "8.30 Uhr", "03:00 CET"], [43200, 73260, 3600, 30600, 7200]),
        (["1.02:00:00", "2 hours and 5 minutes", "1 hr. 1 min.", "2 wks"], [93600, 7500, 3660, 1209600]),
        (["22:45", "0:05", "07:30:15"], [81900, 300, 27015]),
        (["12:15 AM", "12:15 pm", "3 PM", "9.30 a.m."], [900, 44100, 54000, 34200]),
        (["14h30", "9h05", "10:00:00+02:00"], [52200, 32700, 28800]),
        (["59:30", "1:02:03", "1:23.5"], [3570, 3723, 83.5]),
        (["1h 30m", "45 mins", "2 hours", "1 week", "3d"], [5400, 2700, 7200, 604800, 259200]),
        (["0 days 00:01:00", "2 days, 1:00:00", "PT1H5M"], [60, 176400, 3900]),
    ],
)
def test_units_and_times_are_numbers(values, expected):
    dataset = read_column(values)
    assert get_feature_names(dataset) == ["x"]
    np.testing.assert_array_equal(dataset.features[: len(values), 0], np.float32(expected))
    np.testing.assert_array_equal(encode_new_values(values[:1], dataset.schema), dataset.features[:1])


@pytest.mark.parametrize(
    "text",
    [
        *(
            "Apr 2024",
            "Apr-24",
            "April 2024",
            "2024/04",
            "04/2024",
            "2024M04",
            "2024Q2",
            "Q2 2024",
            "2024-W14",
        ),
        *(
            "1st April 2024",
            "April 1st, 2024",
            "2024-Apr-01",
            "Apr-01-2024",
            "2024年4月1日",
            "20240401T000000",
        ),
        *("Mon Apr  1 00:00:00 2024", "01/Apr/2024:02:00:00 +0200", "April 1, 2024 at 12:00 AM"),
        *("2024-03-31 17:00:00 PDT", "2024-04-01 00:00:00,000", "2024-04-01T02:00:00+02:00[Europe/Paris]"),
        *(
            "Mon Apr 01 2024 02:00:00 GMT+0200 (Central European Summer Time)",
            "01APR2024:00:00:00",
            "01-APR-24",
            "MON, 1 april 2024",
        ),
        *(
            "2024:04:01 00:00:00",
            "2024-04-01_00-00-00",
            "2024. 04. 01.",
            "Apr 1, '24",
            "1. April 2024",
            "2024-4",
        ),
    ],
)
def test_other_date_formats_are_parsed(text):
    dataset = read_column([text])
    assert get_feature_names(dataset) == ["x.time"]
    assert dataset.features[0, 0] == (pd.Timestamp("2024-04-01") - pd.Timestamp(0)).days


@pytest.mark.parametrize(
    "values",
    [
        ["3G", "4G", "5G"],
        ["1.2.3 beta", "1.2.4 beta", "2.0.1 beta"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABCD"],
        ["1st", "2nd", "3rd", "4th", "5th", "6th"],
        ["<1", *map(str, range(1, 21)), *[">20"] * 4],
        [*map(str, range(2, 11)), *"JQKA"],
        ["16:9", "4:3", "21:9"],
    ],
)
def test_codes_and_ranges_stay_categories(values):
    assert len(read_column(values).schema.columns[0].levels) == len(set(values))


@pytest.mark.parametrize(
    ("template", "has_warning"),
    [("{}.5 ± 0.1", True), ("{} août 2024", True), ("city_{}", False), ("A{}", False)],
)
def test_unsupported_formats_of_numbers_and_dates_get_a_warning(template, has_warning):
    values = [template.format(number) for number in range(1, 26)]
    assert ("no supported format" in join_warnings(read_column(values))) == has_warning
    assert "no supported format" not in join_warnings(read_column(values, types={"x": "category"}))


def test_prediction_compares_currency_symbols_and_percent_signs_with_training():
    schema = read_column(["$5", "$7"]).schema
    assert encode_new_values(["6"], schema).tolist() == [[6]]
    with pytest.raises(InputError, match="is in '¥', but the model was trained on"):
        encode_new_values(["¥900"], schema)
    warnings = []
    read_new_rows(pd.DataFrame({"x": ["12%"]}), read_column([12, 15]).schema, warn=warnings.append)
    assert "must be fractions" in warnings[0]


def test_prediction_accepts_0_and_1_for_booleans():
    assert encode_new_values([1, 0], read_column([False, True]).schema).tolist() == [[1], [0]]


@pytest.mark.parametrize("unit", ["", " €", " km"])
def test_points_that_may_separate_thousands_need_the_decimal_setting(unit):
    values = [f"{number}{unit}" for number in ("1.500", "750", "12.000", "80")]
    with pytest.raises(InputError, match="could be an integer or a fraction"):
        read_column(values)
    assert read_column(values, read={"decimal": "comma"}).features[:4, 0].tolist() == [1500, 750, 12000, 80]
    assert read_column([*values, f"0.250{unit}"]).features[0, 0] == 1.5


def test_two_digit_years_on_both_sides_of_the_century_pivot_are_rejected():
    with pytest.raises(InputError, match="'14/03/65' could be in the 1900s or the 2000s"):
        read_column(["13/03/72", "14/03/65"])


def test_mixed_currency_symbols_are_rejected():
    with pytest.raises(InputError, match="'¥900' has another currency symbol"):
        read_column(["$5", "7", "¥900"])


def test_a_two_digit_year_that_may_come_first_is_rejected():
    values = [f"{21 + day % 3}/03/{day:02}" for day in range(1, 29)]
    with pytest.raises(InputError, match="could have the year first"):
        read_column(values)
    assert read_column(values, read={"dayFirst": True}).schema.columns[0].day_first


def test_a_lone_surrogate_is_part_of_a_label():
    dataset = load_source({"x": pd.Series(["a\udc80", "a", "a"] * 10, dtype=object), "y": [0, 1] * 15})
    assert len(dataset.schema.columns[0].levels) == 2


def test_different_units_are_different_features():
    dataset = read_column(["20 kmpl", "17.5 kmpl", "9 kmpl", "20 km/kg"])
    assert get_feature_names(dataset) == ["x.kmpl", "x.km/kg"]
    np.testing.assert_array_equal(
        encode_new_values(["3 km/kg", "4 kmpl"], dataset.schema), [[np.nan, 3], [4, np.nan]]
    )
    for value in ("30 mpg", "30"):
        with pytest.raises(InputError, match=f"'{value}' is not a number in 'kmpl' or 'km/kg'"):
            encode_new_values([value], dataset.schema)


def test_a_column_with_one_unit_takes_plain_numbers_but_a_time_does_not():
    assert encode_new_values([2.5], read_column(["1 kg", "2 kg", "3 kg"]).schema).tolist() == [[2.5]]
    with pytest.raises(InputError, match="'2245' is not a time of day"):
        encode_new_values([2245], read_column(["22:45", "10:00"]).schema)


@pytest.mark.parametrize(
    "values",
    [
        [*map(str, range(1995, 2020))] * 4 + ["sale", "tion", "used", "...", "r 15", "Zest", "new"],
        [*map(str, range(12)), "few", "many", "some", "lots", "other"],
        [*map(str, range(30)), *["withheld"] * 50],
        [*(f"{count} kg" for count in range(30)), "heavy"],
        [*(f"{hour}:30" for hour in range(24)), "late"],
    ],
)
def test_words_among_numbers_are_rejected(values):
    with pytest.raises(InputError, match=r"column 'x': '\w+' is not a"):
        read_column(values)


@pytest.mark.parametrize(
    ("trained", "new", "expected"),
    [
        (["2.037,5", "12,25"], ["3.074"], 3074),
        (["2.037,5", "12,25"], ["3,074"], 3.074),
        (["2.037,5 kg", "12,25 kg", "3 kg"], ["3.074 kg"], 3074),
        (["2,037.5", "12.25"], ["3,074"], 3074),
        (["2.037,5", "12,25"], ["3.074", "2.5"], 3.074),
    ],
)
def test_prediction_uses_the_decimal_mark_of_training_unless_the_file_shows_another(
    tmp_path, trained, new, expected
):
    schema = load_source(write_column(tmp_path / "train.tsv", trained), keep=["x"]).schema
    assert read_new_rows(write_column(tmp_path / "new.tsv", new), schema)[0][0, 0] == np.float32(expected)


def test_a_setting_or_another_party_overrides_the_stored_decimal_mark(tmp_path):
    schema = load_source(write_column(tmp_path / "train.tsv", ["2.037,5", "12,25"]), keep=["x"]).schema
    path = write_column(tmp_path / "new.tsv", ["3.074"])
    assert read_new_rows(path, schema, read_options=ReadOptions(decimal="point"))[0][0, 0] == np.float32(
        3.074
    )
    merged_schema = merge_schemas({"north": schema, "south": load_source(path, keep=["x"]).schema})
    assert read_new_rows(path, merged_schema)[0][0, 0] == np.float32(3.074)


def test_a_decimal_comma_in_a_late_batch_is_not_mixed_with_earlier_points(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 99)
    path = tmp_path / "t.tsv"
    path.write_text("x\ty\n" + "3.074\ta\n1.500\tb\n3.074\tb\n" * 70 + "2.037,5\ta\n")
    with pytest.raises(InputError, match=r"data\.read\.decimal"):
        load_source(path)
    assert load_source(path, read={"decimal": "comma"}).features[[0, -1], 0].tolist() == [3074, 2037.5]


def test_one_date_column_shows_the_order_for_the_others():
    dates = ["01/31/1970", "02/01/1970", "02/03/1970"] * 8
    schema = load_source({"a": dates, "b": dates, "y": [0, 1] * 12}).schema
    features = read_new_rows(pd.DataFrame({"a": ["31/01/1970"], "b": ["01/02/1970"]}), schema)[0]
    assert features[0, [column.part == "time" for column in schema.columns]].tolist() == [30, 31]
