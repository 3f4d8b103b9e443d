"""End the search when a criterion on its progress still holds after the running trials have finished."""

from kubetune_core.records import TrialRecord
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.terminators.base import StopCriterion, Terminator, is_at_full_fidelity


class ProgressTerminator(Terminator):
    needs_progress = True

    def __init__(self, context: SearchContext, criteria: list[StopCriterion]) -> None:
        self._stages = context.stages
        self._criteria = criteria
        # The numbers of the trials that were unfinished when a criterion began to hold, and still are.
        self._awaited_trials: set[int] | None = None

    def check_termination(self, history: TrialHistory) -> StopDecision | None:
        if (progress := history.progress) is None:
            return None
        decisions = []
        for criterion in self._criteria:
            criterion.load_state(history, progress)
            if decision := criterion.check_progress(progress):
                decisions.append(decision)
        if decisions and decisions[0].is_failure:
            return decisions[0]
        if not decisions or not is_at_full_fidelity(progress.incumbent, self._stages):
            self._awaited_trials = None
            return None
        # Fast trials finish first and the best are often slow, so the running ones may still refute the criterion.
        running = {
            trial.number for trial in history.get_unfinished_trials() if not self._has_final_result(trial)
        }
        self._awaited_trials = running if self._awaited_trials is None else self._awaited_trials & running
        # The last awaited result may have arrived after the log was read.
        if self._awaited_trials or history.get_incumbent() != progress.incumbent:
            return None
        return decisions[0]

    def merge_state(self, experiment: ExperimentRecord) -> ExperimentRecord:
        for criterion in self._criteria:
            experiment = criterion.merge_state(experiment)
        return experiment

    def _has_final_result(self, trial: TrialRecord) -> bool:
        rank = trial.rung_rank
        return rank is not None and (rank.failed or rank.stage == len(self._stages))
