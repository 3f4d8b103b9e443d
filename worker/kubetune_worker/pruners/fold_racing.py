"""Fold racing: prune a trial whose first folds are significantly worse than those of a reference result."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from kubetune_core.records import Evaluation
from kubetune_core.spec.learner import get_loss_sign
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.metrics.units import compute_magnitude
from kubetune_worker.pruners.criteria import PruningCriteria
from kubetune_worker.pruners.thresholds import PruningThresholds, ReferenceScores

# The fold noise is estimated from this many results whose rank is near that of the reference.
_NEIGHBOR_COUNT = 8
# A fraction of the folds' spread. The best results are often similar, and agree more than a new trial will.
_MIN_NOISE_FRACTION = 0.15
# Thresholds change less as a rung grows, so they are cached until its size has grown by this factor.
_CACHE_GROWTH_FACTOR = 1.05


class FoldRacingPruner:
    def __init__(
        self, context: SearchContext, *, stops_early: bool, is_halving: bool, fidelity_indexes: Sequence[int]
    ) -> None:
        """The keyword arguments describe the scheduler.

        Args:
            stops_early: Whether learning curves stop early even without `search.prune`.
            is_halving: Whether only the best `1 / search.budget.factor` of a rung is promoted.
            fidelity_indexes: The fidelity index of each stage.
        """
        self._context = context
        self._stops_early = stops_early
        self._is_halving = is_halving
        self._fidelity_indexes = fidelity_indexes
        # By rung key: the rung's size when the thresholds were computed, and the thresholds.
        self._cache: dict[str, tuple[int, PruningThresholds]] = {}
        self._cached_incumbent_count = 0

    def get_criteria(self, history: TrialHistory, rung_key: str, stage: int) -> PruningCriteria | None:
        """Return the criteria for an evaluation at the one-based `stage`, or None if it must run to its end."""
        context = self._context
        search = context.spec.search
        # With several seeds a reference is a mean over them, which one seed's scores cannot be compared with.
        if search.prune and context.learner.supports_pruning and context.stages[stage - 1].seeds <= 1:
            return PruningCriteria(search.budget.min, self._get_thresholds(history, rung_key, stage))
        return PruningCriteria(search.budget.min) if self._stops_early else None

    def _get_thresholds(self, history: TrialHistory, rung_key: str, stage: int) -> PruningThresholds:
        if history.own_incumbent_count != self._cached_incumbent_count:
            self._cache.clear()
            self._cached_incumbent_count = history.own_incumbent_count
        rung_size = history.get_rung_size(rung_key)
        if rung_key not in self._cache or rung_size > _CACHE_GROWTH_FACTOR * self._cache[rung_key][0]:
            self._cache[rung_key] = rung_size, self._compute_thresholds(history, rung_key, stage)
        return self._cache[rung_key][1]

    def _compute_thresholds(self, history: TrialHistory, rung_key: str, stage: int) -> PruningThresholds:
        stages, incumbent = self._context.stages, history.get_incumbent()
        incumbent_scores = cutoff_scores = incumbent_budget = None
        if (
            incumbent
            and incumbent.fidelity_index == self._fidelity_indexes[stage - 1] == self._fidelity_indexes[-1]
        ):
            neighbors = [
                evaluation
                for key in {rung_key, incumbent.rung_key}
                for evaluation in history.get_ranked_evaluations(key, _NEIGHBOR_COUNT)
            ]
            incumbent_scores = self._build_reference(incumbent, neighbors)
        if stage == len(stages):
            cutoff_scores = incumbent_scores
        elif self._is_halving:
            cutoff_scores = self._find_promotion_cutoff(history, rung_key)
        if self._is_halving:
            incumbent_budget = incumbent.budget if incumbent else stages[0].budget
        penalty_per_second = self._context.spec.search.penalties.cost
        return PruningThresholds(
            cutoff_scores, incumbent_scores, stages[-1].budget, incumbent_budget, penalty_per_second
        )

    def _find_promotion_cutoff(self, history: TrialHistory, rung_key: str) -> ReferenceScores | None:
        """Return the scores of the worst result that the rung would promote after one more trial."""
        factor = self._context.spec.search.budget.factor
        promoted_count = max((history.get_rung_size(rung_key) + 1) // factor, 1)
        neighbors = history.get_ranked_evaluations(
            rung_key, min(promoted_count, _NEIGHBOR_COUNT), max(promoted_count - _NEIGHBOR_COUNT, 0)
        )
        return self._build_reference(neighbors[-1], neighbors) if neighbors else None

    def _build_reference(self, evaluation: Evaluation, neighbors: list[Evaluation]) -> ReferenceScores | None:
        if evaluation.loss is None or not evaluation.folds:
            return None
        folds_by_trial = {
            other.trial: other.folds for other in [*neighbors, evaluation] if other.state == "complete"
        }
        scores = np.array([folds_by_trial[trial] for trial in sorted(folds_by_trial)])
        # The squares of scores near 1e200 would overflow.
        magnitude = compute_magnitude(scores)
        learner = self._context.learner
        noise = magnitude * estimate_fold_noise(scores / magnitude, learner.prior_fold_noise)
        penalty = evaluation.loss - learner.to_loss(fmean(evaluation.folds))
        return ReferenceScores(evaluation.folds, get_loss_sign(learner.direction), noise, penalty)


def estimate_fold_noise(scores: np.ndarray, prior_fold_noise: float = 1.0) -> float:
    """Estimate the standard deviation of the difference between two trials on one fold.

    Args:
        scores: One row for each trial and one column for each fold.
        prior_fold_noise: The fraction of the folds' spread that is returned for fewer than 3 trials.
    """
    trial_count, fold_count = scores.shape
    spread = float(scores.std(axis=1, ddof=1).mean())
    if trial_count < 3:
        return prior_fold_noise * spread or math.inf
    residuals = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
    noise = math.sqrt(2 * np.sum(residuals**2) / ((trial_count - 1) * (fold_count - 1)))
    return max(noise, _MIN_NOISE_FRACTION * spread)
