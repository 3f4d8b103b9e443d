import pytest

from kubetune_dashboard.formatting import format_budget, format_duration, format_number


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.93, "0.9300"),
        (0, "0"),
        (-999.97, "-1000"),
        (123456.7, "123,457"),
        (1.5e-9, "1.500e-09"),
        (1e300, "1.000e+300"),
    ],
)
def test_format_number(value, expected):
    assert format_number(value) == expected


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (0, "0 s"),
        (0.0123, "12.3 ms"),
        (0.9999, "1 s"),
        (59.7, "1 min"),
        (61, "1 min 1 s"),
        (3599.9, "1 h 0 min"),
    ],
)
def test_format_duration(seconds, expected):
    assert format_duration(seconds) == expected


def test_a_budget_has_the_unit_of_the_learner(start_search, read_run):
    assert format_budget(read_run(start_search("xgboost")).summary, 81) == "81 rounds"
    assert format_budget(read_run(start_search("function", data_profile=None)).summary, 81) == "budget 81"
