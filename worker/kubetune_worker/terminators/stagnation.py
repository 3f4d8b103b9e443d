"""Criteria for a search that no longer improves: `stop.stagnation`, and the default plateau criterion."""

from dataclasses import dataclass

from kubetune_core.state.states import StopReason
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.progress import MIN_RESULT_COUNT, SearchProgress
from kubetune_worker.terminators.base import StopCriterion

_MIN_PLATEAU_RESULT_COUNT, _MIN_RESULTS_PER_PARAMETER = 50, 10
# The last improvement must lie within this first fraction of the search. Without folds there is no estimate of the
# noise, so the criterion waits longer.
_FRACTION_WITH_FOLDS, _FRACTION_WITHOUT_FOLDS = 1 / 2, 1 / 4


@dataclass(frozen=True)
class StagnationCriterion(StopCriterion):
    """Met after `result_limit` results without a new incumbent, at the highest stage that has enough results."""

    result_limit: int

    def check_progress(self, progress: SearchProgress) -> StopDecision | None:
        min_count = min(self.result_limit, MIN_RESULT_COUNT)
        stages = [
            stage for stage, series in progress.series_by_stage.items() if series.result_count >= min_count
        ]
        stage = max(stages, default=0)
        stagnant_count = progress.counts_since_incumbent[stage]
        if stagnant_count < self.result_limit:
            return None
        at_stage = f" at stage {stage}" if len(progress.series_by_stage) > 1 else ""
        message = f"{stagnant_count:,} consecutive results{at_stage} did not improve on the best"
        return StopDecision(StopReason.STAGNATION, message)


@dataclass(frozen=True)
class PlateauCriterion(StopCriterion):
    """The default criterion. It has no fixed limit: the later the last improvement came, the longer it waits."""

    parameter_count: int

    def check_progress(self, progress: SearchProgress) -> StopDecision | None:
        overall, incumbent = progress.overall, progress.incumbent
        min_count = max(_MIN_PLATEAU_RESULT_COUNT, _MIN_RESULTS_PER_PARAMETER * self.parameter_count)
        if incumbent is None or overall.result_count < min_count:
            return None
        # Under halving, cheap results accumulate while the high stages still have few.
        high_stage_count = sum(
            series.result_count
            for stage, series in progress.series_by_stage.items()
            if stage >= incumbent.stage
        )
        if high_stage_count < MIN_RESULT_COUNT:
            return None
        improvement = overall.find_last_significant_improvement()
        fraction = _FRACTION_WITH_FOLDS if incumbent.folds else _FRACTION_WITHOUT_FOLDS
        if improvement.result_count > fraction * overall.result_count:
            return None
        if improvement.seconds > fraction * overall.seconds:
            return None
        stagnant_count = overall.result_count - improvement.result_count
        message = (
            f"the last {stagnant_count:,} of {overall.result_count:,} results gave no significant improvement"
        )
        return StopDecision(StopReason.PLATEAU, message)
