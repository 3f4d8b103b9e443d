"""Automatic termination (Makarova et al. 2022): stop once the possible improvement is below the noise."""

import math

import numpy as np

from kubetune_core.records import Evaluation
from kubetune_core.state.experiment import ConvergenceCheck, ExperimentRecord
from kubetune_core.state.states import StopReason
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.progress import MIN_RESULT_COUNT, SearchProgress, compute_cv_standard_error
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.metrics.units import compute_magnitude
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.search_space.transform import SearchSpaceTransform
from kubetune_worker.surrogates.gaussian_process import GaussianProcess
from kubetune_worker.terminators.base import StopCriterion

_STATE_KEY = "converged"
# The probability that the confidence bounds do not hold.
_DELTA = 0.1
_RANDOM_POINT_COUNT = 2000
# The next check is due after this fraction of further results, so the number of checks grows logarithmically.
_GROWTH_FRACTION = 0.1
# Pruned results have no score, but they belong to the worse half, which the model omits anyway.
_MIN_SCORED_COUNT = 10
_NO_FOLDS_MESSAGE = (
    "spec.stop.converged: true needs a score for each fold, and this learner gives one number; "
    "return a list of fold scores, or set a tolerance, such as converged: 0.001"
)

# A stage, and its number of results.
_Position = tuple[int, int]


def compute_beta(parameter_count: int, result_count: int) -> float:
    return 2 / 5 * math.log(parameter_count * result_count**2 * math.pi**2 / (6 * _DELTA))


def compute_regret_bound(
    search_space: SearchSpace, evaluations: list[Evaluation], rng: np.random.Generator
) -> float:
    """Return an upper bound on how much lower than the best of `evaluations` any configuration's loss is."""
    losses = np.array([evaluation.loss for evaluation in evaluations])
    if np.ptp(losses) == 0:
        return 0.0
    transform = SearchSpaceTransform(search_space)
    observed = transform.compute_features(transform.encode_params(each.params for each in evaluations))
    sampled = transform.compute_features(transform.sample_points(_RANDOM_POINT_COUNT, rng))
    # The squares of losses near 1e200 would overflow.
    magnitude = compute_magnitude(losses)
    mean, std = GaussianProcess(observed, losses / magnitude).predict(np.vstack([observed, sampled]))
    half_width = math.sqrt(compute_beta(len(search_space), len(evaluations))) * std
    lowest_upper_bound = (mean + half_width)[: len(evaluations)].min()
    return magnitude * float(lowest_upper_bound - (mean - half_width).min())


class ConvergenceCriterion(StopCriterion):
    """The workers share their latest check, so that each one is computed about once."""

    def __init__(self, context: SearchContext, tolerance: float | None) -> None:
        """Without a `tolerance`, the threshold is the standard error of the best result's folds."""
        self._context = context
        self._tolerance = tolerance
        self._checked_position: _Position = (0, 0)
        self._latest_check: ConvergenceCheck | None = None

    def load_state(self, history: TrialHistory, progress: SearchProgress) -> None:
        if not _is_due(_find_position(progress), self._checked_position):
            return
        experiment = history.get_experiment()
        if shared_position := self._get_shared_position(experiment):
            self._checked_position, self._latest_check = shared_position, experiment.convergence[-1]

    def check_progress(self, progress: SearchProgress) -> StopDecision | None:
        if not self._tolerance and progress.incumbent and not progress.incumbent.folds:
            return StopDecision(StopReason.BAD_INPUT, _NO_FOLDS_MESSAGE, is_failure=True)
        position = _find_position(progress)
        if position and _is_due(position, self._checked_position):
            self._checked_position, self._latest_check = position, self._compute_check(progress, *position)
        check = self._latest_check
        if check is None or check.bound >= check.threshold:
            return None
        threshold_name = "the tolerance" if self._tolerance else "the noise of cross-validation"
        return StopDecision(
            StopReason.CONVERGED,
            f"the bound on any further gain, {check.bound:.3g}, is below the threshold, "
            f"{check.threshold:.3g}, which is {threshold_name}",
        )

    def merge_state(self, experiment: ExperimentRecord) -> ExperimentRecord:
        shared_position = self._get_shared_position(experiment) or (0, 0)
        if self._latest_check is None or not _is_due(self._checked_position, shared_position):
            return experiment
        state = {_STATE_KEY: [*self._checked_position, self._tolerance]}
        return experiment.replace(
            convergence=[*experiment.convergence, self._latest_check],
            strategy_state=experiment.strategy_state | state,
        )

    def _get_shared_position(self, experiment: ExperimentRecord) -> _Position | None:
        match experiment.strategy_state.get(_STATE_KEY):
            # A check with another tolerance has another threshold.
            case [int() as stage, int() as result_count, tolerance] if tolerance == self._tolerance:
                return stage, result_count
        return None

    def _compute_check(self, progress: SearchProgress, stage: int, result_count: int) -> ConvergenceCheck:
        context = self._context
        best_half = progress.best_by_stage[stage][: max(MIN_RESULT_COUNT, result_count // 2)]
        rng = np.random.default_rng([context.spec.seed, stage, result_count])
        with context.timer.measure_activity("surrogate"):
            bound = compute_regret_bound(context.search_space, best_half, rng)
        threshold = self._tolerance or compute_cv_standard_error(best_half[0].folds)
        return ConvergenceCheck(seconds=progress.seconds, stage=stage, bound=bound, threshold=threshold)


def _find_position(progress: SearchProgress) -> _Position | None:
    """Return the position of the highest stage that has enough results for a check."""
    positions = [
        (stage, series.result_count)
        for stage, series in progress.series_by_stage.items()
        if series.result_count >= MIN_RESULT_COUNT and series.scored_count >= _MIN_SCORED_COUNT
    ]
    return max(positions, default=None)


def _is_due(position: _Position | None, checked_position: _Position) -> bool:
    stage, result_count = checked_position
    return position is not None and position >= (stage, round(result_count * (1 + _GROWTH_FRACTION)))
