import pytest

from kubetune.cli.overrides import parse_overrides
from kubetune_core.errors import InputError
from kubetune_core.spec import load_experiment


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("2024-13-45", "'2024-13-45' is not a valid timestamp .*quote the value"),
        ("9" * 5000, "the limit is 100 digits"),
        ("0x" + "f" * 5000, "the limit is 100 digits"),
        ("!!float abc", "'abc' is not a valid float"),
        ("!!bool maybe", "'maybe' is not a valid bool"),
        ('!!int ""', "is not a valid int"),
        (r'"\ud800"', "is not a valid str"),
        (r'"\UFFFFFFFF"', "is not valid YAML"),
        ("{[{a: 1}]: 1}", "is not valid YAML"),
        ("&a [*a]", "nested too deeply"),
        ("&a {b: [*a, *a]}", "at most"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_value_is_an_input_error_in_a_file_and_in_an_override(tmp_path, value, message):
    (tmp_path / "experiment.yaml").write_text(f"spec:\n  output: {value}\n")
    with pytest.raises(InputError, match=message):
        load_experiment(tmp_path / "experiment.yaml")
    with pytest.raises(InputError, match=f"--set learner.params.a.*{message}"):
        parse_overrides([f"learner.params.a={value}"])


def test_merge_keys_within_the_limits_are_expanded():
    overrides = parse_overrides(["spec.learner.params.a={b: &b {x: 1, y: 2}, c: {<<: *b, y: 3}}"])
    assert overrides["learner.params.a"]["c"] == {"x": 1, "y": 3}
