"""The default sampler for gradient boosting: a prior from other tables, and a Gaussian process of its residuals."""

import math
from collections.abc import Callable, Container, Iterator
from functools import partial

import numpy as np

from kubetune_core.records import Evaluation, Params
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.samplers.boosting_space import BoostingSpace
from kubetune_worker.samplers.learning_rates import LearningRateSchedule, find_cycle, find_target_cycle
from kubetune_worker.samplers.meta_features import compute_meta_features
from kubetune_worker.samplers.observations import (
    MAX_RUNNING_TRIALS,
    Observation,
    collect_observations,
    compute_log_errors,
    get_running_params,
)
from kubetune_worker.samplers.prior import PriorPrediction
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.search_space.transform import Array
from kubetune_worker.surrogates.acquisition import (
    compute_log_expected_improvement,
    sample_local_steps,
    select_candidates,
)
from kubetune_worker.surrogates.gaussian_process import GaussianProcess, HyperparameterCache

# The first trial minimizes log error + _TIME_COST_WEIGHT * log seconds. Lower learning rates soon gain little for
# their time, so the weight decays with the square of the cycle.
_TIME_COST_WEIGHT = 0.01
# On a wide table most time goes into finding splits, so depth costs more than on the prior's tables.
_WIDE_TABLE_TIME_COST_FACTOR = 3
# The expected standard deviation of the log error's residuals beyond the prior's principal components.
_RESIDUAL_SCALE = 0.01
_GLOBAL_CANDIDATE_COUNT = 100
# Drawn around the best candidates so far, in each of _LOCAL_SEARCH_PASSES passes.
_LOCAL_CANDIDATE_COUNT = 120
_LOCAL_SEARCH_PASSES = 5


class BoostingSampler(Sampler):
    def __init__(self, context: SearchContext) -> None:
        learner, spec = context.learner, context.spec
        self._direction = learner.direction
        self._has_levels = bool(spec.search.levels)
        self._timer = context.timer
        self._boosting_space = BoostingSpace(
            context.search_space,
            spec.learner.fixed_params,
            learner.default_params,
            learner.parameter_aliases,
            learner.range_factors,
        )
        self._transform = self._boosting_space.transform
        self._hyperparameter_cache = HyperparameterCache()
        self._meta_features = compute_meta_features(learner.profile, learner.dataset)
        self._rate_schedule = LearningRateSchedule(
            self._boosting_space, spec.search.budget, self._meta_features.estimate_trial_seconds()
        )
        # Both are set for each proposal.
        self._time_cost_weight = _TIME_COST_WEIGHT
        self._penalty_weight = 1.0

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        sample_index = history.sample_index
        if sample_index == 1:
            # The defaults are pruned early on most tables, and a safeguard on those where the prior is wrong.
            yield self._boosting_space.default_params
        running_params = get_running_params(history)
        evaluations = history.get_evaluations()
        with self._timer.measure_activity("surrogate"):
            observations = self._collect_observations(evaluations, running_params)
            self._update_weights(sample_index, len(observations))
            tried_params = [observation.evaluation.params for observation in observations]
            tried_params += list(running_params.values())[:MAX_RUNNING_TRIALS]
            # The Gaussian process needs a point even before the first trial.
            tried_points = self._transform.encode_params(
                tried_params or [self._boosting_space.default_params]
            )
            surrogate = self._fit_surrogate(tried_points, compute_log_errors(observations, self._direction))
        with self._timer.measure_activity("acquisition"):
            best_evaluation = observations[0].evaluation if observations else None
            points = self._optimize_acquisition(surrogate, tried_points, sample_index, best_evaluation, rng)
        yield from map(search_space.decode, points)

    def _collect_observations(
        self, evaluations: list[Evaluation], running_trials: Container[int]
    ) -> list[Observation]:
        if self._has_levels:
            # Losses of different levels are not comparable, and every trial has the first level.
            evaluations = [evaluation for evaluation in evaluations if evaluation.stage == 1]
        else:
            # The early stages of a running trial do not predict its final loss.
            evaluations = [evaluation for evaluation in evaluations if evaluation.trial not in running_trials]
        return collect_observations(evaluations, self._direction, rank_by_stage=False)

    def _update_weights(self, sample_index: int, observation_count: int) -> None:
        width_factor = _WIDE_TABLE_TIME_COST_FACTOR if self._meta_features.is_wide else 1
        self._time_cost_weight = _TIME_COST_WEIGHT * width_factor / find_target_cycle(sample_index) ** 2
        # By observations and not by sample index, because many workers start many cycles before any result is in.
        self._penalty_weight = 1 / find_target_cycle(observation_count) ** 2

    def _predict_prior(self, points: Array) -> PriorPrediction:
        return self._boosting_space.predict_prior(points, self._meta_features, self._penalty_weight)

    def _fit_surrogate(self, points: Array, log_errors: Array) -> GaussianProcess:
        """Fit the residuals of the prior. The points after the first `len(log_errors)` are running trials."""
        prior = self._predict_prior(points)
        features = self._transform.compute_features(points)
        trends = prior.error_components / _RESIDUAL_SCALE
        residuals = log_errors - prior.log_error[: len(log_errors)] if len(log_errors) else np.zeros(1)
        observed_count = len(residuals)
        scale = math.hypot(_RESIDUAL_SCALE, residuals.std() / 2)

        cache = self._hyperparameter_cache
        if cache.should_refit(observed_count):
            cache.log_hyperparameters = None
        surrogate = GaussianProcess(
            features[:observed_count], residuals, cache.log_hyperparameters, trends[:observed_count], scale
        )
        cache.log_hyperparameters = surrogate.log_hyperparameters
        if observed_count == len(points):
            return surrogate
        # Imputing running trials with their predicted mean removes the uncertainty near them.
        imputed_residuals, _ = surrogate.predict(features[observed_count:], trends[observed_count:])
        targets = np.append(residuals, imputed_residuals)
        return GaussianProcess(features, targets, cache.log_hyperparameters, trends, scale)

    def _optimize_acquisition(
        self,
        surrogate: GaussianProcess,
        tried_points: Array,
        sample_index: int,
        best_evaluation: Evaluation | None,
        rng: np.random.Generator,
    ) -> Array:
        """Return candidates, best first: by predicted cost for a slow trial, by expected improvement otherwise."""

        def compute_negative_cost(points: Array) -> Array:
            return -self._predict_cost(surrogate, points)[0]

        cycle, is_slow = find_cycle(sample_index)
        slow_rate = self._rate_schedule.choose_rate(
            find_target_cycle(sample_index), True, best_evaluation, rng
        )
        points, acquisition_values = self._search_locally(tried_points, slow_rate, compute_negative_cost, rng)
        if not is_slow:
            # Optimized at the slow rate, because parameters that suit only the quick rate are of no use.
            compute_log_ei = partial(self._compute_log_ei, surrogate, points[:1])
            points, acquisition_values = self._search_locally(points[:1], slow_rate, compute_log_ei, rng)
            quick_rate = self._rate_schedule.choose_rate(cycle, False, best_evaluation, rng)
            points = self._boosting_space.replace_learning_rate(points, quick_rate)
        features = self._transform.compute_features(points)
        tried_features = self._transform.compute_features(tried_points)
        return points[select_candidates(acquisition_values, features, tried_features, is_noisy=True)]

    def _predict_cost(self, surrogate: GaussianProcess, points: Array) -> tuple[Array, Array]:
        """Return the log error plus the time cost, and the std of each point's difference from the first."""
        prior = self._predict_prior(points)
        residual, std = surrogate.predict_differences(
            self._transform.compute_features(points), prior.error_components / _RESIDUAL_SCALE
        )
        return prior.log_error + residual + self._time_cost_weight * prior.log_seconds, std

    def _compute_log_ei(self, surrogate: GaussianProcess, best_point: Array, points: Array) -> Array:
        """Compute the log expected improvement on `best_point`, without the uncertainty that they share with it."""
        mean, std = self._predict_cost(surrogate, np.vstack([best_point, points]))
        return compute_log_expected_improvement(mean[1:], std[1:], mean[0])

    def _search_locally(
        self,
        start_points: Array,
        learning_rate: float,
        compute_acquisition: Callable[[Array], Array],
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Return candidates at `learning_rate` and their acquisition values, in descending order."""
        transform = self._transform
        points, acquisition_values = start_points[:0], np.empty(0)
        # A step of zero only fills in the inactive parameters.
        completed_points = transform.perturb_points(start_points, np.zeros_like(start_points), rng)
        new_points = np.vstack([completed_points, transform.sample_points(_GLOBAL_CANDIDATE_COUNT, rng)])
        for _ in range(_LOCAL_SEARCH_PASSES + 1):
            new_points = self._boosting_space.replace_learning_rate(new_points, learning_rate)
            points = np.vstack([points, new_points])
            acquisition_values = np.append(acquisition_values, compute_acquisition(new_points))
            order = np.argsort(-acquisition_values)
            points, acquisition_values = points[order], acquisition_values[order]
            centers, steps = sample_local_steps(points, _LOCAL_CANDIDATE_COUNT, rng)
            new_points = transform.perturb_points(centers, steps, rng)
        return points, acquisition_values
