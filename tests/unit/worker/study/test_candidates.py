"""`search.startWith`, and the exhaustion of a finite space."""

from collections import Counter

import pytest

from kubetune_core.errors import InputError
from tests.support.runs import UNIT_INTERVAL, make_fake_spec
from tests.support.samplers import NESTED_CONFIGURATIONS, NESTED_SPACE
from tests.support.studies import simulate_search


def count_configurations(configurations):
    return Counter(repr(sorted(params.items())) for params in configurations)


def list_trial_params(spec):
    _, evaluations = simulate_search(spec, lambda *_: 0)
    return [evaluation.params for evaluation in evaluations]


@pytest.mark.parametrize("algorithm", ["random", "sobol", "grid"])
def test_a_conditional_space_is_exhausted_without_duplicates(algorithm):
    spec = make_fake_spec(algorithm, NESTED_SPACE, {"startWith": [{"model": "tree", "fraction": 0.3}]})
    summary, evaluations = simulate_search(spec, lambda *_: 0, worker_count=2)
    assert summary.stop_reason == "SpaceExhausted"
    assert count_configurations(e.params for e in evaluations) == count_configurations(NESTED_CONFIGURATIONS)


def test_start_values_come_first_in_order_deduplicated_and_completed():
    start_values = [{"x": 1, "kind": "b"}, {"x": 1.0, "kind": "b"}, {"kind": "a"}]
    space = {"x": UNIT_INTERVAL, "kind": {"type": "choice", "values": ["a", "b"]}}
    trial_params = list_trial_params(
        make_fake_spec("random", space, {"startWith": start_values}, stop={"trials": 4})
    )
    assert repr(trial_params[0]) == "{'kind': 'b', 'x': 1.0}"
    assert trial_params[1]["kind"] == "a"
    assert len({params["x"] for params in trial_params}) == 4


def test_a_start_value_between_grid_points_is_an_additional_trial():
    trial_params = list_trial_params(
        make_fake_spec("grid", search={"startWith": [{"x": 0.3}], "gridPoints": 2})
    )
    assert [params["x"] for params in trial_params] == [0.3, 0, 1]


@pytest.mark.parametrize(
    ("start_values", "message"),
    [
        ({"modle": "svm"}, "did you mean 'model'"),
        ({"model": "tree", "fraction": 0.15}, "startWith.0.fraction: expected a value of"),
        ({"model": "tree", "kernel": "rbf"}, "'kernel' is not active"),
    ],
)
def test_invalid_start_values_are_rejected(start_values, message):
    with pytest.raises(InputError, match=message):
        list_trial_params(make_fake_spec("random", NESTED_SPACE, {"startWith": [start_values]}))


@pytest.mark.parametrize("seed", range(4))
def test_a_start_value_of_a_conditional_parameter_implies_its_parents(seed):
    spec = make_fake_spec(
        "random", NESTED_SPACE, {"startWith": [{"degree": 4}]}, stop={"trials": 1}, seed=seed
    )
    assert list_trial_params(spec) == [{"model": "svm", "kernel": "poly", "degree": 4}]
