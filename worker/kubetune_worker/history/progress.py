"""A summary of the whole log, updated one evaluation at a time, for terminators and timed levels."""

import math
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from statistics import median, pstdev
from typing import NamedTuple

from kubetune_core.records import Evaluation

# A stage with fewer results than this is no basis for stopping.
MIN_RESULT_COUNT = 20
MAX_BEST_COUNT = 100
# An improvement is significant above this fraction of the folds' standard error or, without folds, of the
# total improvement so far.
_NOISE_FRACTION, _IMPROVEMENT_FRACTION = 0.1, 0.001


def compute_cv_standard_error(fold_scores: list[float]) -> float:
    """Return the standard error of a cross-validation score, corrected for the overlap of the training sets."""
    fold_count = len(fold_scores)
    if fold_count < 2:
        return 0.0
    return math.sqrt(1 / fold_count + 1 / (fold_count - 1)) * pstdev(fold_scores)


class Improvement(NamedTuple):
    """A new best evaluation, with the result count and the training time of its series at that point."""

    evaluation: Evaluation
    result_count: int
    seconds: float


class ResultSeries:
    """The count and the training time of some evaluations, and each one that was the best so far."""

    def __init__(self) -> None:
        self.result_count = 0
        self.scored_count = 0
        self.seconds = 0.0
        # Of the highest fidelity only, since losses of different fidelities are not comparable.
        self.improvements: list[Improvement] = []
        self._early_losses: list[float] = []

    @property
    def best(self) -> Evaluation | None:
        return self.improvements[-1].evaluation if self.improvements else None

    def add_evaluation(self, evaluation: Evaluation, is_new: bool) -> bool:
        """Return whether `evaluation` is the new best. If not `is_new`, it updates a result already counted."""
        self.seconds += evaluation.seconds
        if is_new:
            self.result_count += 1
        if evaluation.loss is None or (sort_key := evaluation.sort_key) is None:
            return False
        if is_new:
            self.scored_count += 1
        best = self.best
        if best and evaluation.fidelity_index < best.fidelity_index:
            return False
        if best and evaluation.fidelity_index > best.fidelity_index:
            self.improvements, self._early_losses = [], []
        if len(self._early_losses) < MIN_RESULT_COUNT:
            self._early_losses.append(evaluation.loss)
        if best and (best_key := best.sort_key) and sort_key >= best_key:
            return False
        self.improvements.append(Improvement(evaluation, self.result_count, self.seconds))
        return True

    def find_last_significant_improvement(self) -> Improvement:
        """Return the first improvement whose loss is not significantly above the best loss."""
        best = self.improvements[-1].evaluation
        if best.folds:
            tolerance = _NOISE_FRACTION * compute_cv_standard_error(best.folds)
        else:
            tolerance = _IMPROVEMENT_FRACTION * (median(self._early_losses) - best.loss_or_infinity)
        # The losses descend, and bisect needs ascending keys.
        index = bisect_left(
            self.improvements,
            -best.loss_or_infinity - tolerance,
            key=lambda improvement: -improvement.evaluation.loss_or_infinity,
        )
        return self.improvements[index]


class SearchProgress:
    def __init__(self, final_stage: int | None = None) -> None:
        """With `final_stage`, lower stages are intermediate reports, and each trial is one result of that stage."""
        self._final_stage = final_stage
        self._counted_trials: set[int] = set()
        self.evaluation_count = 0
        self.overall = ResultSeries()
        self.series_by_stage: defaultdict[int, ResultSeries] = defaultdict(ResultSeries)
        # Best first.
        self.best_by_stage: defaultdict[int, list[Evaluation]] = defaultdict(list)
        # By stage, the number of results after the incumbent.
        self.counts_since_incumbent: Counter[int] = Counter()
        # The search's running time at the latest result.
        self.seconds = 0.0

    @property
    def incumbent(self) -> Evaluation | None:
        return self.overall.best

    def add_evaluation(self, evaluation: Evaluation) -> None:
        stage = self._final_stage or evaluation.stage
        is_new = evaluation.trial not in self._counted_trials
        if evaluation.stage < stage:
            self._counted_trials.add(evaluation.trial)
        self.evaluation_count += 1
        self.seconds = evaluation.at
        self.series_by_stage[stage].add_evaluation(evaluation, is_new)
        if self.overall.add_evaluation(evaluation, is_new):
            self.counts_since_incumbent.clear()
        elif is_new:
            self.counts_since_incumbent[stage] += 1
        if evaluation.loss is None:
            return
        best_evaluations = self.best_by_stage[stage]
        if not is_new:
            best_evaluations[:] = [other for other in best_evaluations if other.trial != evaluation.trial]
        insort(best_evaluations, evaluation, key=lambda other: other.loss_or_infinity)
        del best_evaluations[MAX_BEST_COUNT:]
