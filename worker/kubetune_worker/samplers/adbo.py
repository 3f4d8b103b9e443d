"""Asynchronous decentralized Bayesian optimization.

Each worker fits an extra-trees surrogate and samples its own exploration weight from [`lambda_min`, `lambda_max`].
"""

import math
from collections.abc import Iterator

import numpy as np

from kubetune_core.records import Evaluation, Params
from kubetune_core.spec.search import Adbo
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.samplers.sobol import SobolSampler
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.search_space.transform import Array, SearchSpaceTransform
from kubetune_worker.surrogates.extra_trees import ExtraTreesSurrogate

_GLOBAL_CANDIDATE_COUNT = 2000
# Drawn around the _CENTER_COUNT best evaluations.
_LOCAL_CANDIDATE_COUNT = 1000
_CENTER_COUNT = 5
_MAX_RUNNING_TRIALS = 128
_MAX_SELECTED_CANDIDATES = 20


def compute_log_losses(losses: Array) -> Array:
    """Normalize losses to (0, 1) and take the logarithm, which magnifies the differences among the best."""
    min_loss, loss_range = losses.min(), np.ptp(losses)
    margin = 0.001 * (loss_range or max(1.0, abs(min_loss)))
    log_losses: Array = np.log((losses - min_loss + margin) / (loss_range + 2 * margin))
    return log_losses


def generate_exploration_weights(settings: Adbo, rng: np.random.Generator) -> Iterator[float]:
    """Yield the weight of the standard deviation in each proposal of one worker. It decays periodically."""
    initial_weight = math.exp(rng.uniform(math.log(settings.lambda_min), math.log(settings.lambda_max)))
    while True:
        for step in range(settings.period):
            yield initial_weight * math.exp(-settings.decay * step)


class AdboSampler(Sampler):
    def __init__(self, context: SearchContext) -> None:
        self._settings = context.spec.search.adbo
        self._timer = context.timer
        self._sobol_sampler = SobolSampler(context)
        self._transform = SearchSpaceTransform(context.search_space)
        self._exploration_weights: Iterator[float] | None = None

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        if history.sample_index < (self._settings.start_points or 0):
            return self._sobol_sampler.sample_params(history, search_space, rng)
        evaluations = sorted(history.get_evaluations(), key=lambda evaluation: evaluation.loss_or_infinity)
        if not evaluations or evaluations[0].loss is None:
            return self._sobol_sampler.sample_params(history, search_space, rng)
        running_params = [
            trial.params
            for trial in history.get_unfinished_trials()
            if trial.params is not None and trial.rung_rank is None
        ]
        if self._exploration_weights is None:
            # Drawn from one trial's generator, so that it differs between workers and is still reproducible.
            self._exploration_weights = generate_exploration_weights(self._settings, rng)
        with self._timer.measure_activity("surrogate"):
            surrogate = self._fit_surrogate(evaluations, running_params, rng)
        with self._timer.measure_activity("acquisition"):
            points = self._sample_candidates(evaluations, rng)
            mean, std = surrogate.predict(self._transform.compute_features(points))
            order = np.argsort(mean - next(self._exploration_weights) * std)
        return map(search_space.decode, points[order[:_MAX_SELECTED_CANDIDATES]])

    def _fit_surrogate(
        self, ranked_evaluations: list[Evaluation], running_params: list[Params], rng: np.random.Generator
    ) -> ExtraTreesSurrogate:
        running_indices = rng.permutation(len(running_params))[:_MAX_RUNNING_TRIALS]
        running_params = [running_params[index] for index in running_indices]
        losses = [evaluation.loss for evaluation in ranked_evaluations if evaluation.loss is not None]
        # Failed evaluations, which are ranked last, get the worst loss.
        failure_losses = np.full(len(ranked_evaluations) - len(losses), losses[-1])
        targets = compute_log_losses(np.append(losses, failure_losses))
        # A random loss for each running trial keeps workers from sampling the same region. It is drawn on the log
        # scale, because on the original one nearly all draws would be poor and repel workers from the best region.
        imputed_targets = rng.uniform(targets.min(), targets.max(), len(running_params))
        evaluated_params = [evaluation.params for evaluation in ranked_evaluations]
        features = self._transform.compute_features(
            self._transform.encode_params(evaluated_params + running_params)
        )
        return ExtraTreesSurrogate(features, np.append(targets, imputed_targets), rng)

    def _sample_candidates(self, ranked_evaluations: list[Evaluation], rng: np.random.Generator) -> Array:
        transform = self._transform
        best_points = transform.encode_params(
            evaluation.params for evaluation in ranked_evaluations[:_CENTER_COUNT]
        )
        # Uniform draws alone are too sparse to refine a configuration in more than a few dimensions.
        centers = rng.choice(best_points, _LOCAL_CANDIDATE_COUNT)
        steps = rng.normal(size=centers.shape) * 10 ** rng.uniform(-2, -0.5, (_LOCAL_CANDIDATE_COUNT, 1))
        global_points = transform.sample_points(_GLOBAL_CANDIDATE_COUNT, rng)
        return np.vstack([global_points, transform.perturb_points(centers, steps, rng)])
