"""The interfaces of a terminator and of a criterion on the search's progress."""

from abc import ABC, abstractmethod

from kubetune_core.records import Evaluation
from kubetune_core.state.experiment import ExperimentRecord, StageInfo
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.progress import SearchProgress
from kubetune_worker.history.trial_history import TrialHistory


class Terminator(ABC):
    """Decides from the history alone, and writes nothing. `Study` applies its decisions."""

    # Whether it reads `TrialHistory.progress`.
    needs_progress = False

    @abstractmethod
    def check_termination(self, history: TrialHistory) -> StopDecision | None:
        """Called when a worker joins the search, and after each of its evaluations."""

    def merge_state(self, experiment: ExperimentRecord) -> ExperimentRecord:
        """Return the record with the state that other workers should see, or the same object if it has it."""
        return experiment


class StopCriterion(ABC):
    """A condition on the summary of the whole log. `ProgressTerminator` decides when it takes effect."""

    @abstractmethod
    def check_progress(self, progress: SearchProgress) -> StopDecision | None: ...

    def load_state(self, history: TrialHistory, progress: SearchProgress) -> None:  # noqa: B027 (optional)
        """Called before `check_progress`, to read what other workers have shared through `merge_state`."""

    def merge_state(self, experiment: ExperimentRecord) -> ExperimentRecord:
        """See `Terminator.merge_state`."""
        return experiment


def is_at_full_fidelity(evaluation: Evaluation | None, stages: list[StageInfo]) -> bool:
    """Return whether `evaluation` used as much data and as many seeds as the last stage."""
    if evaluation is None:
        return False
    stage, last_stage = stages[evaluation.stage - 1], stages[-1]
    return (stage.data_fraction, stage.seeds) == (last_stage.data_fraction, last_stage.seeds)
