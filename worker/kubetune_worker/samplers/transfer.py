"""Hyperband's new configurations, from a surrogate that it shares with earlier runs (Valkov et al. 2018)."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from kubetune_core.records import Evaluation, Params
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.samplers.earlier_runs import TransferObservation, compute_effort
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.search_space.transform import Array, SearchSpaceTransform
from kubetune_worker.surrogates.ablr import AblrNetwork, BayesianLinearHead, TaskData
from kubetune_worker.surrogates.acquisition import compute_expected_improvement

_GLOBAL_CANDIDATE_COUNT = 1000
# Drawn around the best candidates so far, once for each of _LOCAL_STEP_SIZES.
_LOCAL_CANDIDATE_COUNT = 500
_LOCAL_STEP_SIZES = (0.15, 0.05)
_MAX_SELECTED_CANDIDATES = 20
_INITIAL_FIT_ITERATIONS = 60
_REFIT_ITERATIONS = 15
# The network is refitted at this sample index, and then each time the index has doubled.
_FIRST_REFIT_INDEX = 32
_MIN_EVALUATIONS = 5


def compute_normal_scores(losses: Sequence[float | None]) -> Array:
    """Map losses by rank to a standard normal distribution, which makes any metrics comparable. None is worst."""
    ranks = rankdata([np.inf if loss is None else loss for loss in losses])
    scores: Array = ndtri((ranks - 0.5) / len(ranks))
    return scores


class TransferSampler(Sampler):
    def __init__(self, context: SearchContext) -> None:
        self._timer = context.timer
        self._transform = SearchSpaceTransform(context.search_space)
        self._stage_efforts = np.array([compute_effort(stage) for stage in context.stages])
        rng = np.random.default_rng(context.spec.seed)
        self._source_tasks = [self._build_source_task(run, rng) for run in context.transfer_runs]
        input_count = self._source_tasks[0].inputs.shape[1]
        self._network = AblrNetwork(input_count, len(self._source_tasks) + 1, rng)
        # The mean of the weights of the earlier runs' heads.
        self._source_weights: Array | None = None
        self._next_refit_index = _FIRST_REFIT_INDEX

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        evaluations = history.get_evaluations()
        with self._timer.measure_activity("surrogate"):
            task = self._build_current_task(evaluations) if len(evaluations) >= _MIN_EVALUATIONS else None
            source_weights = self._refit_if_due(history.sample_index, task)
            head = None
            if task:
                # This run's head fits only the residuals of the earlier runs, so it needs few evaluations.
                basis = self._network.compute_basis(task.inputs)
                head = BayesianLinearHead.fit(basis, task.targets - basis @ source_weights)

        def select_best_points(points: Array) -> Array:
            # Predicted at the top stage, which decides the result and which every algorithm has.
            efforts = np.full(len(points), self._stage_efforts[-1])
            basis = self._network.compute_basis(self._build_inputs(points, efforts))
            source_mean = basis @ source_weights
            if task and head:
                residual, std = head.predict(basis)
                acquisition_values = compute_expected_improvement(
                    residual + source_mean, std, task.targets.min()
                )
            else:
                acquisition_values = -source_mean
            return points[np.argsort(-acquisition_values)[:_MAX_SELECTED_CANDIDATES]]

        with self._timer.measure_activity("acquisition"):
            best_points = select_best_points(self._transform.sample_points(_GLOBAL_CANDIDATE_COUNT, rng))
            # Uniform draws alone are rarely near the optimum in several dimensions at once.
            for step_size in _LOCAL_STEP_SIZES:
                centers = rng.choice(best_points, _LOCAL_CANDIDATE_COUNT)
                steps = rng.normal(0, step_size, centers.shape)
                local_points = self._transform.perturb_points(centers, steps, rng)
                best_points = select_best_points(np.vstack([best_points, local_points]))
        return map(search_space.decode, best_points)

    def _build_inputs(self, points: Array, efforts: Array) -> Array:
        """Scale features and log efforts to [-1, 1]. An effort outside this run's stages is clipped."""
        fidelities = np.interp(np.log(efforts), np.log(self._stage_efforts[[0, -1]]), [0, 1])
        inputs: Array = np.column_stack([self._transform.compute_features(points), fidelities])
        return 2 * inputs - 1

    def _build_source_task(self, run: list[TransferObservation], rng: np.random.Generator) -> TaskData:
        points = np.array([observation.point for observation in run], float)
        # Random values for the parameters that the run lacked teach the network that they had no effect there.
        points = np.where(np.isnan(points), self._transform.sample_points(len(run), rng), points)
        inputs = self._build_inputs(points, np.array([observation.effort for observation in run]))
        return TaskData(inputs, compute_normal_scores([observation.loss for observation in run]))

    def _build_current_task(self, evaluations: list[Evaluation]) -> TaskData:
        points = self._transform.encode_params(evaluation.params for evaluation in evaluations)
        efforts = self._stage_efforts[[evaluation.stage - 1 for evaluation in evaluations]]
        targets = compute_normal_scores([evaluation.loss for evaluation in evaluations])
        return TaskData(self._build_inputs(points, efforts), targets)

    def _refit_if_due(self, sample_index: int, current_task: TaskData | None) -> Array:
        """Fit the network if it is unfitted or outdated, and return the mean weights of the earlier runs' heads."""
        if self._source_weights is None or sample_index >= self._next_refit_index:
            iterations = _INITIAL_FIT_ITERATIONS if self._source_weights is None else _REFIT_ITERATIONS
            tasks = [*self._source_tasks, current_task] if current_task else self._source_tasks
            self._network.fit(tasks, iterations)
            heads = [
                BayesianLinearHead.fit(self._network.compute_basis(task.inputs), task.targets)
                for task in self._source_tasks
            ]
            self._source_weights = np.mean([head.weights for head in heads], axis=0)
            self._next_refit_index = max(_FIRST_REFIT_INDEX, 2 * sample_index)
        return self._source_weights
