"""SearchCV against scikit-learn's estimator checks, and against RandomizedSearchCV on the same input."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator
from sklearn.callback import FitCallback
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from kubetune import SearchCV

X, y = make_classification(90, 5, flip_y=0.3, random_state=0)
WEIGHTS = np.where(y == 1, 10.0, 1.0)
GROUPS = np.arange(90) // 9
ALPHAS = {"alpha": [0.1, 30.0, 900.0]}
METRICS = ["neg_mean_absolute_error", "r2"]


class ParameterRecorder(BaseEstimator):
    """Its score identifies the value that it was fitted with."""

    def __init__(self, value=None):
        self.value = value

    def fit(self, X, y=None):
        self.is_fitted_ = True
        return self

    def score(self, X, y=None):
        return compute_checksum(self.value)


def compute_checksum(value):
    return float(sum(index * byte for index, byte in enumerate(repr(value).encode())))


def make_searches(estimator, space, timeout=None, **options):
    """Both evaluate the whole space, which has at most three candidates."""
    options = {"n_iter": 3, "cv": 3, "random_state": 0} | options
    return (
        SearchCV(estimator, space, prune=False, timeout=timeout, **options),
        RandomizedSearchCV(estimator, space, **options),
    )


def get_score_table(search):
    table = pd.DataFrame(search.cv_results_, index=map(repr, search.cv_results_["params"]))
    return table.filter(regex="param_|test_|train_").sort_index()


def assert_same_results(actual, expected, features=X):
    pd.testing.assert_frame_equal(get_score_table(actual), get_score_table(expected))
    assert actual.cv_results_.keys() == expected.cv_results_.keys() | {"state", "error"}
    assert {name for name in vars(expected) if name.endswith("_")} <= vars(actual).keys()
    for name in ("best_params_", "multimetric_", "n_splits_", "n_features_in_"):
        assert getattr(actual, name, None) == getattr(expected, name, None)
    if hasattr(expected, "best_score_"):
        assert actual.best_score_ == expected.best_score_
    if expected.refit:
        np.testing.assert_array_equal(actual.predict(features), expected.predict(features))
    assert get_tags(actual) == get_tags(expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "space"),
    [(DecisionTreeClassifier(random_state=0), {"max_depth": [5]}), (Ridge(), {"alpha": [0.1]})],
    ids=["classifier", "regressor"],
)
def test_passes_the_estimator_checks_that_randomized_search_passes(estimator, space):
    options = {"n_iter": 1, "cv": 2, "error_score": "raise"}
    results = check_estimator(SearchCV(estimator, space, **options), on_fail=None)
    failures = {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    }
    for result in check_estimator(RandomizedSearchCV(estimator, space, **options), on_fail=None):
        if result["status"] == "failed":
            failures.pop(result["check_name"], None)
    assert failures == {}
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    ("fit_request", "score_request"), [(False, True), (True, False), (True, True), ("fit_weight", True)]
)
def test_weights_are_routed_as_requested(fit_request, score_request):
    metadata = {"sample_weight": WEIGHTS}
    if fit_request == "fit_weight":
        metadata["fit_weight"] = 1 / WEIGHTS
    with config_context(enable_metadata_routing=True):
        estimator = RidgeClassifier().set_fit_request(sample_weight=fit_request)
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=score_request)
        searches = make_searches(estimator, {"alpha": [1.0, 900.0]}, n_iter=2, scoring=scorer)
        assert_same_results(*(search.fit(X, y, **metadata) for search in searches))


def test_unrequested_metadata_is_refused_before_the_search():
    with config_context(enable_metadata_routing=True):
        for search in make_searches(Ridge(), ALPHAS):
            with pytest.raises(TypeError, match="not routed to any object"):
                search.fit(X, y, groups=GROUPS)


def test_groups_reach_every_splitter_when_nested_in_a_pipeline_and_cross_validate():
    with config_context(enable_metadata_routing=True):
        inner_search = GridSearchCV(Ridge(), {"fit_intercept": [True]}, cv=GroupKFold(2))
        actual, expected = (
            cross_validate(
                make_pipeline(StandardScaler(), search), X, y, cv=GroupKFold(2), params={"groups": GROUPS}
            )["test_score"]
            for search in make_searches(
                inner_search, {"estimator__alpha": [1, 90]}, n_iter=2, cv=GroupKFold(2)
            )
        )
    np.testing.assert_array_equal(actual, expected)


def test_configuration_routing_and_warning_filters_reach_a_worker_process():
    def compute_score(estimator, X, y):
        is_frame = isinstance(estimator[0].transform(X), pd.DataFrame)
        try:
            warnings.warn("from the scorer", stacklevel=1)
        except UserWarning:
            return estimator.score(X, y) + is_frame + get_config()["working_memory"]
        return 0.0

    with (
        config_context(transform_output="pandas", working_memory=7, enable_metadata_routing=True),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("error", "from the scorer")
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False), Ridge().set_fit_request(sample_weight=True)
        )
        searches = make_searches(
            pipeline,
            {"ridge__alpha": ALPHAS["alpha"]},
            timeout=60,
            scoring=compute_score,
            return_train_score=True,
        )
        assert_same_results(*(search.fit(X, y, sample_weight=WEIGHTS) for search in searches))
    assert searches[0].best_score_ > 5


def score_two_metrics(estimator, X, y):
    return {"r2": estimator.score(X, y), "alpha": estimator.alpha}


def select_worst(results):
    return np.argmin(results["mean_test_score"])


@pytest.mark.parametrize(
    "options",
    [
        {"return_train_score": True, "pre_dispatch": 1, "n_iter": np.int64(3)},
        {"refit": False},
        {"refit": select_worst},
        {"scoring": METRICS, "refit": "r2", "return_train_score": True},
        {"scoring": METRICS, "refit": False},
        {"scoring": METRICS, "refit": lambda results: np.argmin(results["mean_test_r2"])},
        {"scoring": score_two_metrics, "refit": "alpha"},
        {"cv": [(np.arange(60), np.arange(60, 90))]},
    ],
)
def test_options_give_the_same_results(options):
    frame = pd.DataFrame(X, columns=list("abcde"))
    searches = make_searches(Ridge(), ALPHAS, **options)
    assert_same_results(*(search.fit(frame, y) for search in searches), features=frame)


def test_precomputed_kernels_and_unsupervised_estimators_give_the_same_results():
    kernel = X @ X.T
    searches = make_searches(SVC(kernel="precomputed"), {"C": (0.0001, 1)}, n_iter=2)
    assert_same_results(*(search.fit(kernel, y) for search in searches), features=kernel)
    searches = make_searches(KMeans(random_state=0), {"n_clusters": range(2, 5)})
    assert_same_results(*(search.fit(X) for search in searches))


@pytest.mark.filterwarnings("ignore:One or more of the", "ignore:invalid value")
@pytest.mark.parametrize("error_score", [np.nan, -5])
@pytest.mark.parametrize("options", [{}, {"scoring": score_two_metrics, "refit": "r2"}])
def test_failed_fits_get_the_error_score(error_score, options):
    searches = make_searches(Ridge(), {"alpha": [-1, 1, 90]}, error_score=error_score, **options)
    for search in searches:
        with pytest.warns(FitFailedWarning, match="3 fits failed out of a total of 9"):
            search.fit(X, y)
    assert_same_results(*searches)


@pytest.mark.filterwarnings("ignore")
def test_the_search_continues_after_many_identical_failures():
    def score_last_value(estimator, X, y):
        return 1.0 if estimator.value == 11 else np.nan

    search = SearchCV(
        ParameterRecorder(), {"value": range(12)}, scoring=score_last_value, algorithm="grid", cv=2
    )
    assert search.fit(X, y).best_params_ == {"value": 11}


@pytest.mark.parametrize("timeout", [None, 60])
def test_error_score_raise_raises_the_original_exception_at_once(timeout, tmp_path):
    def raise_key_error(estimator, X, y):
        (tmp_path / str(estimator.value)).touch()
        raise KeyError("from the scorer")

    search = SearchCV(
        ParameterRecorder(),
        {"value": range(40)},
        scoring=raise_key_error,
        error_score="raise",
        timeout=timeout,
    )
    with pytest.raises(KeyError, match="from the scorer"):
        search.fit(X, y)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_callable_refit_sees_no_pruned_candidate():
    search = SearchCV(SVC(), {"gamma": np.logspace(-3, 3, 12)}, refit=select_worst, random_state=0).fit(X, y)
    assert set(search.cv_results_["state"]) == {"complete"}


class TaskRecorder(FitCallback):
    def __init__(self):
        self.task_names = []

    def setup(self, estimator, context):
        self.task_names.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.task_names.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.task_names.append(f"end {context.task_name}")

    def teardown(self, estimator, context):
        self.task_names.append("teardown")


def test_callbacks_see_the_same_tasks():
    actual, expected = TaskRecorder(), TaskRecorder()
    for search, callback in zip(make_searches(Ridge(), ALPHAS), (actual, expected), strict=True):
        search.set_callbacks(callback).fit(X, y)
    assert actual.task_names == expected.task_names
    assert actual.task_names.count("end candidate-split-evaluation") == 9


class LayerSizes(stats.rv_discrete):
    def rvs(self, random_state=None):
        return tuple(random_state.randint(2, 9, size=2).tolist())


class StatefulDistribution:
    def __init__(self):
        self.counter = itertools.count()

    def rvs(self, random_state=None):
        return next(self.counter)


class RoundedDistribution:
    ppf = stats.uniform(0, 100).ppf

    def rvs(self, random_state=None):
        return random_state.randint(100)


@pytest.mark.parametrize(
    "values",
    [
        LayerSizes(),
        StatefulDistribution(),
        RoundedDistribution(),
        stats.norm,
        stats.zipf(1.5),
        stats.bernoulli(0.5),
        stats.randint(0, 2**62),
        stats.uniform(loc=[0, 10]),
        stats.multivariate_normal([0, 0]),
        stats.rv_discrete(values=([0.5, 1.0], [0.1, 0.9])),
        range(10**12),
        np.array([0.5, 2, 3]),
        [{0: 1}, {0: 2}, {0: 3}],
        [(np.ones(2),), (np.zeros(2),), (np.ones(3),)],
    ],
    ids=lambda values: type(values).__name__,
)
def test_any_distribution_gives_values_of_the_same_type_and_reports_those_that_were_fitted(values):
    actual, expected = (
        search.fit(X, y) for search in make_searches(ParameterRecorder((1,)), {"value": values}, cv=2)
    )
    expected_value = np.asarray(expected.best_params_["value"])
    assert len(actual.cv_results_["params"]) == 3
    for params, score in zip(
        actual.cv_results_["params"], actual.cv_results_["mean_test_score"], strict=True
    ):
        value = np.asarray(params["value"])
        assert (value.dtype, value.ndim) == (expected_value.dtype, expected_value.ndim)
        assert score == compute_checksum(params["value"])
