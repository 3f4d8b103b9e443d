import json

from kubetune_core.artifacts.run_directory import escape_csv_value


def test_text_is_not_interpreted_as_a_spreadsheet_formula():
    values = ["=1+1", "@a", "-1", -1, "a"]
    assert [escape_csv_value(value) for value in values] == ["'=1+1", "'@a", "-1", -1, "a"]
    assert json.loads(escape_csv_value(["=a"])) == ["=a"]
