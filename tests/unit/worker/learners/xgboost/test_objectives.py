"""XGBoost's objectives and constraints work or are refused, and every tuned parameter has an effect."""

import json

import numpy as np
import pytest
from sklearn import metrics

from kubetune_core.errors import InputError
from kubetune_worker.metrics import find_metric
from kubetune_worker.metrics.intervals import score_holdout
from kubetune_worker.models.saved_model import SavedModel
from tests.support.xgboost_learners import evaluate_params, get_dataset, make_xgboost_learner, refit_params

QUANTILE = {"objective": "reg:quantileerror", "quantile_alpha": 0.9}
RANGE = {"type": "float", "low": 0.2, "high": 0.8}


def make_choice(*values, **fields):
    return {"type": "choice", "values": list(values), **fields}


def get_positive_target():
    return 100 * np.exp(get_dataset().target / 3)


@pytest.mark.parametrize(
    ("params", "metric"),
    [
        ({"objective": "reg:squarederror"}, "rmse"),
        ({"objective": "reg:absoluteerror"}, "mae"),
        (QUANTILE, "pinball@0.9"),
        (QUANTILE | {"quantile_alpha": [0.1]}, "pinball@0.1"),
        ({"objective": "reg:expectileerror", "expectile_alpha": 0.8}, "expectile@0.8"),
        ({"objective": "reg:pseudohubererror"}, "mae"),
        ({"objective": "reg:pseudohubererror", "huber_slope": 20}, "pseudo_huber@20.0"),
        ({"objective": "count:poisson"}, "poisson_deviance"),
        ({"objective": "reg:gamma"}, "gamma_deviance"),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.2}, "tweedie_deviance@1.2"),
        ({"objective": "reg:squaredlogerror"}, "rmsle"),
    ],
)
def test_the_metric_and_the_baseline_follow_the_objective(params, metric, tmp_path):
    target, holdout = get_positive_target(), get_dataset().holdout
    learner = make_xgboost_learner(target=target, learner={"params": params})
    assert learner.metric_name == metric
    result = refit_params(learner, {}, tmp_path, rounds=100)
    assert result.baseline == result.holdout
    constant = np.full(len(holdout), target.mean())
    assert result.holdout < 0.7 * learner.metric.score(target[holdout], constant, None)


def test_the_baseline_has_the_objective_of_the_best_trial(tmp_path):
    space = {
        "objective": make_choice("reg:squarederror", "reg:quantileerror"),
        "quantile_alpha": RANGE | {"when": {"objective": ["reg:quantileerror"]}},
    }
    learner = make_xgboost_learner(space=space, metric="pinball@0.7")
    result = refit_params(learner, QUANTILE | {"quantile_alpha": 0.7}, tmp_path, rounds=100)
    assert result.baseline == result.holdout


@pytest.mark.parametrize(
    ("name", "reference", "options"),
    [
        ("pinball@0.9", metrics.mean_pinball_loss, {"alpha": 0.9}),
        ("poisson_deviance", metrics.mean_poisson_deviance, {}),
        ("gamma_deviance", metrics.mean_gamma_deviance, {}),
        ("tweedie_deviance@1.3", metrics.mean_tweedie_deviance, {"power": 1.3}),
        ("rmsle", metrics.root_mean_squared_log_error, {}),
    ],
)
def test_the_objectives_metrics_equal_scikit_learns(name, reference, options):
    target, predictions, weights = np.random.default_rng(0).gamma(2, size=(3, 50))
    if name != "gamma_deviance":
        target[:5] = 0
    expected = reference(target, predictions, sample_weight=weights, **options)
    assert find_metric(name, "regression", 0).score(target, predictions, weights) == pytest.approx(expected)


def test_a_baseline_that_cannot_be_scored_leaves_the_holdout_score(tmp_path):
    learner = make_xgboost_learner(target=get_positive_target(), metric="neg_mean_poisson_deviance")
    best_evaluation = refit_params(learner, {}, tmp_path).best_evaluation
    exact = learner.dataset.target[learner.dataset.holdout]
    result = score_holdout(best_evaluation, learner.dataset, learner.metric, exact, -exact)
    assert (result.holdout, result.baseline, result.gain_interval) == (0, None, None)
    assert "baseline has no holdout score" in result.warnings[0]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        *(
            ({"objective": name}, f"learner.params.objective: .*got '{name}'")
            for name in ("survival:cox", "survival:aft", "rank:pairwise", "reg:normal", "binary:logitraw")
        ),
        (QUANTILE | {"quantile_alpha": [0.1, 0.9]}, "quantile_alpha: expected one number"),
        (QUANTILE | {"quantile_alpha": "[0.1, 0.9]"}, "quantile_alpha: expected one number"),
        ({"objective": "reg:quantileerror"}, "requires quantile_alpha"),
        ({"objective": "count:poisson"}, "count:poisson requires a target of at least 0, but column 'y'"),
        ({"objective": "reg:gamma"}, "requires a target above 0"),
        ({"objective": "reg:logistic"}, "requires a target from 0 to 1"),
        ({"objective": "reg:squaredlogerror"}, "requires a target above -1"),
        ({"monotone_constraints": {"colour": 1}}, "'colour' is a category"),
        ({"monotone_constraints": "(0,0,-1)"}, "'colour' is a category"),
        ({"monotone_constraints": [1, 0, 0, 0]}, "a list of at most 3"),
        ({"monotone_constraints": {"a": 2}}, "expected -1, 0 or 1"),
        ({"interaction_constraints": [["a", "color"]]}, "did you mean 'colour'"),
        ({"interaction_constraints": [[0, 3]]}, "there is no feature 3"),
        ({"interaction_constraints": ["a"]}, "expected lists of feature names"),
    ],
)
def test_fixed_parameters_that_cannot_work_are_refused(params, message):
    with pytest.raises(InputError, match=message):
        make_xgboost_learner(learner={"params": params})


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"objective": make_choice("reg:squarederror", "rank:ndcg")}, "space.objective: .*got 'rank:ndcg'"),
        ({"objective": make_choice("reg:squarederror", "reg:gamma")}, "reg:gamma requires a target above 0"),
        (
            {"objective": make_choice("reg:quantileerror"), "quantile_alpha": RANGE},
            "spec.metric: is required",
        ),
        ({"tree_method": make_choice("hist", "exact")}, "exact takes no categories"),
        ({"huber_slope": RANGE}, "huber_slope: has no effect unless objective is reg:pseudohubererror"),
        (
            {"objective": make_choice("reg:squarederror", "reg:pseudohubererror"), "huber_slope": RANGE},
            "huber_slope: has no effect",
        ),
        ({"scale_pos_weight": RANGE}, "has no effect without a binary task"),
        ({"skip_drop": RANGE}, "has no effect without rate_drop"),
        ({"booster": make_choice("gbtree", "dart")}, "booster: has no effect"),
        ({"grow_policy": make_choice("depthwise", "lossguide")}, "has no effect without max_leaves"),
        ({"random_state": make_choice(1, 2)}, "random_state: has no effect"),
        ({"verbosity": make_choice(0, 1)}, "verbosity: has no effect"),
    ],
)
def test_spaces_that_cannot_work_are_refused(space, message):
    with pytest.raises(InputError, match=message):
        make_xgboost_learner(space=space)


def test_conditional_parameters_are_accepted_and_have_an_effect():
    for_dart = RANGE | {"when": {"booster": ["dart"]}}
    learner = make_xgboost_learner(
        space={"booster": make_choice("gbtree", "dart"), "rate_drop": for_dart, "skip_drop": for_dart}
    )
    first, second = (evaluate_params(learner, {"rate_drop": 0.5, "skip_drop": value}) for value in (0.2, 0.8))
    assert first != second


@pytest.mark.parametrize(
    ("task", "encoding", "groups"),
    [("regression", "native", [{0, 2}, {1}]), ("multiclass", "impact", [{0, 2, 3, 4}, {1}])],
)
def test_interaction_constraints_take_column_names(task, encoding, groups, tmp_path):
    params = {"interaction_constraints": [["a", "colour"], ["b[0]<1"]]}
    refit_params(make_xgboost_learner(task, learner={"params": params, "encoding": encoding}), {}, tmp_path)
    trees = json.loads(SavedModel(tmp_path).native.save_raw("json"))["learner"]["gradient_booster"]["model"][
        "trees"
    ]
    features_by_tree = [
        {
            index
            for index, child in zip(tree["split_indices"], tree["left_children"], strict=True)
            if child > 0
        }
        for tree in trees
    ]
    assert all(any(features <= group for group in groups) for features in features_by_tree)
    assert groups[0] == set().union(*features_by_tree) - groups[1]


def test_an_error_in_the_refit_has_no_stack_trace(tmp_path):
    with pytest.raises(ValueError, match=r"^XGBoost: .*subsample") as caught:
        refit_params(make_xgboost_learner(), {"subsample": 2}, tmp_path)
    assert "Stack trace" not in str(caught.value)
