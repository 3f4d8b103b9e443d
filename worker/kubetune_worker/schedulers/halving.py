"""Asynchronous successive halving, in its stopping variant: a trial continues at once or stops permanently."""

from kubetune_core.errors import InputError
from kubetune_core.records import RungRank, TrialRecord
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import StageInfo
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.schedulers.base import Decision, Scheduler, StageFactory, build_level_stages


class HalvingScheduler(Scheduler):
    is_halving = True

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        # Every level has the maximum budget, so early stopping must choose how much of it to use.
        self.stops_early = bool(context.spec.search.levels)

    @staticmethod
    def build_stages(spec: Spec, create_stage: StageFactory) -> list[StageInfo]:
        if spec.search.levels:
            return build_level_stages(spec, create_stage)
        budget = spec.search.budget
        if not budget.min or not budget.max:
            raise InputError(
                f"spec.search.budget: algorithm {spec.search.algorithm} needs min and max for this learner, "
                "or else search.levels"
            )
        rung_budgets = [budget.min]
        while rung_budgets[-1] < budget.max:
            rung_budgets.append(min(rung_budgets[-1] * budget.factor, budget.max))
        return [create_stage(rung_budget, budget.max) for rung_budget in rung_budgets]

    def choose_first_stage(self, history: TrialHistory, trial: TrialRecord) -> int | None:
        return trial.stage or 1

    def handle_result(self, history: TrialHistory, trial: TrialRecord, result: RungRank) -> Decision:
        if result.failed or result.stage >= len(self.context.stages):
            return Decision.STOP
        promoted_count = max(result.rung_size // self.context.spec.search.budget.factor, 1)
        return Decision.CONTINUE if result.rank < promoted_count else Decision.STOP
