"""The default sampler for learners other than boosting: expected improvement under a Gaussian process."""

from collections.abc import Iterator

import numpy as np

from kubetune_core.records import Params
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.samplers.observations import (
    MAX_RUNNING_TRIALS,
    collect_observations,
    get_running_params,
    warp_losses,
)
from kubetune_worker.samplers.sobol import SobolSampler
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.search_space.transform import Array, SearchSpaceTransform
from kubetune_worker.surrogates.acquisition import (
    compute_log_expected_improvement,
    sample_local_steps,
    select_candidates,
)
from kubetune_worker.surrogates.gaussian_process import GaussianProcess, HyperparameterCache

_LOCAL_CANDIDATE_COUNT = 300
_GLOBAL_CANDIDATE_COUNT = 100
_MIN_OBSERVATIONS = 4
# Running trials are imputed with this quantile of the targets, which keeps other workers away from them.
_RUNNING_TRIAL_QUANTILE = 0.3


class AutoSampler(Sampler):
    """Proposes the learner's defaults, then a few Sobol points, and then the maxima of the acquisition function."""

    def __init__(self, context: SearchContext) -> None:
        self._learner = context.learner
        self._timer = context.timer
        self._has_stages = len(context.stages) > 1
        self._transform = SearchSpaceTransform(context.search_space)
        self._sobol_sampler = SobolSampler(context)
        self._hyperparameter_cache = HyperparameterCache()
        self._initial_sample_count = min(len(context.search_space) + 3, 12)
        self._has_proposed_defaults = False

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        if not self._has_proposed_defaults:
            # Every worker proposes them. The study skips them if another trial has had them.
            self._has_proposed_defaults = True
            yield search_space.find_nearest_params(self._learner.default_params)
        if history.sample_index >= self._initial_sample_count:
            yield from map(search_space.decode, self._optimize_acquisition(history, rng))
        yield from self._sobol_sampler.sample_params(history, search_space, rng)

    def _optimize_acquisition(self, history: TrialHistory, rng: np.random.Generator) -> list[Array]:
        """Return points by descending expected improvement, or none if the history cannot support a model."""
        transform = self._transform
        evaluations = history.get_evaluations()
        with self._timer.measure_activity("surrogate"):
            observations = collect_observations(evaluations, self._learner.direction, self._has_stages)
            targets = warp_losses(np.array([observation.loss for observation in observations]))
        if len(observations) < _MIN_OBSERVATIONS or targets is None:
            return []
        running_params = list(get_running_params(history).values())[:MAX_RUNNING_TRIALS]
        with self._timer.measure_activity("surrogate"):
            observed_points = transform.encode_params(
                observation.evaluation.params for observation in observations
            )
            observed_features = transform.compute_features(observed_points)
            running_features = transform.compute_features(transform.encode_params(running_params))
            surrogate = self._fit_surrogate(observed_features, targets, running_features)
        with self._timer.measure_activity("acquisition"):
            centers, steps = sample_local_steps(observed_points, _LOCAL_CANDIDATE_COUNT, rng)
            local_points = transform.perturb_points(centers, steps, rng)
            points = np.vstack([local_points, transform.sample_points(_GLOBAL_CANDIDATE_COUNT, rng)])
            features = transform.compute_features(points)
            best_loss = surrogate.predict(observed_features)[0].min()
            mean, std = surrogate.predict(features)
            acquisition_values = compute_log_expected_improvement(mean, std, best_loss)
            # A learner that supports pruning cross-validates, so its scores are noisy.
            is_noisy = self._learner.supports_pruning
            return list(points[select_candidates(acquisition_values, features, observed_features, is_noisy)])

    def _fit_surrogate(self, features: Array, targets: Array, running_features: Array) -> GaussianProcess:
        cache = self._hyperparameter_cache
        if cache.should_refit(len(targets)):
            cache.log_hyperparameters = GaussianProcess(features, targets).log_hyperparameters
        imputed_targets = np.full(len(running_features), np.quantile(targets, _RUNNING_TRIAL_QUANTILE))
        return GaussianProcess(
            np.vstack([features, running_features]),
            np.append(targets, imputed_targets),
            cache.log_hyperparameters,
        )
