"""Early stopping on the mean learning curve of several folds.

It selects one round count for all folds, since a separate count for each fold would overfit the noise.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from kubetune_worker.metrics import compute_remaining_error
from kubetune_worker.pruners.thresholds import PruningThresholds

# Scoring costs about as much as a round, so each step is a fifth larger than the previous one.
_STEPS_PER_TRIPLING = 6
# When pruning, an improvement below this fraction of the remaining error is not progress.
_MIN_RELATIVE_IMPROVEMENT = 0.003
# A low learning rate aims at small improvements, so except under halving the fraction is at most this times the rate.
_MIN_RELATIVE_IMPROVEMENT_PER_RATE = 0.025
# Until the learning rate times the round count reaches this, improvements come mostly from averaging trees.
_WARMUP_LENGTH = 2.5

# For each step, the round count and the best mean score up to it.
LearningCurve = list[tuple[int, float]]


def generate_eval_steps(min_rounds: int, max_rounds: int) -> Iterator[int]:
    """Yield geometrically increasing round counts from `min_rounds` to `max_rounds`."""
    round_count, step_index = min_rounds, 0
    while round_count < max_rounds:
        yield round_count
        while (next_count := round(min_rounds * 3 ** (step_index / _STEPS_PER_TRIPLING))) <= round_count:
            step_index += 1
        round_count = next_count
    yield max_rounds


@dataclass
class EarlyStopping:
    """The state of one learning curve. Implements the learners' `CurveMonitor` protocol."""

    min_rounds: int
    max_rounds: int
    # -1 where higher scores are better.
    loss_sign: int
    learning_rate: float
    thresholds: PruningThresholds | None = None
    # The rounds of the previous stage. The trial was promoted with them, so it does not stop within them.
    completed_rounds: int = 0

    best_scores: list[float] = field(default_factory=list, init=False)
    best_budget: int = field(default=0, init=False)
    _curve: LearningCurve = field(default_factory=list, init=False)
    _best_mean: float = field(default=0.0, init=False)
    # The latest step whose improvement counted as progress.
    _progress_rounds: int = field(default=0, init=False)
    _progress_mean: float = field(default=0.0, init=False)

    def generate_steps(self) -> Iterator[int]:
        return generate_eval_steps(self.min_rounds, self.max_rounds)

    def report(self, budget: int, fold_scores: list[float]) -> None:
        mean, is_first = fmean(fold_scores), not self._curve
        if is_first or self.loss_sign * mean < self.loss_sign * self._best_mean:
            self.best_scores, self.best_budget, self._best_mean = fold_scores, budget, mean
        if is_first or self.loss_sign * (self._progress_mean - mean) > self._get_min_improvement(mean):
            self._progress_rounds, self._progress_mean = budget, mean
        self._curve.append((budget, self._best_mean))

    def should_stop(self) -> bool:
        return self._may_stop() and (self._has_plateaued() or self.should_prune())

    def should_prune(self) -> bool:
        if self.thresholds is None or self.thresholds.incumbent is None or not self._may_stop():
            return False
        change = 0.0 if self._has_plateaued() else self._extrapolate_change(self.thresholds)
        if change is None:
            return False
        predicted_scores = [score + change for score in self.best_scores]
        return self.thresholds.incumbent.is_significantly_worse(predicted_scores)

    def _may_stop(self) -> bool:
        round_count = self._curve[-1][0]
        return round_count > self.completed_rounds or round_count >= self.max_rounds

    def _has_plateaued(self) -> bool:
        # A curve changes on a scale of 1 / learning rate. When pruning, a long one gets just one more step.
        max_scale = 200 if self.thresholds and not self.thresholds.incumbent_budget else 60
        rate_window = min(max(3 / self.learning_rate, 10), max_scale)
        length_window = self._progress_rounds / (6 if self.thresholds else 4)
        return self._curve[-1][0] - self._progress_rounds >= max(rate_window, length_window)

    def _get_min_improvement(self, score: float) -> float:
        if self.thresholds is None:
            return 0.0
        fraction = _MIN_RELATIVE_IMPROVEMENT
        if not self.thresholds.incumbent_budget:
            fraction = min(fraction, _MIN_RELATIVE_IMPROVEMENT_PER_RATE * self.learning_rate)
        return fraction * compute_remaining_error(score, self.loss_sign)

    def _extrapolate_change(self, thresholds: PruningThresholds) -> float | None:
        """Estimate optimistically how the score will change, from its change over the latest half of the rounds.

        Returns None while the curve is too short.
        """
        round_count, score = self._curve[-1]
        first_half = [point for point in self._curve if 2 * point[0] <= round_count]
        if not first_half:
            return None
        earlier_count, earlier_score = first_half[-1]
        max_budget = thresholds.max_budget or round_count
        if not thresholds.incumbent_budget:
            # Linear, for as many rounds as a curve at this learning rate may need.
            remaining_rounds = min(
                max_budget - round_count, max(1.5 * round_count, 6 / self.learning_rate - round_count)
            )
            return (score - earlier_score) / (round_count - earlier_count) * remaining_rounds
        horizon = min(max(3 * round_count, thresholds.incumbent_budget, max_budget / 4), max_budget)
        # The improvements of the warmup decay, and do not predict the later ones.
        is_warming_up = round_count < _WARMUP_LENGTH / self.learning_rate < horizon
        growth = max(_estimate_growth(self._curve), 1 if is_warming_up else 0.5)
        doublings = math.log(horizon / round_count, round_count / earlier_count)
        return (score - earlier_score) * sum(
            min(doublings - index, 1) * growth ** (index + 1) for index in range(math.ceil(doublings))
        )


def _estimate_growth(curve: LearningCurve) -> float:
    """Return the factor by which the improvement grows when the rounds double. For a straight line it is 2."""
    span = min(_STEPS_PER_TRIPLING, len(curve) - 1) // 2
    if span == 0:
        return 2
    points = [curve[-1 - span * offset] for offset in (2, 1, 0)]
    earlier_slope, later_slope = (
        (end_score - start_score) / math.log(end_rounds / start_rounds)
        for (start_rounds, start_score), (end_rounds, end_score) in pairwise(points)
    )
    if not earlier_slope:
        return 2
    return float(min((later_slope / earlier_slope) ** math.log(4, points[2][0] / points[0][0]), 2))
