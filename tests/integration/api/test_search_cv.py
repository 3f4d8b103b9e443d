import os
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from kubetune import SearchCV

X, y = make_classification(240, 6, random_state=0)
SVM_SPACE = {"C": stats.loguniform(0.01, 100), "gamma": np.logspace(-3, 2, 11)}


def test_without_pruning_the_results_are_those_of_scikit_learn():
    grid = {"alpha": [100, 0.1, 10.0], "fit_intercept": [True, False]}
    options = {"cv": GroupKFold(3), "scoring": "neg_mean_absolute_error"}
    fit_params = {"groups": np.arange(240) % 7, "sample_weight": 1.0 + 5 * y}
    actual = SearchCV(Ridge(), grid, prune=False, **options).fit(X, y, **fit_params)
    expected = GridSearchCV(Ridge(), grid, **options).fit(X, y, **fit_params)
    assert (actual.best_params_, actual.best_score_) == (
        expected.best_params_,
        pytest.approx(expected.best_score_),
    )
    assert np.array_equal(actual.predict(X), expected.predict(X)) and actual.score(X, y) == expected.score(
        X, y
    )
    tables = [
        pd.DataFrame(search.cv_results_)
        .filter(regex="param_|test")
        .sort_values("rank_test_score", ignore_index=True)
        for search in (actual, expected)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_pruned_candidates_have_no_mean_and_the_best_has_every_fold():
    search = SearchCV(SVC(C=2.0), SVM_SPACE, n_iter=20, random_state=0).fit(X, y)
    results = pd.DataFrame(search.cv_results_)
    pruned = results[results["state"] == "pruned"]
    assert len(results) == 20 and len(pruned) and pruned["split0_test_score"].notna().all()
    assert pruned["mean_test_score"].isna().all() and pruned["split4_test_score"].isna().all()
    assert search.best_score_ == pytest.approx(cross_val_score(SVC(**search.best_params_), X, y).mean())
    assert search.best_score_ == results["mean_test_score"].max()
    assert clone(search).fit(X, y).cv_results_["params"] == search.cv_results_["params"]


def test_it_is_an_estimator_like_any_other():
    search = SearchCV(SVC(), SVM_SPACE, n_iter=3, cv=2, random_state=0)
    assert is_classifier(search) and not hasattr(search, "predict_proba")
    with pytest.raises(NotFittedError):
        search.predict(X)
    pipeline = make_pipeline(StandardScaler(), search).set_params(searchcv__estimator__kernel="linear")
    assert cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc").min() > 0.8
    unpickled = pickle.loads(pickle.dumps(pipeline.fit(X, y)))
    assert unpickled[-1].best_estimator_.kernel == "linear" and list(unpickled.classes_) == [0, 1]


def test_a_list_of_dictionaries_may_swap_the_steps_of_a_pipeline_on_raw_text():
    texts, labels = ["good fine", "bad poor", "fine day", "poor day"] * 5, ["+", "-"] * 10
    space = [
        {"model": [MultinomialNB()], "model__alpha": [0.5, 1], "words__ngram_range": [(1, 1), (1, 2)]},
        {"model": [LogisticRegression()], "model__alpha": stats.randint(1, 3)},
    ]
    search = SearchCV(Pipeline([("words", CountVectorizer()), ("model", SVC())]), space, cv=2).fit(
        texts, labels
    )
    results = search.cv_results_
    assert sorted(results["param_model__alpha"]) == [0.5, 0.5, 1, 1, 1, 2] and len(results["params"]) == 6
    assert set(results["param_words__ngram_range"].compressed()) == {(1, 1), (1, 2)}
    assert list(search.predict(["fine", "poor"])) == ["+", "-"]
    assert not hasattr(space[0]["model"][0], "classes_")


@pytest.mark.filterwarnings("ignore:One or more of the")
def test_in_processes_a_hang_and_a_crash_cost_one_candidate_each():
    class FaultyEstimator(BaseEstimator):
        def __init__(self, fault="none"):
            self.fault = fault

        def fit(self, X, y=None):
            if self.fault == "hang":
                time.sleep(600)
            elif self.fault == "crash":
                os._exit(1)
            self.fitted_ = True
            return self

        def score(self, X, y=None):
            return 1.0

    search = SearchCV(
        FaultyEstimator(), {"fault": ["hang", "none", "crash"]}, n_jobs=2, timeout=2, cv=2, algorithm="grid"
    )
    with pytest.warns(FitFailedWarning, match="4 fits failed out of a total of 6"):
        search.fit(X)
    hang_error, no_error, crash_error = search.cv_results_["error"]
    assert "timeout" in hang_error and "exit code 1" in crash_error and no_error is None
    assert search.best_estimator_.fault == "none"


def test_max_time_stops_a_verbose_search(capsys):
    def score_slowly(estimator, X, y):
        time.sleep(0.02)
        return estimator.score(X, y)

    space = {"alpha": stats.uniform()}
    options = {"n_iter": None, "max_time": 1, "algorithm": "random", "cv": 2, "verbose": 1}
    search = SearchCV(Ridge(), space, scoring=score_slowly, **options).fit(X, y)
    assert 1 <= len(search.cv_results_["params"]) < 100
    assert "best score" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_distributions": {"gama": [1]}}, "did you mean 'gamma'"),
        ({"param_distributions": {"C": []}}, "a list that is not empty"),
        ({"param_distributions": {"C": [-1, -2]}}, "(?s)All the 10 fits failed.*InvalidParameterError"),
        ({"param_distributions": {"C": [-1, 1]}, "error_score": "raise"}, "^The 'C' parameter"),
        ({"scoring": ["accuracy", "f1"]}, "refit must be set to a scorer key"),
        ({"n_iter": 0}, "^n_iter: should be greater"),
        ({"n_iter": None}, "set at least one"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        SearchCV(SVC(), SVM_SPACE).set_params(**options).fit(X, y)
