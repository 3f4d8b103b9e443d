"""A user's sampler, passed to `tune` or `SearchCV` as an object or by its import path."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge

import kubetune

X, y = make_regression(30, 2, random_state=0)
ALPHAS = {"alpha": list(range(1, 101))}


class LastValueSampler(kubetune.Sampler):
    """Counts down from the last value of a space with 100 values."""

    def __init__(self):
        self.call_count = 0

    def sample_params(self, history, search_space, rng):
        self.call_count += 1
        for position in np.linspace(0.995, 0.005, 100):
            yield search_space.decode([position])


def test_tune_ships_a_sampler_object_which_reads_the_history():
    class StepSampler(kubetune.Sampler):
        def __init__(self, step):
            self.step = step

        def sample_params(self, history, search_space, rng):
            incumbent = history.get_incumbent()
            yield {"x": incumbent.params["x"] - self.step if incumbent else 90}

    result = kubetune.tune(
        lambda trial: trial.params["x"],
        space={"x": kubetune.Int(0, 100)},
        sampler=StepSampler(7),
        trials=4,
        progress=False,
    )
    assert result.evaluations["x"].tolist() == [90, 83, 76, 69]


def test_tune_imports_a_sampler_from_the_callers_import_path(tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/my_samplers.py").write_text(
        "class Squares:\n"
        "    def sample_params(self, history, search_space, rng):\n"
        "        yield {'x': history.sample_index ** 2}\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "library")
    result = kubetune.tune(
        lambda trial: 0,
        space={"x": kubetune.Int(0, 100)},
        sampler="my_samplers:Squares",
        trials=4,
        progress=False,
    )
    assert result.evaluations["x"].tolist() == [0, 1, 4, 9]


def test_tune_reports_a_sample_outside_the_space():
    class InvalidSampler(kubetune.Sampler):
        def sample_params(self, history, search_space, rng):
            yield {"x": 101}

    with pytest.raises(kubetune.InputError, match=r"search\.sampler.*101"):
        kubetune.tune(
            lambda trial: 0, space={"x": kubetune.Int(0, 100)}, sampler=InvalidSampler, progress=False
        )


def test_tune_refuses_an_object_that_is_not_a_sampler():
    with pytest.raises(kubetune.InputError, match="sampler: expected an object with a method sample_params"):
        kubetune.tune(lambda trial: 0, space={"x": [1]}, sampler=object())


@pytest.mark.parametrize("sampler", [LastValueSampler(), LastValueSampler, "my_samplers:LastValueSampler"])
def test_search_cv_takes_an_object_a_class_or_an_import_path(sampler, monkeypatch):
    monkeypatch.setitem(sys.modules, "my_samplers", SimpleNamespace(LastValueSampler=LastValueSampler))
    search = kubetune.SearchCV(Ridge(), ALPHAS, sampler=sampler, n_iter=3, cv=2).fit(X, y)
    assert search.cv_results_["params"] == [{"alpha": 100}, {"alpha": 99}, {"alpha": 98}]
    assert getattr(sampler, "call_count", 0) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": object()}, "expected an object with a method sample_params"),
        ({"sampler": "no_such_module:Sampler"}, "cannot import 'no_such_module:Sampler'"),
        ({"sampler": LastValueSampler, "algorithm": "grid"}, "cannot be combined with algorithm='grid'"),
    ],
)
def test_search_cv_refuses_a_bad_sampler(options, message):
    with pytest.raises(kubetune.InputError, match=message):
        kubetune.SearchCV(Ridge(), ALPHAS, **options).fit(X, y)


def test_an_exception_in_the_sampler_reaches_the_caller_of_search_cv():
    class FailingSampler(kubetune.Sampler):
        def sample_params(self, history, search_space, rng):
            raise KeyError("from the sampler")

    with pytest.raises(KeyError, match="from the sampler"):
        kubetune.SearchCV(Ridge(), ALPHAS, sampler=FailingSampler()).fit(X, y)
