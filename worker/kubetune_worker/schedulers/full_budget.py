"""Give each trial the maximum budget in one stage. Early stopping decides how much of it is used."""

from kubetune_core.records import RungRank, TrialRecord
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import StageInfo
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.schedulers.base import (
    Decision,
    Scheduler,
    StageFactory,
    build_level_stages,
    build_top_stage,
)


class FullBudgetScheduler(Scheduler):
    stops_early = True

    @staticmethod
    def build_stages(spec: Spec, create_stage: StageFactory) -> list[StageInfo]:
        return build_level_stages(spec, create_stage) or [build_top_stage(spec, create_stage)]

    def handle_result(self, history: TrialHistory, trial: TrialRecord, result: RungRank) -> Decision:
        return Decision.STOP
