"""Asynchronous Hyperband: trials are assigned in turn to halving brackets that start at different stages."""

from bisect import bisect_right
from itertools import accumulate

from kubetune_core.records import TrialRecord
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.schedulers.halving import HalvingScheduler


def compute_bracket_sizes(stage_count: int, factor: int) -> list[int]:
    """Return how many trials start at each stage in one cycle, so that the brackets cost about the same."""
    sizes = []
    for halving_count in reversed(range(stage_count)):
        # Integer division that rounds up; a float would be inexact for a large power.
        sizes.append((stage_count * factor**halving_count + halving_count) // (halving_count + 1))
    return sizes


class HyperbandScheduler(HalvingScheduler):
    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        bracket_sizes = compute_bracket_sizes(len(context.stages), context.spec.search.budget.factor)
        self._bracket_ends = list(accumulate(bracket_sizes))

    def choose_first_stage(self, history: TrialHistory, trial: TrialRecord) -> int | None:
        return trial.stage or self._get_bracket(trial.number)

    def get_rung_key(self, trial_number: int, stage: int) -> str:
        # A trial that starts at a high stage has not been through a selection, so each bracket has its own rungs.
        return f"{self._get_bracket(trial_number)}/{stage}"

    def _get_bracket(self, trial_number: int) -> int:
        """Return the first stage of the trial's bracket."""
        return bisect_right(self._bracket_ends, trial_number % self._bracket_ends[-1]) + 1
