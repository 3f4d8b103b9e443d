"""Parameters reach the estimator with the meaning that the user gave them."""

import warnings

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import mean_pinball_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import kubetune
from kubetune.api.space import encode_params, encode_space
from kubetune_core.errors import InputError
from kubetune_worker.search_space.space import SearchSpace
from tests.support.sklearn_learners import evaluate_params, make_sklearn_learner, refit_model
from tests.support.tables import make_table

LIGHTGBM, XGBOOST = "lightgbm.LGBMRegressor", "xgboost.XGBRegressor"
RIDGE, LOGISTIC = "sklearn.linear_model.RidgeClassifier", "sklearn.linear_model.LogisticRegression"
BINARY, MULTICLASS, REGRESSION = (make_table(task, 200) for task in ("binary", "multiclass", "regression"))
POSITIVE = REGRESSION.assign(y=np.exp(REGRESSION["y"] / 4))
BOOSTING = "sklearn.ensemble.HistGradientBoostingRegressor"
ALPHA_SPACE = encode_space({"alpha": [1.0]})


def make_lightgbm_pipeline():
    return make_pipeline(LGBMRegressor(min_data_in_leaf=5, n_estimators=5, n_jobs=1, verbose=-1))


def make_weighted_pipeline():
    return make_pipeline(RidgeClassifier(class_weight={"yes": 20}))


def make_one_vs_rest():
    return OneVsRestClassifier(RidgeClassifier(class_weight={0: 1, 1: 20}))


@pytest.fixture
def factory_module(monkeypatch, request):
    """The name under which the learner can import this module."""
    monkeypatch.syspath_prepend(request.path.parent)
    return request.path.stem


@pytest.mark.parametrize(
    ("estimator", "fixed_params", "name", "values"),
    [
        (LIGHTGBM, {}, "subsample", [0.5, 0.9]),
        (LIGHTGBM, {}, "bagging_fraction", [0.5, 0.9]),
        (LIGHTGBM, {"bagging_freq": 2}, "subsample", [0.5, 0.9]),
        (LIGHTGBM, {}, "eta", [0.01, 0.3]),
        (LIGHTGBM, {}, "max_leaves", [2, 8]),
        (LIGHTGBM, {}, "min_data", [2, 30]),
        (LIGHTGBM, {}, "l2_regularization", [0.1, 30]),
        (LIGHTGBM, {}, "num_round", [2, 8]),
        (XGBOOST, {}, "eta", [0.01, 0.3]),
        (XGBOOST, {"objective": "reg:pseudohubererror"}, "huber_slope", [0.5, 3]),
    ],
)
def test_a_tuned_parameter_changes_the_score_under_any_alias(estimator, fixed_params, name, values):
    learner = make_sklearn_learner(estimator, REGRESSION, fixed_params, space=encode_space({name: values}))
    first, second = (evaluate_params(learner, {name: value}, 5) for value in values)
    assert first != second


def test_an_alias_in_a_factory_does_not_override_the_tuned_value(factory_module):
    name = "lgbmregressor__min_child_samples"
    estimator = f"{factory_module}.make_lightgbm_pipeline"
    learner = make_sklearn_learner(estimator, REGRESSION, space=encode_space({name: [2, 30]}))
    assert evaluate_params(learner, {name: 2}) != evaluate_params(learner, {name: 30})


@pytest.mark.parametrize(
    ("estimator", "fixed_params", "expected_names"),
    [
        (
            LIGHTGBM,
            {"min_data_in_leaf": 5, "lambda_l2": 2, "feature_fraction": 0.9},
            {"learning_rate", "num_leaves"},
        ),
        (LIGHTGBM, {"eta": 0.1, "max_depth": 2, "min_data": 5}, {"reg_lambda", "colsample_bytree"}),
        ("sklearn.svm.SVR", {"kernel": "linear"}, {"C", "epsilon"}),
        (
            "sklearn.neural_network.MLPRegressor",
            {"solver": "lbfgs"},
            {"hidden_layer_sizes", "activation", "alpha"},
        ),
    ],
)
def test_the_default_space_omits_fixed_and_ineffective_parameters(estimator, fixed_params, expected_names):
    assert set(make_sklearn_learner(estimator, REGRESSION, fixed_params).default_space) == expected_names


def test_a_fixed_alias_of_the_budget_parameter_is_not_overridden():
    assert make_sklearn_learner(LIGHTGBM, REGRESSION, {"num_iterations": 7}).budget_parameter is None


@pytest.mark.parametrize(
    ("estimator", "fixed_params", "name", "message"),
    [
        (
            LIGHTGBM,
            {"feature_fraction": 0.9},
            "colsample_bytree",
            "same parameter as spec.learner.params.feature_fr",
        ),
        (LIGHTGBM, {"bagging_freq": 0}, "subsample", "has no effect unless subsample_freq is above 0"),
        (LIGHTGBM, {"boosting": "goss"}, "subsample", "GOSS is off"),
        (LIGHTGBM, {}, "drop_rate", "has no effect unless boosting_type is 'dart'"),
        (LIGHTGBM, {}, "gamma", "LightGBM has no such parameter"),
        (XGBOOST, {"eta": 0.1}, "learning_rate", "same parameter as spec.learner.params.eta"),
        (XGBOOST, {}, "feature_fraction", "XGBoost does not use it"),
        (XGBOOST, {}, "huber_slope", "XGBoost does not use it"),
        ("sklearn.svm.SVR", {"kernel": "linear"}, "gamma", "has no effect unless kernel is not 'linear'"),
    ],
)
def test_a_tuned_parameter_without_effect_is_refused(estimator, fixed_params, name, message):
    with pytest.raises(InputError, match=f"spec.space.{name}: .*{message}"):
        make_sklearn_learner(estimator, REGRESSION, fixed_params, space=encode_space({name: [0.5, 0.9]}))


def test_a_plan_of_version_0_1_0_passes_parameters_on_as_written():
    space = encode_space({"subsample": [0.5, 0.9], "min_child_samples": [2, 30]})
    learner = make_sklearn_learner(
        LIGHTGBM, REGRESSION, {"min_data_in_leaf": 5}, space=space, normalize_units=False
    )
    scores = evaluate_params(learner, {"subsample": 0.5, "min_child_samples": 30}, 5)
    assert scores == evaluate_params(learner, {}, 5)


def test_class_weights_are_keyed_by_the_labels_also_where_1_is_the_majority(tmp_path):
    table = BINARY[["b[0]<1"]].assign(y=(BINARY["y"] == "no").astype(int))
    learner = make_sklearn_learner(RIDGE, table, space=encode_space({"class_weight": [{0: 20, 1: 1}]}))
    _, model = refit_model(learner, tmp_path, SearchSpace(learner.config.spec.space).decode([0]))
    assert table["y"].mean() > 0.5 and set(model.predict_table(table)["prediction"]) == {"0"}


@pytest.mark.parametrize(
    ("minority", "majority", "class_weight"),
    [
        ("a", "b", {"a": 20, "b": 1}),
        ("b", "a", {"b": 20}),
        (False, True, {False: 20, True: 1}),
        (False, True, {0: 20, 1: 1}),
        ("no", "yes", {"false": 20, "true": 1}),
        (-1.0, 1.0, {np.int64(-1): np.float32(20)}),
    ],
)
def test_class_weights_accept_any_type_of_label(minority, majority, class_weight):
    table = BINARY.assign(y=np.where(BINARY["y"] == "yes", minority, majority))
    params = encode_params({"class_weight": class_weight})
    learner = make_sklearn_learner(RIDGE, table, params, space=ALPHA_SPACE)
    # The minority is the positive class, whose code is 1.
    assert learner.factory.make_estimator({}, 0).class_weight == {0: 1, 1: 20}


def test_class_weights_in_a_factory_are_keyed_by_the_labels_unless_the_problem_is_binarized(factory_module):
    space = encode_space({"ridgeclassifier__alpha": [1.0]})
    learner = make_sklearn_learner(f"{factory_module}.make_weighted_pipeline", BINARY, space=space)
    assert learner.factory.make_estimator({}, 0)[-1].class_weight == {0: 1, 1: 20}
    space = encode_space({"estimator__alpha": [1.0]})
    learner = make_sklearn_learner(f"{factory_module}.make_one_vs_rest", MULTICLASS, space=space)
    assert learner.factory.make_estimator({}, 0).estimator.class_weight == {0: 1, 1: 20}


@pytest.mark.parametrize(
    ("estimator", "fixed_params", "space"),
    [
        ("sklearn.naive_bayes.GaussianNB", {"priors": [0.9999, 0.0001]}, {"var_smoothing": [1e-9]}),
        ("sklearn.dummy.DummyClassifier", {"constant": "a"}, {"strategy": ["constant"]}),
        ("lightgbm.LGBMClassifier", {"class_weight": {"a": 1000}}, {"n_estimators": [3]}),
    ],
)
def test_other_parameters_name_and_order_classes_by_label(tmp_path, estimator, fixed_params, space):
    table = BINARY[["b[0]<1"]].assign(y=np.where(BINARY["y"] == "yes", "a", "b"))
    learner = make_sklearn_learner(estimator, table, fixed_params, space=encode_space(space))
    _, model = refit_model(learner, tmp_path, {name: values[0] for name, values in space.items()})
    assert set(model.predict_table(table)["prediction"]) == {"a"}


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"maybe": 2}, r"the target has no class 'maybe'; expected one of \['no', 'yes'\]"),
        ({"yes": 2, "YES": 3}, "class 'yes' has more than one weight"),
        ({"yes": -2}, "the weight of class 'yes' must be a number of at least 0, got -2"),
        ("balance", "The 'class_weight' parameter"),
    ],
)
def test_invalid_class_weights_are_refused(class_weight, message):
    with pytest.raises(InputError, match=f"spec.learner.params.class_weight: {message}"):
        make_sklearn_learner(RIDGE, BINARY, {"class_weight": class_weight})


@pytest.mark.parametrize(
    ("table", "metric", "weight_column", "message"),
    [
        (REGRESSION, "neg_max_error", "w", "takes no sample weights"),
        (BINARY, "adjusted_rand_score", "w", "takes no sample weights"),
        (REGRESSION, "adjusted_rand_score", None, "it compares class labels"),
        (REGRESSION, "neg_mean_poisson_deviance", None, "is undefined on column"),
        (REGRESSION, "neg_mean_squared_log_error", None, "is undefined on column"),
        (BINARY, "top_k_accuracy", None, "always 1"),
        (
            MULTICLASS.astype({"y": str}).replace({"y": {"2": "x"}}),
            "neg_mean_squared_error",
            None,
            "for regression",
        ),
    ],
)
def test_a_scorer_that_cannot_work_is_refused_before_the_search(table, metric, weight_column, message):
    estimator = "sklearn.linear_model.Ridge" if table is REGRESSION else RIDGE
    table = table.assign(w=1 + np.arange(len(table)) % 3)
    with pytest.raises(InputError, match=f"spec.metric: {metric} .*{message}"):
        make_sklearn_learner(estimator, table, data={"weight": weight_column}, metric=metric)


def test_a_scorer_that_takes_no_weights_works_without_them():
    learner = make_sklearn_learner("sklearn.linear_model.Ridge", REGRESSION, metric="neg_max_error")
    assert all(-4 < score < 0 for score in evaluate_params(learner, {}))


@pytest.mark.parametrize(
    "estimator",
    [
        *(
            f"{prefix}{suffix}"
            for prefix in (
                "lightgbm.LGBM",
                "sklearn.ensemble.HistGradientBoosting",
                "sklearn.ensemble.RandomForest",
                "sklearn.ensemble.ExtraTrees",
                "sklearn.neural_network.MLP",
                "sklearn.linear_model.SGD",
            )
            for suffix in ("Classifier", "Regressor")
        ),
        *(f"sklearn.svm.{name}" for name in ("SVC", "SVR", "LinearSVC", "LinearSVR")),
        *(f"sklearn.linear_model.{name}" for name in ("Ridge", "Lasso", "ElasticNet")),
        RIDGE,
        LOGISTIC,
    ],
)
def test_a_default_space_raises_no_warning(estimator):
    is_classifier = estimator.endswith(("Classifier", "SVC", "LogisticRegression"))
    with warnings.catch_warnings(record=True, action="always") as records:
        learner = make_sklearn_learner(estimator, BINARY if is_classifier else REGRESSION)
        space = SearchSpace(learner.default_space)
        for position in (0, 1):
            evaluate_params(learner, space.decode([position] * len(space)), 2)
    assert [str(record.message) for record in records] == []


def test_a_stored_space_with_the_deprecated_c_scores_as_its_inverse_alpha():
    space = encode_space({"C": kubetune.Float(1e-4, 100, log=True)})
    stored = make_sklearn_learner(LOGISTIC, BINARY, space=space, metric="logloss", normalize_units=False)
    with pytest.warns(FutureWarning):
        scores = evaluate_params(stored, {"C": 0.1})
    current = make_sklearn_learner(LOGISTIC, BINARY, metric="logloss")
    assert scores == pytest.approx(evaluate_params(current, {"alpha": 10}), rel=1e-4)


@pytest.mark.parametrize(
    ("estimator", "fixed_params", "expected_metric"),
    [
        (LIGHTGBM, {}, "rmse"),
        (LIGHTGBM, {"objective": "quantile"}, "pinball@0.9"),
        (LIGHTGBM, {"application": "l1"}, "mae"),
        (LIGHTGBM, {"objective": "tweedie", "tweedie_variance_power": 1.2}, "tweedie_deviance@1.2"),
        (XGBOOST, {"objective": "reg:quantileerror", "quantile_alpha": 0.2, "alpha": 3}, "pinball@0.2"),
        (XGBOOST, {"objective": "count:poisson"}, "poisson_deviance"),
        (BOOSTING, {"loss": "gamma"}, "gamma_deviance"),
        ("sklearn.ensemble.GradientBoostingRegressor", {"loss": "quantile", "alpha": 0.1}, "pinball@0.1"),
        ("sklearn.ensemble.RandomForestRegressor", {"criterion": "absolute_error"}, "mae"),
    ],
)
def test_the_default_metric_follows_the_loss(estimator, fixed_params, expected_metric):
    space = encode_space({"max_depth": [2]})
    learner = make_sklearn_learner(estimator, POSITIVE, fixed_params, space=space)
    assert learner.metric_name == expected_metric
    assert np.isfinite(evaluate_params(learner, {"max_depth": 2}, 3)).all()


def test_the_baseline_predicts_the_same_quantile(tmp_path):
    params = {"loss": "quantile", "quantile": 0.9}
    learner = make_sklearn_learner(BOOSTING, REGRESSION[["a", "y"]], params)
    result, _ = refit_model(learner, tmp_path, {"learning_rate": 0.3}, 5)
    features, target = learner.dataset.features, learner.dataset.target
    train, holdout = learner.dataset.train, learner.dataset.holdout
    predictions = (
        HistGradientBoostingRegressor(**params).fit(features[train], target[train]).predict(features[holdout])
    )
    assert result.baseline == pytest.approx(mean_pinball_loss(target[holdout], predictions, alpha=0.9))


@pytest.mark.parametrize(
    ("estimator", "fixed_params", "space", "message"),
    [
        (LIGHTGBM, {"objective": "quantile"}, {"alpha": [0.1, 0.9]}, "spec.metric: is required"),
        (BOOSTING, {"loss": "quantile"}, {"max_depth": [2]}, "the quantile loss requires quantile"),
        (BOOSTING, {"loss": "poisson"}, {"max_depth": [2]}, "poisson_deviance is undefined on column 'y'"),
        (XGBOOST, {"objective": "survival:cox"}, {"max_depth": [2]}, "got 'survival:cox'"),
        (
            XGBOOST,
            {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
            {"max_depth": [2]},
            "expected one number",
        ),
    ],
)
def test_a_loss_that_cannot_be_scored_is_refused(estimator, fixed_params, space, message):
    with pytest.raises(InputError, match=message):
        make_sklearn_learner(estimator, REGRESSION, fixed_params, space=encode_space(space))
