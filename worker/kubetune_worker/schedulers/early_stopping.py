"""The default scheduler for boosting. No trial stops because of its rank: its learning curve decides."""

import math
from itertools import pairwise

from kubetune_core.records import RungRank, TrialRecord
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import StageInfo
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.schedulers.base import Decision, Scheduler, StageFactory
from kubetune_worker.schedulers.halving import HalvingScheduler
from kubetune_worker.search_space.learning_rate import get_learning_rate

# From this many rounds up, two extra stages lie between distant rungs, since a gain counts only once it is reported.
_MIN_SUBDIVIDED_ROUNDS = 80
# A trial whose learning rate is at most this fraction of the incumbent's is likely to become the incumbent.
_LOWER_RATE_FRACTION = 0.8


class EarlyStoppingScheduler(Scheduler):
    stops_early = True

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self.final_stage = len(context.stages)

    @staticmethod
    def build_stages(spec: Spec, create_stage: StageFactory) -> list[StageInfo]:
        rung_budgets = [stage.budget or 0 for stage in HalvingScheduler.build_stages(spec, create_stage)]
        budgets = set(rung_budgets)
        for low, high in pairwise(rung_budgets):
            if low >= _MIN_SUBDIVIDED_ROUNDS and high > 2 * low:
                ratio = math.cbrt(high / low)
                budgets |= {round(low * ratio), round(low * ratio**2)}
        return [create_stage(budget, rung_budgets[-1]) for budget in sorted(budgets)]

    def choose_first_stage(self, history: TrialHistory, trial: TrialRecord) -> int | None:
        """Start a likely incumbent at the incumbent's budget, so that it reports its gains before it ends.

        Any other trial starts at the last stage, where its first fold alone usually suffices to prune it.
        """
        if trial.stage:
            return trial.stage
        if (incumbent := history.get_incumbent()) is None:
            return 1
        stages = self.context.stages
        if get_learning_rate(trial.params or {}) > _LOWER_RATE_FRACTION * get_learning_rate(incumbent.params):
            return len(stages)
        lower_stages = [stage for stage in stages[:-1] if (stage.budget or 0) < (incumbent.budget or 0)]
        return len(lower_stages) + 1

    def handle_result(self, history: TrialHistory, trial: TrialRecord, result: RungRank) -> Decision:
        if result.failed or result.stage >= len(self.context.stages):
            return Decision.STOP
        return Decision.CONTINUE
