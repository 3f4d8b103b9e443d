"""The `SearchCV` estimator. Routing, scoring, result formatting and prediction are scikit-learn's `BaseSearchCV`."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import joblib
import numpy as np
from sklearn import get_config
from sklearn.base import _fit_context, clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _fit_and_score, _warn_or_raise_about_fit_failures
from sklearn.utils import check_random_state, indexable
from sklearn.utils.parallel import _FuncWrapper
from sklearn.utils.validation import _check_method_params

from kubetune.api.samplers import require_sampler
from kubetune.search_cv.learner import FoldLearner
from kubetune.search_cv.results import CandidateResult, pad_splits, read_results
from kubetune.search_cv.running import run_search
from kubetune.search_cv.space import CandidateSpace, Distributions
from kubetune_core.errors import InputError
from kubetune_core.records import Params
from kubetune_core.spec import Spec, parse_spec
from kubetune_worker.samplers.base import Sampler

# Bounds on the number of samples from a distribution that has only `rvs`.
_MIN_SAMPLES, _MAX_SAMPLES = 256, 4096


class SearchCV(BaseSearchCV):  # type: ignore[misc]
    """Like `RandomizedSearchCV`, but with model-based proposals, and with pruning of candidates between folds.

    Parameters
    ----------
    estimator, param_distributions, scoring, refit, cv, random_state, error_score, return_train_score
        As for `RandomizedSearchCV`. Of several metrics, the search follows the one that `refit` names, or the first.
    verbose : int
        Whether to show the progress.
    pre_dispatch : int or str
        Has no effect: a process is given one candidate at a time.
    n_iter : int or None
        The number of candidates. None for as many as `max_time` allows.
    max_time : float, str or None
        The search's time: seconds, or text such as "5m". It excludes the refit.
    n_jobs : int or None
        Processes that fit candidates, or -1 for one for each core. None fits in the calling process.
    timeout : float, str or None
        A candidate that takes longer over its folds fails.
    algorithm : {"auto", "random", "sobol", "grid", "adbo"}
        The method that proposes the candidates.
    sampler : Sampler, str or None
        A `kubetune.Sampler`, or its import path MODULE:NAME, which replaces the sampler of `algorithm`. Its search
        space consists of indices into lists and of quantiles of distributions.
    prune : bool
        Whether to skip the remaining folds of a candidate that is significantly worse than the best.
        It then has no mean score.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, scorer_, n_splits_, refit_time_
        As for `RandomizedSearchCV`. `cv_results_` also has each candidate's `state` and `error`.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Distributions,
        *,
        n_iter: int | None = 50,
        max_time: float | str | None = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | Literal["raise"] = np.nan,
        return_train_score: bool = False,
        timeout: float | str | None = None,
        algorithm: Literal["auto", "random", "sobol", "grid", "adbo"] = "auto",
        sampler: Sampler | type[Sampler] | str | None = None,
        prune: bool = True,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.max_time = max_time
        self.random_state = random_state
        self.timeout = timeout
        self.algorithm = algorithm
        self.sampler = sampler
        self.prune = prune

    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and refit the best candidate on all rows. `params` are routed as by `RandomizedSearchCV`."""
        # The steps of `BaseSearchCV.fit`, which evaluates every split of a candidate and so cannot prune.
        scorers, refit_metric = self._get_scorers()
        callback_context = self._init_callback_context(max_subtasks=2 if self.refit else 1)
        X, y = indexable(X, y)
        routed_params = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        callback_context.call_on_fit_task_begin(
            estimator=self, X=X, y=y, metadata=routed_params.callback.on_fit_task_begin
        )
        search_context = callback_context.subcontext(
            task_name="search", max_subtasks=None, sequential_subtasks=False
        ).call_on_fit_task_begin(estimator=self)
        candidate_params, results = self._evaluate_candidates(X, y, scorers, routed_params, search_context)
        search_context.call_on_fit_task_end(estimator=self)

        self._store_results(candidate_params, results)
        self.scorer_ = scorers._scorers if isinstance(scorers, _MultimetricScorer) else scorers
        if self.multimetric_:
            refit_metric = self.refit
        if self.refit or not self.multimetric_:
            self.best_index_ = int(self._select_best_index(self.refit, refit_metric, self.cv_results_))
            self.best_params_ = candidate_params[self.best_index_]
            if not callable(refit_metric):
                self.best_score_ = float(self.cv_results_[f"mean_test_{refit_metric}"][self.best_index_])
        if self.refit:
            self._refit_best(
                X, y, routed_params, callback_context.subcontext(task_name="refit-with-best-params")
            )
        callback_context.call_on_fit_task_end(
            estimator=self, X=X, y=y, metadata=routed_params.callback.on_fit_task_end
        )
        return self

    def _evaluate_candidates(
        self, X: Any, y: Any, scorers: Any, routed_params: Any, callback_context: Any
    ) -> tuple[list[Params], list[CandidateResult]]:
        rng = check_random_state(self.random_state)
        seed = int(rng.randint(2**31 - 1))
        sample_count = _MAX_SAMPLES
        if isinstance(self.n_iter, Integral):
            sample_count = min(max(2 * int(self.n_iter), _MIN_SAMPLES), _MAX_SAMPLES)
        candidates = CandidateSpace(self.param_distributions, self.estimator.get_params(), rng, sample_count)
        candidates.check_names(self.estimator)
        spec = self._build_spec(candidates, seed)
        sampler = self._resolve_sampler()
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed_params.splitter.split))
        if not splits:
            raise InputError("cv: gives no splits")
        self.n_splits_ = len(splits)
        has_callbacks = hasattr(self, "_skl_callbacks")
        # The configuration is local to this thread. This wrapper is how scikit-learn's `Parallel` carries it.
        fit_and_score = partial(
            _FuncWrapper(_fit_and_score).with_config_and_warning_filters(
                get_config(), list(warnings.filters)
            ),
            X=X,
            y=y,
            scorer=scorers,
            fit_params=routed_params.estimator.fit,
            score_params=routed_params.scorer.score,
            return_train_score=self.return_train_score,
            return_times=True,
            error_score=self.error_score,
            verbose=0,
            caller=self if has_callbacks else None,
            callback_params=routed_params.callback,
        )
        job_count = min(joblib.effective_n_jobs(self.n_jobs), spec.stop.trials or 2**31)
        with TemporaryDirectory(prefix="kubetune-") as directory:
            learner = FoldLearner(
                clone(self.estimator),
                candidates,
                splits,
                fit_and_score,
                refit_metric=self.refit if isinstance(self.refit, str) else None,
                callback_context=callback_context if has_callbacks else None,
                directory=Path(directory),
            )
            evaluations = run_search(
                spec,
                learner,
                sampler,
                job_count=job_count,
                thread_count=max(joblib.cpu_count() // job_count, 1),
                verbose=bool(self.verbose),
            )
            if not evaluations:
                raise ValueError(
                    f"the search has no result: no candidate finished within max_time={self.max_time!r}"
                )
            results = read_results(Path(directory), evaluations)
        return [candidates.decode_params(evaluation.params) for evaluation in evaluations], results

    def _store_results(self, candidate_params: list[Params], results: list[CandidateResult]) -> None:
        """Set `cv_results_` and `multimetric_`, and warn or raise about failures."""
        for params, result in zip(candidate_params, results, strict=True):
            if self.error_score == "raise" and not result.splits:
                raise ValueError(f"the candidate {params} failed: {result.error}")
        rows = pad_splits(results, self.n_splits_, self.error_score)
        _warn_or_raise_about_fit_failures(rows, self.error_score)
        self.multimetric_ = isinstance(rows[0]["test_scores"], dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(rows[0]["test_scores"])
        states = [result.state for result in results]
        with warnings.catch_warnings():
            if "pruned" in states and "failed" not in states:
                warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
            self.cv_results_ = self._format_results(candidate_params, self.n_splits_, rows)
        for index, result in enumerate(results):
            if result.state == "pruned":
                for name in ("fit_time", "score_time"):
                    durations = [split[name] for split in result.splits]
                    self.cv_results_[f"mean_{name}"][index] = np.mean(durations)
                    self.cv_results_[f"std_{name}"][index] = np.std(durations)
        self.cv_results_ |= {"state": states, "error": [result.error for result in results]}

    def _build_spec(self, candidates: CandidateSpace, seed: int) -> Spec:
        if self.n_iter is None and self.max_time is None:
            raise InputError("n_iter and max_time are both None; set at least one")
        if self.algorithm not in (allowed := ("auto", "random", "sobol", "grid", "adbo")):
            raise InputError(f"algorithm: expected one of {', '.join(allowed)}, got {self.algorithm!r}")
        trial_count = int(self.n_iter) if isinstance(self.n_iter, np.integer) else self.n_iter
        # A callable `refit` may select any candidate, so it needs the scores of all.
        prune = False if callable(self.refit) else self.prune
        fields = {
            "learner": {"type": "function", "function": "kubetune:SearchCV", "timeout": self.timeout},
            "space": candidates.to_spec_space(),
            "search": {"algorithm": self.algorithm, "prune": prune},
            "stop": {"trials": trial_count, "time": self.max_time},
            "seed": seed,
        }
        try:
            return parse_spec(fields)
        except InputError as error:
            message = str(error)
            for path, name in _ARGUMENT_BY_SPEC_PATH.items():
                message = message.replace(f"spec.{path}", name)
            raise InputError(message) from None

    def _resolve_sampler(self) -> Sampler | None:
        sampler: Any = self.sampler
        if sampler is None:
            return None
        if self.algorithm == "grid":
            raise InputError("sampler: cannot be combined with algorithm='grid'")
        if isinstance(sampler, str):
            try:
                sampler = resolve_name(sampler)
            except (ImportError, AttributeError, ValueError) as error:
                raise InputError(f"sampler: cannot import {sampler!r}: {error}") from None
        require_sampler(sampler)
        instance: Sampler = sampler() if isinstance(sampler, type) else sampler
        return instance

    def _refit_best(self, X: Any, y: Any, routed_params: Any, callback_context: Any) -> None:
        self.best_estimator_ = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        with callback_context.propagate_callback_context(self.best_estimator_):
            callback_context.call_on_fit_task_begin(
                estimator=self, X=X, y=y, metadata=routed_params.callback.on_fit_task_begin
            )
            start_time = time.monotonic()
            if y is None:
                self.best_estimator_.fit(X, **routed_params.estimator.fit)
            else:
                self.best_estimator_.fit(X, y, **routed_params.estimator.fit)
            self.refit_time_ = time.monotonic() - start_time
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_
        callback_context.call_on_fit_task_end(
            estimator=self, X=X, y=y, metadata=routed_params.callback.on_fit_task_end
        )


_ARGUMENT_BY_SPEC_PATH = {
    "stop.trials": "n_iter",
    "stop.time": "max_time",
    "learner.timeout": "timeout",
    "search.prune": "prune",
    "space": "param_distributions",
}
