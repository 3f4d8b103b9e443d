"""The default sampler for gradient boosting."""

import math

import pytest

from kubetune_worker.learners.xgboost.params import DEFAULT_PARAMS
from kubetune_worker.samplers import boosting
from kubetune_worker.samplers.learning_rates import find_cycle
from kubetune_worker.samplers.meta_features import MetaFeatures
from kubetune_worker.study.trial import StageResult
from tests.support.runs import UNIT_INTERVAL, make_fake_spec
from tests.support.samplers import LEARNING_RATE_SPACE, make_boosting_learner
from tests.support.studies import simulate_search

SLOW_TRIALS = [index for index in range(15) if find_cycle(index)[1]]
WIDE_RATE_SPACE = LEARNING_RATE_SPACE | {"eta": {"type": "float", "low": 0.005, "high": 0.5, "log": True}}


def converge_immediately(_params, _stage):
    """Report a constant loss after one round, so that the maximum rounds do not limit the learning rate."""
    return StageResult(scores=[[1.0]], budget=1)


def list_trial_params(
    space, trial_count, objective=converge_immediately, *, budget=(1, 2187), search=None, **options
):
    spec = make_fake_spec("auto", space, search, stop={"trials": trial_count})
    _, evaluations = simulate_search(spec, objective, learner=make_boosting_learner(budget), **options)
    params_by_trial = {evaluation.trial: evaluation.params for evaluation in evaluations}
    return [params_by_trial[trial] for trial in range(trial_count)]


def list_rates(*arguments, **options):
    return [params["eta"] for params in list_trial_params(*arguments, **options)]


@pytest.fixture
def set_meta_features(monkeypatch):
    def set_values(**values):
        monkeypatch.setattr(boosting, "compute_meta_features", lambda *_: MetaFeatures(**values))

    return set_values


def test_each_cycle_starts_with_its_only_slow_trial_and_is_longer_than_the_previous_one():
    trials = [find_cycle(index) for index in range(200)]
    cycles = [cycle for cycle, _ in trials]
    assert cycles == sorted(cycles)
    assert [is_slow for _, is_slow in trials] == [
        cycles.index(cycle) == index for index, cycle in enumerate(cycles)
    ]
    lengths = [cycles.count(cycle) for cycle in range(1, cycles[-1])]
    assert lengths == sorted(set(lengths))


def test_start_values_come_first_and_the_defaults_are_projected_into_the_space():
    space = {
        "learning_rate": {"type": "float", "low": 0.7, "high": 1},
        "max_depth": {"type": "choice", "values": [1, 2]},
        "grow_policy": {"type": "choice", "values": ["lossguide", "depthwise"]},
        "max_leaves": {"type": "int", "low": 2, "high": 9, "when": {"grow_policy": ["lossguide"]}},
    }
    trial_params = list_trial_params(space, 3, search={"startWith": [{"max_depth": 1}]})
    assert trial_params[0]["max_depth"] == 1
    assert {"learning_rate": 0.7, "max_depth": 2, "grow_policy": "depthwise"} in trial_params[1:]


def test_quick_trials_have_a_higher_rate_and_the_slow_rate_decays():
    rates = list_rates(LEARNING_RATE_SPACE, 15)
    first, second, third = (rates[trial] for trial in SLOW_TRIALS)
    assert rates[1] == DEFAULT_PARAMS["eta"] > max(rates[2 : SLOW_TRIALS[1]]) > first > second > third


def test_the_first_rate_grows_with_the_table_and_later_rates_grow_less(set_meta_features):
    def get_slow_rates(row_count):
        set_meta_features(row_count=row_count, feature_count=4)
        rates = list_rates(LEARNING_RATE_SPACE, 15)
        return rates[SLOW_TRIALS[0]], rates[SLOW_TRIALS[-1]]

    small, medium, huge = map(get_slow_rates, (1000, 50_000, 10**9))
    assert small[0] < medium[0] < huge[0] == pytest.approx(DEFAULT_PARAMS["eta"])
    assert 1 < medium[1] / small[1] < math.sqrt(medium[0] / small[0])


def test_uninformative_columns_make_the_first_trees_shallower(set_meta_features):
    def get_first_depth(uninformative_count):
        set_meta_features(
            row_count=5000, feature_count=10, locality=0.3, uninformative_count=uninformative_count
        )
        return list_trial_params({"max_depth": {"type": "int", "low": 2, "high": 16}}, 1)[0]["max_depth"]

    assert get_first_depth(500) < get_first_depth(0)


def test_the_rate_stays_high_enough_for_a_small_budget():
    rates = list_rates(WIDE_RATE_SPACE, 8, lambda params, _: 1 - params["eta"], budget=(1, 4))
    assert min(rates) >= DEFAULT_PARAMS["eta"]


def test_the_rate_is_inversely_proportional_to_a_fixed_number_of_rounds():
    def list_fixed_budget_rates(rounds):
        return list_rates(WIDE_RATE_SPACE, 5, lambda *_: 1, budget=(rounds, rounds))

    rates = list_fixed_budget_rates(300)
    assert list_fixed_budget_rates(600)[0] == pytest.approx(rates[0] / 2)
    # The quick trials vary the rate, unless the matching rate is far above the space.
    assert len(set(rates[2:])) == 3
    rates = list_fixed_budget_rates(3)
    assert [rates[0], *rates[2:]] == pytest.approx([WIDE_RATE_SPACE["eta"]["high"]] * 4)


@pytest.mark.parametrize(
    "space",
    [
        {
            "eta": {"type": "choice", "values": [0, 0.05, 0.3]},
            "max_depth": {"type": "int", "low": 0, "high": 5},
        },
        {"max_depth": {"type": "choice", "values": [None, 2]}, "gamma": UNIT_INTERVAL},
        {"gamma": UNIT_INTERVAL, "reg_lambda": {"type": "float", "low": 0, "high": 1e6}},
        {"subsample": {"type": "float", "low": 0.1, "high": 0.9, "step": 0.05}},
        {
            "grow_policy": {"type": "choice", "values": ["lossguide", "depthwise"]},
            "eta": {"type": "float", "low": 0.1, "high": 1, "when": {"grow_policy": ["lossguide"]}},
            "max_depth": {"type": "int", "low": 2, "high": 4, "when": {"grow_policy": ["depthwise"]}},
        },
    ],
    ids=["zeros", "null", "alias", "step", "conditional"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_concurrent_workers_search_any_space(space):
    def compute_loss(params, _stage):
        return 1 + sum(value for value in params.values() if isinstance(value, int | float))

    trial_params = list_trial_params(space, 12, compute_loss, budget=(9, 27), worker_count=3)
    assert len(set(map(str, trial_params))) == 12


def test_observations_override_a_wrong_prior():
    def compute_loss(params, _stage):
        return 1 + 0.3 * abs(params["max_depth"] - 15) / 15 + 0.2 * abs(params["gamma"] - 0.7)

    space = {"max_depth": {"type": "int", "low": 1, "high": 20}, "gamma": UNIT_INTERVAL}
    spec = make_fake_spec("auto", space, stop={"trials": 30})
    summary, _ = simulate_search(spec, compute_loss, learner=make_boosting_learner((1, 1)))
    assert summary.best.params["max_depth"] == pytest.approx(15, abs=1)
    assert summary.best.params["gamma"] == pytest.approx(0.7, abs=0.1)
