import pytest

from kubetune.console.formatting import format_configuration, format_duration, format_number


@pytest.mark.parametrize(
    ("value", "expected"), [(None, "-"), (0.5, "0.5000"), (1e-5, "1e-05"), (123456.0, "1.2346e+05")]
)
def test_format_number(value, expected):
    assert format_number(value) == expected


@pytest.mark.parametrize(("seconds", "expected"), [(1.24, "1.2s"), (59.6, "1m00s"), (3725, "1h02m")])
def test_format_duration(seconds, expected):
    assert format_duration(seconds) == expected


def test_format_configuration_rounds_floats_and_quotes_strings():
    assert format_configuration({"eta": 0.123456, "kind": "é"}, None) == 'eta=0.1235, kind="é"'
    assert format_configuration({"depth": 3}, 27) == "depth=3; budget 27"
