"""The interface of a scheduler. Stages are numbered from 1."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from pydantic import JsonValue

from kubetune_core.records import Evaluation, RungRank, TrialRecord
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import ExperimentRecord, StageInfo
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.trial_history import TrialHistory

# The learner's stage for a budget, given the maximum budget. A learner may turn a budget into a data fraction.
StageFactory = Callable[[int | None, int | None], StageInfo]


class Decision(Enum):
    """What happens to a trial after a result."""

    CONTINUE = "continue"  # with the next stage, on the same worker
    STOP = "stop"
    REQUEUE = "requeue"  # from the start, on any worker, at `Scheduler.get_current_stage`


class Promotion(NamedTuple):
    """A request to queue trials for a higher stage and to change the scheduler's shared state, exactly once."""

    # The trials to queue, best first. All are of one rung.
    evaluations: list[Evaluation]
    stage: int
    # An entry of `ExperimentRecord.strategy_state`. The promotion applies only while it is `previous_state`.
    state_key: str
    previous_state: JsonValue
    new_state: JsonValue


class Scheduler(ABC):
    """Decides from the history alone, and writes nothing. `Study` applies its decisions."""

    # Whether a learner that supports early stopping may end an evaluation before the stage's budget.
    stops_early = False
    # Whether only a fraction of each rung continues.
    is_halving = False
    # Whether it reads `TrialHistory.progress`.
    needs_progress = False
    # Set if every trial aims at this one stage, and the stages below it are only intermediate reports.
    final_stage: int | None = None

    def __init__(self, context: SearchContext) -> None:
        self.context = context
        fidelities = [(stage.data_fraction, stage.seeds) for stage in context.stages]
        distinct_fidelities = list(dict.fromkeys(fidelities))
        # By zero-based stage. Scores are comparable only between stages with the same index.
        self.fidelity_indexes = [distinct_fidelities.index(fidelity) for fidelity in fidelities]

    @staticmethod
    @abstractmethod
    def build_stages(spec: Spec, create_stage: StageFactory) -> list[StageInfo]:
        """Return the stages for a spec whose defaults are filled in."""

    @abstractmethod
    def handle_result(self, history: TrialHistory, trial: TrialRecord, result: RungRank) -> Decision:
        """Decide from the rank of the trial's latest evaluation. A worker that retries the trial asks again."""

    def choose_first_stage(self, history: TrialHistory, trial: TrialRecord) -> int | None:
        """Return the stage of a trial that has no result yet, or None to drop it."""
        return 1

    def get_rung_key(self, trial_number: int, stage: int) -> str:
        """Return the key of the evaluations that compete with this one for promotion."""
        return str(stage)

    def get_current_stage(self, experiment: ExperimentRecord) -> int:
        """Return the stage at which `Decision.REQUEUE` queues a trial."""
        return 1

    def check_stage(
        self, history: TrialHistory, experiment: ExperimentRecord
    ) -> Promotion | StopDecision | None:
        """Called before each claim, with the record that the claim is conditional on."""
        return None

    def plan_final_promotion(self, history: TrialHistory, experiment: ExperimentRecord) -> Promotion | None:
        """Called when no trial is running and no new one may start. Without a promotion the search ends."""
        return None


def build_top_stage(spec: Spec, create_stage: StageFactory) -> StageInfo:
    return create_stage(spec.search.budget.max, spec.search.budget.max)


def build_level_stages(spec: Spec, create_stage: StageFactory) -> list[StageInfo]:
    """Return one stage for each of `search.levels`, all with the maximum budget."""
    budget = build_top_stage(spec, create_stage).budget
    return [
        StageInfo(budget=budget, data_fraction=level.data_fraction, seeds=level.seeds)
        for level in spec.search.levels
    ]
