"""The boosting prior's predictions before any trial."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.spec.space import Parameter
from kubetune_worker.learners.xgboost.params import ALIASES, DEFAULT_PARAMS, get_default_space
from kubetune_worker.samplers.boosting_space import BoostingSpace
from kubetune_worker.samplers.meta_features import MetaFeatures
from kubetune_worker.samplers.prior import REGION
from kubetune_worker.search_space.space import SearchSpace

DEFAULT_SPACE = SearchSpace(get_default_space({}))
DEPTHS = range(2, 17)


def make_boosting_space(space, fixed_params=None):
    return BoostingSpace(space, fixed_params or {}, DEFAULT_PARAMS, ALIASES, range_factors={})


def predict_overrides(meta_features, overrides, space=DEFAULT_SPACE, fixed_params=None, penalty_weight=1):
    """Evaluate the prior at the default configuration, updated by each entry of `overrides`."""
    boosting_space = make_boosting_space(space, fixed_params)
    points = boosting_space.transform.encode_params(
        boosting_space.default_params | params for params in overrides
    )
    return boosting_space.predict_prior(points, meta_features, penalty_weight)


def test_a_table_with_more_locality_gets_deeper_trees():
    def find_best_depth(locality):
        overrides = [{"eta": 0.06, "max_depth": depth} for depth in DEPTHS]
        prediction = predict_overrides(MetaFeatures(10_000, 10, locality=locality), overrides)
        return DEPTHS[np.argmin(prediction.log_error)]

    assert find_best_depth(0) < DEFAULT_PARAMS["max_depth"] < find_best_depth(0.25)


def test_a_lower_rate_has_a_lower_error_and_takes_longer():
    prediction = predict_overrides(MetaFeatures(10_000, 10), [{"eta": rate} for rate in (0.3, 0.1, 0.03)])
    assert all(np.diff(prediction.log_error) < 0) and all(np.diff(prediction.log_seconds) > 0)


def test_the_penalty_weight_applies_just_outside_the_region_but_not_far_outside():
    space = SearchSpace({"min_child_weight": Parameter(type="float", low=0.1, high=1000, log=True)})
    upper_bound = REGION["min_child_weight"][1]
    overrides = [{"min_child_weight": value} for value in (upper_bound, 5 * upper_bound, 1000)]

    def compute_increments(penalty_weight):
        return np.diff(
            predict_overrides(MetaFeatures(), overrides, space, penalty_weight=penalty_weight).log_error
        )

    near_with_penalty, _ = compute_increments(1)
    near_without_penalty, far_without_penalty = compute_increments(0)
    assert abs(near_without_penalty) < near_with_penalty / 10
    assert far_without_penalty > near_with_penalty


def test_fixed_parameters_and_aliases_count_like_tuned_parameters():
    space = SearchSpace({"reg_lambda": Parameter(type="float", low=0.01, high=100, log=True)})
    fixed_params = {"learning_rate": 0.1, "max_depth": 9, "colsample_bylevel": 0.5}
    fixed = predict_overrides(MetaFeatures(), [{"reg_lambda": 3}], space, fixed_params)
    tuned = predict_overrides(
        MetaFeatures(), [{"lambda": 3, "eta": 0.1, "max_depth": 9, "colsample_bynode": 0.5}]
    )
    assert fixed.log_error == pytest.approx(tuned.log_error, abs=2e-4)


COUNTS = st.floats(1, 1e9) | st.just(math.nan)


@given(st.builds(MetaFeatures, COUNTS, COUNTS, COUNTS, st.floats(-2, 2), st.just(0)))
def test_predictions_are_bounded_for_any_meta_features(meta_features):
    boosting_space = make_boosting_space(DEFAULT_SPACE)
    points = boosting_space.transform.sample_points(20, np.random.default_rng(0))
    prediction = boosting_space.predict_prior(points, meta_features)
    assert np.abs(prediction.log_error).max() < 1 and np.isfinite(prediction.log_seconds).all()


def test_an_inactive_parameter_has_no_effect():
    depth = Parameter(type="int", low=2, high=16, when={"grow_policy": ["depthwise"]})
    policy = Parameter(type="choice", values=["depthwise", "lossguide"])
    boosting_space = make_boosting_space(
        SearchSpace({"grow_policy": policy, "max_depth": depth}), {"subsample": None}
    )
    points = np.array([[0.25, 0.1], [0.25, 0.9], [0.75, 0.1], [0.75, 0.9]])
    log_errors = boosting_space.predict_prior(points, MetaFeatures()).log_error
    assert log_errors[0] != log_errors[1] and log_errors[2] == log_errors[3]
