from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.spec import parse_spec
from kubetune_worker.schedulers.hyperband import compute_bracket_sizes
from kubetune_worker.study.planning import create_plan
from tests.support.objectives import SPACE_2D, compute_quadratic_loss
from tests.support.runs import make_fake_learner, make_fake_spec
from tests.support.samplers import make_boosting_learner
from tests.support.studies import simulate_search


def test_bracket_sizes_are_the_published_ones():
    assert compute_bracket_sizes(5, 3) == [81, 34, 15, 8, 5]
    assert compute_bracket_sizes(1, 3) == [1]


def test_trials_start_in_brackets_and_compete_only_within_them():
    spec = make_fake_spec("hyperband", SPACE_2D, {"budget": {"min": 1, "max": 81}}, stop={"trials": 144})
    _, evaluations = simulate_search(spec, compute_quadratic_loss, worker_count=3)
    first_budgets = {evaluation.trial: evaluation.budget for evaluation in reversed(evaluations)}
    assert Counter(first_budgets.values()) == {1: 81 + 1, 3: 34, 9: 15, 27: 8, 81: 5}
    assert len({(e.rung_key, first_budgets[e.trial], e.budget) for e in evaluations}) == 15
    assert len({evaluation.rung_key for evaluation in evaluations}) == 15


@pytest.mark.parametrize("algorithm", ["asha", "hyperband"])
def test_trials_reach_a_max_budget_that_is_no_power_of_the_factor(algorithm):
    spec = make_fake_spec(algorithm, SPACE_2D, {"budget": {"min": 5, "max": 40}}, stop={"trials": 3})
    _, evaluations = simulate_search(spec, compute_quadratic_loss)
    assert {evaluation.budget for evaluation in evaluations} == {5, 15, 40}


@given(
    st.sampled_from(["asha", "hyperband", "hyperband-transfer", "auto"]),
    st.booleans(),
    st.tuples(st.integers(1, 10**9), st.integers(1, 10**9)).map(sorted),
    st.integers(2, 100),
)
def test_budgets_rise_from_min_to_max_by_at_most_the_factor(algorithm, is_boosting, limits, factor):
    search = {"budget": {"min": limits[0], "max": limits[1], "factor": factor}}
    if algorithm == "hyperband-transfer":
        search["transferFrom"] = ["source"]
    learner = make_boosting_learner() if is_boosting else make_fake_learner(None)(None)
    plan = create_plan(parse_spec(make_fake_spec(algorithm, SPACE_2D, search)), learner)
    budgets = [stage.budget for stage in plan.stages]
    assert [budgets[0], budgets[-1]] == limits
    assert all(lower < upper <= lower * factor for lower, upper in pairwise(budgets))
