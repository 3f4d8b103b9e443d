"""The loops that score a configuration's folds and ask the request's stopping criteria whether to continue."""

import math
from collections.abc import Callable

from kubetune_worker.learners.base import EvaluationError, EvaluationRequest, FoldScores


def score_folds(
    score_fold: Callable[[int], float], fold_count: int, request: EvaluationRequest
) -> FoldScores:
    """Call `score_fold` with each fold's index, until the criteria prune the evaluation."""
    criteria, start_time = request.stopping_criteria, request.timer.clock()
    scores: list[float] = []
    for fold_index in range(fold_count):
        if scores and criteria and criteria.should_prune(scores, request.timer.clock() - start_time):
            return FoldScores(scores, request.budget, is_pruned=True)
        request.raise_if_cancelled()
        scores.append(score_fold(fold_index))
        if not math.isfinite(scores[-1]):
            raise EvaluationError(f"the score is {scores[-1]}")
    return FoldScores(scores, request.budget)


def score_learning_curves(
    score_fold: Callable[[int, int], float],
    fold_count: int,
    request: EvaluationRequest,
    *,
    loss_sign: int,
    learning_rate: float,
    completed_budget: int = 0,
) -> FoldScores:
    """Train all folds in steps, and return their scores at the best step.

    When pruning, the first fold is trained alone, and each further fold is added only if the trial is not pruned.

    Args:
        score_fold: Takes a fold's index and a round count, and returns that fold's score after so many rounds. It
            may be called with the same arguments again, so it should cache its results.
        completed_budget: The rounds that all folds were trained for at the previous stage.
    """
    budget, criteria = request.budget, request.stopping_criteria
    assert budget
    if criteria is None:
        return FoldScores([score_fold(index, budget) for index in range(fold_count)], budget)
    active_count = 1 if criteria.is_pruning else fold_count
    while True:
        monitor = criteria.create_curve_monitor(budget, loss_sign, learning_rate, completed_budget)
        has_stopped = False
        for round_count in monitor.generate_steps():
            monitor.report(round_count, [score_fold(index, round_count) for index in range(active_count)])
            if monitor.should_stop():
                has_stopped = True
                break
        scores = FoldScores(monitor.best_scores, monitor.best_budget, is_final=has_stopped)
        if active_count == fold_count:
            return scores
        if monitor.should_prune() or criteria.should_prune(scores.folds):
            return scores._replace(is_pruned=True)
        active_count += 1
