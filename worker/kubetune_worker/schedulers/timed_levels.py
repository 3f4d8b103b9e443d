"""Run the levels one after another: all workers stay at a level until it times out or stops improving."""

import math

from pydantic import Field

from kubetune_core.records import Evaluation, Record, RungRank, TrialRecord
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import ExperimentRecord, StageInfo
from kubetune_core.state.states import StopReason
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.progress import MIN_RESULT_COUNT, SearchProgress
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.schedulers.base import Decision, Promotion, Scheduler, StageFactory, build_level_stages

_STATE_KEY = "level"
# Promoted trials may use this fraction of a level's time or stagnation limit. New trials get the rest.
_PROMOTED_FRACTION = 0.5


class _LevelState(Record):
    level: int = 1
    # The search's running time at the start of the level.
    start_seconds: float = Field(default=0.0, alias="began")
    # The number of the previous level's best trial.
    best_trial: int | None = Field(default=None, alias="leader")


def _get_state(experiment: ExperimentRecord) -> _LevelState:
    return _LevelState.model_validate(experiment.strategy_state.get(_STATE_KEY, {}))


class TimedLevelScheduler(Scheduler):
    stops_early = True
    needs_progress = True

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self._levels = context.spec.search.levels
        self._stagnation_limit = max(MIN_RESULT_COUNT, 8 * len(context.search_space))
        # The level in the record that this worker's latest claim was conditional on.
        self._level = 1

    @staticmethod
    def build_stages(spec: Spec, create_stage: StageFactory) -> list[StageInfo]:
        return build_level_stages(spec, create_stage)

    def choose_first_stage(self, history: TrialHistory, trial: TrialRecord) -> int | None:
        stage = trial.stage or self._level
        # A trial is dropped if its level ended while it was queued.
        return stage if stage >= self._level else None

    def handle_result(self, history: TrialHistory, trial: TrialRecord, result: RungRank) -> Decision:
        # A level's best result may arrive just after the promotions.
        is_best = result.rank == 0 and not result.failed
        if is_best and self.get_current_stage(history.get_experiment()) > result.stage:
            return Decision.REQUEUE
        return Decision.STOP

    def get_current_stage(self, experiment: ExperimentRecord) -> int:
        return _get_state(experiment).level

    def check_stage(
        self, history: TrialHistory, experiment: ExperimentRecord
    ) -> Promotion | StopDecision | None:
        state = _get_state(experiment)
        self._level = state.level
        if (progress := history.progress) is None:
            return None
        if (end_reason := self._find_end_reason(history, progress, state)) is None:
            return None
        # However slow the previous level's best trial is, it must get a result at this level.
        for trial in history.get_unfinished_trials():
            if trial.number == state.best_trial and not trial.rung_rank:
                return None
        if state.level == len(self._levels):
            return StopDecision(StopReason.LEVELS_FINISHED, f"the last level {end_reason}")
        if not progress.series_by_stage[state.level].scored_count:
            return StopDecision(StopReason.LEVEL_FAILED, f"no trial of level {state.level} gave a score")
        return self._plan_promotion(history, experiment)

    def plan_final_promotion(self, history: TrialHistory, experiment: ExperimentRecord) -> Promotion | None:
        if _get_state(experiment).level == len(self._levels):
            return None
        return self._plan_promotion(history, experiment)

    def _find_end_reason(
        self, history: TrialHistory, progress: SearchProgress, state: _LevelState
    ) -> str | None:
        series = progress.series_by_stage[state.level]
        time_limit = self._levels[state.level - 1].time_limit
        stagnant_count = series.result_count
        if series.scored_count:
            if time_limit and progress.seconds - state.start_seconds >= time_limit:
                return "reached its time limit"
            stagnant_count -= series.find_last_significant_improvement().result_count
        if stagnant_count < self._stagnation_limit:
            return None
        # The first results of many workers are only the fastest ones, so each should have had two trials.
        if stagnant_count < 2 * len(history.get_statistics().live_workers):
            return None
        return "stopped improving"

    def _plan_promotion(self, history: TrialHistory, experiment: ExperimentRecord) -> Promotion | None:
        level = _get_state(experiment).level
        statistics = history.get_statistics()
        result_count = statistics.stages[level].evaluation_count if level in statistics.stages else 0
        promoted = self._select_promoted(history, level, result_count, len(statistics.live_workers) or 1)
        if not promoted:
            return None
        start_seconds = max(statistics.seconds, history.progress.seconds if history.progress else 0.0)
        new_state = _LevelState(level=level + 1, start_seconds=start_seconds, best_trial=promoted[0].trial)
        previous_state = experiment.strategy_state.get(_STATE_KEY)
        return Promotion(promoted, level + 1, _STATE_KEY, previous_state, new_state.model_dump())

    def _select_promoted(
        self, history: TrialHistory, level: int, result_count: int, worker_count: int
    ) -> list[Evaluation]:
        """Return the best evaluations of `level`, as many as leave time for new trials at the next level."""
        current_level, next_level = self._levels[level - 1], self._levels[level]
        max_count = min(
            math.ceil(result_count / self.context.spec.search.budget.factor),
            max(worker_count, round(_PROMOTED_FRACTION * self._stagnation_limit)),
        )
        cost_ratio = (next_level.data_fraction * next_level.seeds) / (
            current_level.data_fraction * current_level.seeds
        )
        remaining_seconds = _PROMOTED_FRACTION * worker_count * (next_level.time_limit or math.inf)
        promoted: list[Evaluation] = []
        for evaluation in history.get_ranked_evaluations(str(level), max_count):
            remaining_seconds -= cost_ratio * evaluation.seconds
            if evaluation.loss is None or (len(promoted) >= worker_count and remaining_seconds < 0):
                break
            promoted.append(evaluation)
        return promoted
