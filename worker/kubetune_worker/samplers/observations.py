"""The training data of the Gaussian process samplers: one loss per trial, whatever stage it reached."""

import math
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from kubetune_core.records import Evaluation, Params
from kubetune_core.spec.learner import Direction, get_loss_sign
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.metrics import compute_remaining_error
from kubetune_worker.search_space.transform import Array

# A Gaussian process takes cubic time, so it sees only the best, the latest, the first and some running trials.
_MAX_BEST_TRIALS = 60
_MAX_LATEST_TRIALS = 25
_MAX_FIRST_TRIALS = 15
MAX_RUNNING_TRIALS = 32
# Log errors are capped at this much above their median.
_MAX_LOG_ERROR_ABOVE_MEDIAN = 0.3


class Observation(NamedTuple):
    evaluation: Evaluation
    # An estimate for a pruned trial, and infinite for a failed one.
    loss: float


def get_running_params(history: TrialHistory) -> dict[int, Params]:
    """Return the configurations of the unfinished trials, by trial number."""
    return {trial.number: trial.params for trial in history.get_unfinished_trials() if trial.params}


def collect_observations(
    evaluations: list[Evaluation], direction: Direction, rank_by_stage: bool
) -> list[Observation]:
    """Return a bounded number of observations, one for the last stage of each trial, best first.

    If `rank_by_stage`, losses of different stages are not comparable. Then a later stage is better, and each
    observation's loss is its rank.
    """
    by_trial = {e.trial: e for e in sorted(evaluations, key=lambda evaluation: evaluation.stage)}
    observations = _estimate_losses(list(by_trial.values()), get_loss_sign(direction))

    def get_sort_key(observation: Observation) -> tuple[bool, int, float, int]:
        stage = observation.evaluation.stage if rank_by_stage else 0
        return math.isinf(observation.loss), -stage, observation.loss, observation.evaluation.trial

    observations = _subsample_observations(sorted(observations, key=get_sort_key))
    if rank_by_stage:
        return [Observation(observation.evaluation, rank) for rank, observation in enumerate(observations)]
    return observations


def _estimate_losses(evaluations: list[Evaluation], loss_sign: int) -> list[Observation]:
    """Pair each evaluation with its loss. That of a pruned one is extrapolated from its first folds."""
    complete_evaluations = sorted(
        (evaluation for evaluation in evaluations if evaluation.state == "complete"),
        key=lambda evaluation: evaluation.loss_or_infinity,
    )

    @cache
    def compute_score_offset(fold_count: int, best_count: int) -> float:
        """Average the penalized score minus the mean of the first `fold_count` folds over the best trials."""
        offsets = [
            (evaluation.score or 0) - fmean(evaluation.folds[:fold_count])
            for evaluation in complete_evaluations[:best_count]
        ]
        return fmean(offsets) if offsets else 0

    def estimate_loss(evaluation: Evaluation) -> float:
        if evaluation.state != "pruned":
            return evaluation.loss_or_infinity
        # It lost to the best trial. If it looked better than that one, its neighbors would be sampled forever.
        return max(
            loss_sign * (fmean(evaluation.folds) + compute_score_offset(len(evaluation.folds), best_count))
            for best_count in (1, 10)
        )

    return [Observation(evaluation, estimate_loss(evaluation)) for evaluation in evaluations]


def _subsample_observations(ranked_observations: list[Observation]) -> list[Observation]:
    """Keep the best observations, and of the remaining ones the first and the latest, in the same order."""
    best, remaining = ranked_observations[:_MAX_BEST_TRIALS], ranked_observations[_MAX_BEST_TRIALS:]
    trial_numbers = sorted(observation.evaluation.trial for observation in remaining)
    kept_numbers = {*trial_numbers[:_MAX_FIRST_TRIALS], *trial_numbers[-_MAX_LATEST_TRIALS:]}
    return best + [observation for observation in remaining if observation.evaluation.trial in kept_numbers]


def compute_log_errors(observations: list[Observation], direction: Direction) -> Array:
    """Compute the logarithm of each error relative to the best one. Outliers and failures are capped."""
    losses = np.array([observation.loss for observation in observations])
    if not np.isfinite(losses).any():
        return np.zeros_like(losses)
    best_loss, loss_sign = losses.min(), get_loss_sign(direction)
    best_error = compute_remaining_error(loss_sign * best_loss, loss_sign) or 1e-4
    log_errors = np.log1p((losses - best_loss) / best_error)
    cap = np.median(log_errors[np.isfinite(log_errors)]) + _MAX_LOG_ERROR_ABOVE_MEDIAN
    capped_log_errors: Array = np.minimum(log_errors, cap)
    return capped_log_errors


def warp_losses(losses: Array) -> Array | None:
    """Log-transform losses, so that outliers do not hide differences among the best. None if all are equal."""
    finite_losses = losses[np.isfinite(losses)]
    if not len(finite_losses) or finite_losses.min() == losses.max():
        return None
    failure_loss = finite_losses.max() + (np.ptp(finite_losses) or 1)
    regrets = np.minimum(losses, failure_loss) - finite_losses.min()
    warped_losses: Array = np.log(regrets + (np.median(regrets) or regrets.max()) / 2)
    return warped_losses
