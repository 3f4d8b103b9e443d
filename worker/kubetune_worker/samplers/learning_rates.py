"""The learning rates of the boosting sampler's trials: cycles of one slow trial and several quick ones.

A lower learning rate nearly always reduces the error a little, costs more rounds, and hardly changes the best values
of the other parameters. So quick trials explore those at a high rate, and a slow trial trains the best estimate.
"""

import math

import numpy as np

from kubetune_core.records import Evaluation
from kubetune_core.spec.search import Budget
from kubetune_worker.samplers.boosting_space import BoostingSpace

# The slow trial's rate is _INITIAL_SLOW_RATE / cycle ** _DECAY_EXPONENT.
_INITIAL_SLOW_RATE = 0.06
_DECAY_EXPONENT = 0.85
# The first cycle's rate grows with this power of the estimated trial duration: a large table needs an early result,
# and on a small one trials are cheap and noisy. The exponent shrinks in later cycles.
_DURATION_EXPONENT = 0.27
# The quick trials' rate over the slow one's. At a higher ratio they would favor more regularization than it needs.
_QUICK_RATE_FACTOR = 3
# The product of the learning rate and the rounds at which the score peaks on a medium-sized table.
_TYPICAL_RATE_TIMES_ROUNDS = 12


def find_cycle(sample_index: int) -> tuple[int, bool]:
    """Return a trial's cycle, counted from 1, and whether it is the slow trial. Cycles start at 0, 5, 14, 27, ..."""
    cycle = (1 + math.isqrt(8 * sample_index + 9)) // 4
    return cycle, sample_index + 1 == cycle * (2 * cycle - 1)


def find_target_cycle(sample_index: int) -> int:
    """Return the cycle whose slow trial a trial optimizes for. For a quick trial that is the next cycle."""
    cycle, is_slow = find_cycle(sample_index)
    return cycle if is_slow else cycle + 1


class LearningRateSchedule:
    def __init__(self, space: BoostingSpace, budget: Budget, trial_seconds: float) -> None:
        """`trial_seconds` is the estimated duration of a trial, or NaN if it is unknown."""
        self._space = space
        self._min_rounds = budget.min or 1
        self._max_rounds = budget.max or 1
        self._trial_seconds = 1 if math.isnan(trial_seconds) else trial_seconds

    def choose_rate(
        self, cycle: int, is_slow: bool, best_evaluation: Evaluation | None, rng: np.random.Generator
    ) -> float:
        if self._max_rounds <= _QUICK_RATE_FACTOR * self._min_rounds:
            # The rounds cannot adapt to the rate, so the rate must match the rounds. Quick trials vary it.
            rate = _TYPICAL_RATE_TIMES_ROUNDS / self._max_rounds
            if best_evaluation and cycle > 1:
                rate = self._space.get_learning_rate(best_evaluation.params)
            rate = max(rate, 1e-9)
            return rate if is_slow else rate * math.exp(rng.normal())
        rate = _INITIAL_SLOW_RATE / math.pow(cycle, _DECAY_EXPONENT)
        rate *= math.pow(self._trial_seconds, _DURATION_EXPONENT / cycle)
        if not is_slow:
            rate *= _QUICK_RATE_FACTOR
        return max(min(rate, self._space.default_learning_rate), self._estimate_min_rate(best_evaluation))

    def _estimate_min_rate(self, best_evaluation: Evaluation | None) -> float:
        """Estimate the lowest rate that converges within the maximum rounds, from the best trial's rounds."""
        if best_evaluation is None or best_evaluation.state == "failed":
            return _TYPICAL_RATE_TIMES_ROUNDS / self._max_rounds
        rounds = best_evaluation.budget or 0
        if rounds <= self._min_rounds:
            return 0
        best_rate = self._space.get_learning_rate(best_evaluation.params)
        if rounds >= self._max_rounds:
            # It ran out of rounds, so its rate was too low.
            return best_rate * 1.25
        return best_rate * (rounds / self._max_rounds)
