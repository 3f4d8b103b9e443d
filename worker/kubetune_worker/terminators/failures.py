"""Fail the experiment when its first trials show that the learner cannot work."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from kubetune_core.records import Evaluation
from kubetune_core.state.states import StopReason
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.terminators.base import Terminator

# The number of first trials that must all fail with the same error, and with any errors.
SAME_ERROR_LIMIT, ANY_ERROR_LIMIT = 8, 50
_MAX_INSPECTED_EVALUATIONS = 1000


class FailureTerminator(Terminator):
    def __init__(self) -> None:
        self._has_incumbent = False

    def check_termination(self, history: TrialHistory) -> StopDecision | None:
        latest = history.latest_evaluation
        if self._has_incumbent or latest is None or latest.state != "failed":
            return None
        if history.get_incumbent():
            self._has_incumbent = True
            return None
        # By trial number, because fast failures arrive while a slow success is still running.
        by_number = {evaluation.trial: evaluation for evaluation in history.iterate_evaluations()}
        for limit in (SAME_ERROR_LIMIT, ANY_ERROR_LIMIT):
            first_evaluations = [by_number[number] for number in range(limit) if number in by_number]
            failures = [evaluation for evaluation in first_evaluations if evaluation.error]
            have_same_error = len({failure.error for failure in failures}) == 1
            if len(failures) == limit and (have_same_error or limit == ANY_ERROR_LIMIT):
                message = f"the first {limit} trials all failed: {find_most_common_error(failures)}"
                return StopDecision(StopReason.LEARNER_FAILED, message, is_failure=True)
        return None


def find_most_common_error(evaluations: Iterable[Evaluation]) -> str | None:
    """Return the most common error, followed by the traceback or the output of one trial that had it."""
    inspected = islice(evaluations, _MAX_INSPECTED_EVALUATIONS)
    failures = [evaluation for evaluation in inspected if evaluation.error]
    if not failures:
        return None
    [(error, _)] = Counter(failure.error for failure in failures).most_common(1)
    detail = next(failure.detail for failure in failures if failure.error == error)
    return f"{error}\n{detail}" if detail else error
