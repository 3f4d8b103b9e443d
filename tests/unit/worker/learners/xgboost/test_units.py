"""The units and the offset of a target, and the units of weights, do not change the model's quality."""

import json
from functools import cache

import numpy as np
import pytest
import xgboost
from hypothesis import example, given, settings
from hypothesis import strategies as st

from examples.predict_without_kubetune import predict
from kubetune_core.errors import InputError
from kubetune_worker.metrics import find_metric
from kubetune_worker.models.saved_model import SavedModel
from kubetune_worker.search_space.space import SearchSpace
from tests.support.tables import make_table
from tests.support.xgboost_learners import evaluate_params, get_dataset, make_xgboost_learner, refit_params

POWERS_OF_TEN = st.floats(-290, 290).map(lambda exponent: 10**exponent)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 1.5, 400)


def get_midpoint(learner):
    space = SearchSpace(learner.default_space)
    return space.decode([0.5] * len(space))


@cache
def score_midpoint(objective, encoding, scale=1.0, offset=0.0, weight_scale=1.0):
    target = get_dataset().target
    target = np.exp(target / 4) if objective in ("count:poisson", "reg:gamma", "reg:tweedie") else target
    learner = make_xgboost_learner(
        target=(target + offset) * scale,
        weights=WEIGHTS * weight_scale,
        metric="r2",
        learner={"encoding": encoding, "params": {"objective": objective, "eta": 0.3}},
    )
    return np.mean(evaluate_params(learner, get_midpoint(learner), 30))


@settings(max_examples=20, deadline=None, derandomize=True)
@example("reg:squarederror", "impact", 1e-200, 1e9, 1e12)
@example("reg:pseudohubererror", "native", 1e20, 0, 1 / 400)
@given(
    st.sampled_from(["reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror"]),
    st.sampled_from(["native", "impact"]),
    POWERS_OF_TEN,
    st.floats(-1e12, 1e12),
    POWERS_OF_TEN,
)
def test_scale_and_offset_do_not_change_the_score(objective, encoding, scale, offset, weight_scale):
    expected = score_midpoint(objective, encoding)
    assert expected > 0.7
    assert score_midpoint(objective, encoding, scale, offset, weight_scale) == pytest.approx(
        expected, abs=0.04
    )


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.sampled_from(["count:poisson", "reg:gamma", "reg:tweedie"]), POWERS_OF_TEN)
def test_scale_does_not_change_the_score_under_a_log_link(objective, scale):
    expected = score_midpoint(objective, "native")
    assert expected > 0.6
    assert score_midpoint(objective, "native", scale) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie"])
@pytest.mark.parametrize("scale", [1e-20, 1e-9, 1e-6, 2e-4, 1e9, 1e30])
def test_the_saved_model_under_a_log_link_predicts_in_the_users_units(objective, scale, tmp_path):
    table, dataset = make_table("regression"), get_dataset()
    target = np.exp(dataset.target / 4) * scale
    learner = make_xgboost_learner(target=target, metric="r2", learner={"params": {"objective": objective}})
    result = refit_params(learner, {}, tmp_path)
    holdout = table.iloc[dataset.source_rows[dataset.holdout]]
    predictions = SavedModel(tmp_path).predict_table(holdout)["prediction"].to_numpy()
    assert result.holdout > 0.5
    assert learner.metric.score(target[dataset.holdout], predictions, None) == pytest.approx(result.holdout)


@pytest.mark.parametrize("weight", [1 / 400, 1e12, 1e-300, 1e307])
def test_equal_weights_give_the_scores_of_no_weights(weight):
    expected = evaluate_params(make_xgboost_learner("binary"), {})
    actual = evaluate_params(make_xgboost_learner("binary", weights=np.full(400, weight)), {})
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scale", "offset", "is_self_contained"),
    [
        (1e-5, 0, True),
        (1e20, 0, True),
        (1, 2000, True),
        (1, 1e9, False),
        (1e-200, 0, False),
        (1e200, 0, False),
    ],
)
def test_the_saved_model_and_its_scores_are_in_the_users_units(scale, offset, is_self_contained, tmp_path):
    table, dataset = make_table("regression"), get_dataset()
    target = dataset.target * scale + offset
    learner = make_xgboost_learner(target=target, learner={"encoding": "impact"})
    result = refit_params(learner, {}, tmp_path)
    low, high = result.holdout_interval
    assert 0.4 * scale < low < result.holdout < high < 1.2 * scale
    assert 0.4 * scale < result.baseline < 1.2 * scale

    holdout = table.iloc[dataset.source_rows[dataset.holdout]]
    predictions = SavedModel(tmp_path).predict_table(holdout)["prediction"].to_numpy()
    assert learner.metric.score(target[dataset.holdout], predictions, None) == result.holdout
    assert np.array_equal(predict(tmp_path, holdout), predictions)
    assert (
        "target_scale" not in json.loads((tmp_path / "preprocessing.json").read_text())
    ) == is_self_contained


@pytest.mark.parametrize(
    "params",
    [
        {"reg_alpha": 3e4, "gamma": 1e8, "max_delta_step": 2e4, "base_score": 1e4},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.8, "alpha": 3e4, "rate_drop": 0.2},
        {"objective": "count:poisson", "lambda": 3e5, "min_child_weight": 1e6, "alpha": 1e4, "gamma": 1e3},
        {"objective": "reg:tweedie", "lambda": 3e3, "min_child_weight": 3e3, "alpha": 100},
    ],
)
def test_fixed_parameters_mean_what_they_mean_in_plain_xgboost(params, tmp_path):
    dataset = get_dataset()
    target = (dataset.target + 10) * 1e4
    refit_params(make_xgboost_learner(target=target, learner={"params": params}), {}, tmp_path)
    features = dataset.features[dataset.train]
    matrix = xgboost.QuantileDMatrix(
        features, target[dataset.train], feature_types=["q", "q", "c"], enable_categorical=True
    )
    common = {"max_cat_to_onehot": 4, "nthread": 1, "seed": 0, "seed_per_iteration": True}
    expected = xgboost.train(params | common, matrix, 15).inplace_predict(features)
    actual = xgboost.Booster(model_file=tmp_path / "model.ubj").inplace_predict(features)
    assert actual == pytest.approx(expected, rel=1e-4)


def test_holdout_labels_and_weights_change_neither_the_space_nor_the_model(tmp_path):
    dataset, results = get_dataset(), []
    for factor in (1, 1e9):
        target, weights = dataset.target * 1e-5, WEIGHTS.copy()
        target[dataset.holdout] *= factor
        weights[dataset.holdout] *= factor
        learner = make_xgboost_learner(target=target, weights=weights, learner={"encoding": "impact"})
        refit_params(learner, {}, tmp_path)
        results.append((learner.default_space, (tmp_path / "preprocessing.json").read_text()))
    assert results[0] == results[1]


def test_a_run_from_before_normalization_keeps_its_unnormalized_weights():
    learner = make_xgboost_learner("binary", weights=np.full(400, 1 / 400), normalize_units=False)
    assert evaluate_params(learner, {}) == pytest.approx([0.5, 0.5])


def test_the_adapted_space_includes_the_start_values():
    learner = make_xgboost_learner(target=get_dataset().target * 1e6, search={"startWith": [{"alpha": 1}]})
    assert learner.default_space["alpha"].low == 1 and learner.default_space["alpha"].high > 1e6


@settings(max_examples=20, deadline=None, derandomize=True)
@given(POWERS_OF_TEN, POWERS_OF_TEN)
def test_metrics_neither_overflow_nor_underflow(scale, weight_scale):
    target, predictions = np.random.default_rng(1).uniform(1, 2, (2, 400))
    exponents = {"rmse": 1, "mae": 1, "r2": 0, "pinball@0.9": 1, "expectile@0.9": 1, "poisson_deviance": 1}
    exponents |= {"gamma_deviance": 0, "tweedie_deviance@1.5": 0.5, "neg_root_mean_squared_error": 1}
    exponents |= {"explained_variance": 0, "neg_mean_absolute_percentage_error": 0}
    for name, exponent in exponents.items():
        score = find_metric(name, "regression", 0).score
        actual = score(target * scale, predictions * scale, WEIGHTS * weight_scale)
        assert actual / scale**exponent == pytest.approx(score(target, predictions, WEIGHTS)), name


def test_a_squared_error_beyond_float64_is_refused():
    with pytest.raises(InputError, match="mse is outside the range of float64"):
        make_xgboost_learner(target=get_dataset().target * 1e200, metric="mse")
