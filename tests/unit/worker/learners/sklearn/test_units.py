"""The magnitude and offset of a target, a feature or the weights do not change a model's quality."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.metrics import r2_score

from kubetune.api.space import encode_space
from kubetune_core.records import Evaluation
from kubetune_worker.learners.sklearn.learner import SklearnLearner
from tests.support.sklearn_learners import evaluate_params, make_sklearn_learner, refit_model
from tests.support.tables import make_table

TABLE = make_table("regression", 300).assign(w=1.0 + np.arange(300) % 3)
FOREST, BOOSTING = "sklearn.ensemble.RandomForestRegressor", "sklearn.ensemble.HistGradientBoostingRegressor"
PARAMS_BY_ESTIMATOR = {
    FOREST: {"n_estimators": 8},
    BOOSTING: {"max_iter": 8, "learning_rate": 0.4, "l2_regularization": 3},
    "lightgbm.LGBMRegressor": {"n_estimators": 8, "learning_rate": 0.4, "reg_lambda": 3},
    "xgboost.XGBRegressor": {"n_estimators": 8},
    "sklearn.linear_model.Ridge": {"alpha": 3},
    "sklearn.svm.SVR": {"C": 3},
    "sklearn.neural_network.MLPRegressor": {"max_iter": 15, "learning_rate_init": 0.02},
    "sklearn.kernel_ridge.KernelRidge": {"alpha": 3},
    "sklearn.ensemble.GradientBoostingRegressor": {"n_estimators": 8, "learning_rate": 0.4},
}


def make_fixed_learner(estimator, params, table=TABLE, **options):
    space = encode_space({name: [value] for name, value in params.items()})
    return make_sklearn_learner(estimator, table, data={"weight": "w"}, space=space, **options)


@cache
def get_reference_learner(estimator):
    return make_fixed_learner(estimator, PARAMS_BY_ESTIMATOR[estimator], validation={"folds": 2})


@cache
def compute_r2(estimator, target_exponent=0, offset=0, weight_exponent=0, feature_exponent=0):
    """The holdout R² in the original units, after a fit in other units."""
    reference = get_reference_learner(estimator)
    dataset, target_scale = reference.dataset, 10.0**target_exponent
    features = dataset.features.copy()
    features[:, [column.kind == "number" for column in dataset.schema.columns]] *= 10.0**feature_exponent
    converted = replace(
        dataset,
        features=features,
        target=(dataset.target + offset) * target_scale,
        weights=dataset.weights * 10.0**weight_exponent,
    )
    params = PARAMS_BY_ESTIMATOR[estimator]
    best = Evaluation(trial=0, stage=1, state="complete", params=params, worker="", rung_key="")
    model = SklearnLearner(reference.config, converted).create_fitter(dataset.train, lambda: None)(best)
    return r2_score(dataset.target[dataset.holdout], model.predict_holdout() / target_scale - offset)


@pytest.mark.parametrize("estimator", PARAMS_BY_ESTIMATOR)
@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(-300, 290), st.integers(-(10**13), 10**13), st.integers(-300, 300), st.integers(-38, 37))
@example(-300, 0, -300, -38)
@example(290, 10**13, 300, 37)
@example(-2, 900, -3, -7)
def test_quality_does_not_depend_on_units(
    estimator, target_exponent, offset, weight_exponent, feature_exponent
):
    expected = compute_r2(estimator)
    actual = compute_r2(estimator, target_exponent, offset, weight_exponent, feature_exponent)
    assert expected > 0.75 and actual == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("estimator", [FOREST, "sklearn.linear_model.Ridge"])
def test_the_saved_pipeline_predicts_in_the_users_units(tmp_path, estimator):
    table = TABLE.assign(y=(TABLE["y"] + 1e9) * 1e-20, a=TABLE["a"] * 1e-30)
    params = PARAMS_BY_ESTIMATOR[estimator]
    learner = make_fixed_learner(estimator, params, table)
    result, model = refit_model(learner, tmp_path, params)
    assert r2_score(TABLE["y"], model.predict_table(table)["prediction"] * 1e20 - 1e9) > 0.85
    assert result.baseline < 1e-20


@pytest.mark.parametrize(
    ("estimator", "params"),
    [
        (BOOSTING, {"loss": "poisson", "max_iter": 20}),
        ("lightgbm.LGBMRegressor", {"objective": "gamma", "n_estimators": 20}),
        ("sklearn.linear_model.PoissonRegressor", {"alpha": 0.1}),
    ],
)
def test_a_loss_with_a_log_link_gets_a_positive_target_at_any_scale(estimator, params):
    target = np.exp(TABLE["y"] / 4)
    ordinary, tiny = (
        evaluate_params(
            make_fixed_learner(estimator, params, TABLE.assign(y=target * scale), metric="r2"), params
        )
        for scale in (1, 1e-20)
    )
    assert min(ordinary) > 0.5 and tiny == pytest.approx(ordinary, abs=0.02)


def test_a_plan_of_version_0_1_0_does_not_rescale():
    params = PARAMS_BY_ESTIMATOR[FOREST]
    table = TABLE.assign(y=TABLE["y"] * 1e-20)
    learner = make_fixed_learner(FOREST, params, table, metric="r2", normalize_units=False)
    assert max(evaluate_params(learner, params)) < 0.01


@pytest.mark.parametrize(
    ("estimator", "params"),
    [
        ("sklearn.naive_bayes.MultinomialNB", {"alpha": 1.0}),
        ("sklearn.ensemble.ExtraTreesClassifier", {"n_estimators": 8}),
    ],
)
def test_a_feature_with_a_tiny_range_and_an_offset_stays_informative(estimator, params):
    table = TABLE.assign(y=np.where(TABLE["y"] > 0, "yes", "no"))
    expected, actual = (
        np.mean(evaluate_params(make_fixed_learner(estimator, params, table.assign(a=values)), params))
        for values in (table["a"], table["a"] * 1e-8 + 1e-3)
    )
    assert actual == pytest.approx(expected, abs=0.02)
