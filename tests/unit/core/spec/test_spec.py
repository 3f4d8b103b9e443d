import runpy
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kubetune_core.errors import InputError
from kubetune_core.spec import load_experiment, parse_spec
from kubetune_core.state.experiment import ExperimentRecord

REPOSITORY_ROOT = Path(__file__).parents[4]
MINIMAL_SPEC = {"data": {"source": "x.csv", "target": "y"}}
EXPERIMENT_YAML = """\
metadata: {name: demo}
spec:
  data: {source: x.csv, target: y, positive: yes}
  space:
    eta: {type: float, low: 1e-4, high: 1, log: true}  # café
  stop: {time: 1h30m}
"""


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"serch": {}}, "spec: unknown key 'serch'; did you mean 'search'"),
        ({"search": {"hotstart": True}}, "spec.search: .* did you mean 'hotStart'"),
        ({"search": {"algorithm": "best"}}, "spec.search.algorithm: .*'asha'.*got 'best'"),
        ({"validation": {"folds": 1}}, "spec.validation.folds: .*2, got 1"),
        ({"stop": {"time": "soon"}}, "spec.stop.time: expected a duration .* got 'soon'"),
        ({"stop": {"converged": "0"}}, "spec.stop.converged: expected true, or a tolerance above 0"),
        ({"space": {"eta": {"type": "float", "low": 1, "high": 0}}}, "spec.space.eta: .*low 1 and high 0"),
        ({"space": {"eta": {"type": "float", "low": 0, "high": 1, "log": True}}}, "low above 0"),
        ({"search": {"budget": {"min": 9, "max": 3}}}, "spec.search.budget: .*min 9 and max 3"),
        (
            {"search": {"sampler": "mine.py:Mine"}},
            "spec.search.sampler: expected MODULE:NAME.*'mine.py:Mine'",
        ),
        ({"search": {"sampler": "mine.Mine"}}, "spec.search.sampler: expected MODULE:NAME"),
        ({"search": {"sampler": "mine:Mine", "algorithm": "grid"}}, "algorithm grid .* takes no sampler"),
        ({"data": {"target": "y"}}, "spec.data.source: is required"),
    ],
)
def test_error_names_the_field_and_the_allowed_and_received_values(fields, message):
    with pytest.raises(InputError, match=message):
        parse_spec(MINIMAL_SPEC | fields)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_file_is_parsed_in_any_encoding_and_line_ending(tmp_path, encoding, newline):
    (tmp_path / "experiment.yaml").write_text(EXPERIMENT_YAML, encoding=encoding, newline=newline)
    spec = load_experiment(tmp_path / "experiment.yaml").spec
    assert (spec.data.target, spec.data.positive) == ("y", "yes")
    assert (spec.space["eta"].low, spec.stop.time) == (1e-4, 5400)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.floats(-1e9, 1e9) | st.text("ab1 ", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["float", "k"]), inner),
    max_leaves=4,
)
DURATIONS = st.floats(0, 366 * 86400, exclude_min=True) | st.builds(
    "{}{}".format, st.decimals("0.001", 300, places=3), st.sampled_from(["ms", "s", "m", "h", "d"])
)


@given(JSON_VALUES, DURATIONS)
@example(None, "1.1h")
def test_spec_is_equal_after_a_json_round_trip(value, duration):
    spec = parse_spec(MINIMAL_SPEC | {"learner": {"params": {"p": value}}, "stop": {"time": duration}})
    record = ExperimentRecord(name="n", uid="u", spec=spec, base_dir=".")
    assert ExperimentRecord.from_json(record.to_json(), 0) == record


def test_only_immutable_fields_count_as_differences():
    spec = parse_spec(MINIMAL_SPEC)
    assert (
        spec.find_differences(parse_spec(MINIMAL_SPEC | {"stop": {"trials": 1}, "workers": {"count": 9}}))
        == []
    )
    assert spec.find_differences(parse_spec(MINIMAL_SPEC | {"seed": 1})) == ["spec.seed"]


def test_sampler_is_stored_only_if_set_and_is_immutable():
    default_spec = parse_spec(MINIMAL_SPEC)
    custom_spec = parse_spec(MINIMAL_SPEC | {"search": {"sampler": "package.samplers:Mine"}})
    assert "sampler" not in default_spec.model_dump()["search"]
    assert parse_spec(custom_spec.model_dump()).search.sampler == "package.samplers:Mine"
    assert default_spec.find_differences(custom_spec) == ["spec.search.sampler"]


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY_ROOT / "examples").rglob("*.yaml")), ids=lambda path: path.name
)
def test_example_is_a_valid_experiment(path):
    assert load_experiment(path).metadata.name


def test_reference_page_is_up_to_date(capsys):
    runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "spec_reference.py"), run_name="__main__")
    assert capsys.readouterr().out == (REPOSITORY_ROOT / "docs" / "spec.md").read_text(), "run `make docs`"
