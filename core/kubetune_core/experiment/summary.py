"""Summarize an experiment: the content of `result.json`, and the source of every status display."""

from typing import Literal, get_args

from pydantic import Field

from kubetune_core.experiment.kinds import BestTrialSummary as BestTrialSummary
from kubetune_core.experiment.kinds import get_experiment_kind
from kubetune_core.federation.summary import FederationSummary
from kubetune_core.records import Activity, Evaluation, Params, Record, Statistics
from kubetune_core.spec.learner import Direction, LearnerDisplay
from kubetune_core.state.experiment import ConvergenceCheck, DataProfile, ExperimentRecord, FinalResult, Plan
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import Storage


class BaselineSummary(Record):
    """The holdout score of the learner with its default parameters."""

    holdout: float
    gain_interval: tuple[float, float] | None = None


class StageSummary(Record):
    stage: int
    budget: int | None
    data_fraction: float
    seeds: int
    evaluations: int
    mean_seconds: float


class IncumbentSummary(Record):
    seconds: float
    score: float | None
    holdout: float | None
    budget: int | None
    params: Params


class Summary(Record):
    """The field names are the keys of `result.json`, so they cannot change."""

    name: str
    # Stopped is never stored: a reader reports it for a run that has not ended and has no process.
    state: ExperimentState | Literal["Stopped"]
    stop_reason: str | None
    message: str | None
    algorithm: str
    learner: str
    metric: str | None
    direction: Direction | None
    best: BestTrialSummary | None
    fixed_params: Params
    baseline: BaselineSummary | None
    trials: int
    evaluations: int
    failures: int
    seconds: float
    seconds_left: float | None
    worker_seconds: float
    workers_alive: int
    warnings: list[str]
    configs_per_minute: float
    utilization: float
    time_shares: dict[Activity, float]
    data: DataProfile | None
    stages: list[StageSummary]
    incumbents: list[IncumbentSummary]
    convergence: list[ConvergenceCheck]
    federation: FederationSummary | None
    # The versions of the libraries that determine the scores.
    versions: dict[str, str] = {}
    # For status displays. It is not written to `result.json`.
    display: LearnerDisplay = Field(default=LearnerDisplay(), exclude=True, repr=False)


def read_summary(storage: Storage) -> Summary:
    return build_summary(storage.get_experiment(), storage.get_statistics(), storage.get_incumbents())


def read_model_summary(storage: Storage) -> Summary:
    """Read the summary that describes the saved model. See `build_model_summary`."""
    return build_model_summary(storage.get_experiment(), storage.get_statistics(), storage.get_incumbents())


def build_model_summary(
    record: ExperimentRecord, statistics: Statistics, incumbents: list[Evaluation]
) -> Summary:
    """Build the summary whose `best` is the trial of the saved model, even if a later trial scored better."""
    result, incumbent = record.final_result, statistics.incumbent
    saved_evaluation = result.best_evaluation if result and result.model_artifact else None
    if saved_evaluation is None or incumbent is None or saved_evaluation == incumbent:
        return build_summary(record, statistics, incumbents)
    summary = build_summary(record, statistics.replace(incumbent=saved_evaluation), incumbents)
    warning = (
        f"Trial {incumbent.trial} scores better than the saved model's trial {saved_evaluation.trial}, "
        "but its model is not saved until the run finishes."
    )
    return summary.replace(warnings=[*summary.warnings, warning])


def build_summary(record: ExperimentRecord, statistics: Statistics, incumbents: list[Evaluation]) -> Summary:
    """Build the summary without reading the storage.

    A status display can pass no `incumbents`. The cost then depends only on the numbers of stages and workers.
    """
    plan = record.plan
    spec = plan.spec if plan else record.spec
    progress = get_experiment_kind(record.spec).get_progress(record, statistics)
    seconds_by_activity = {
        activity: sum(report.seconds.get(activity, 0.0) for report in statistics.workers.values())
        for activity in get_args(Activity)
    }
    worker_seconds = sum(seconds_by_activity.values())
    time_fractions = {
        activity: seconds / (worker_seconds or 1) for activity, seconds in seconds_by_activity.items()
    }
    return Summary(
        name=record.name,
        state=record.state,
        stop_reason=record.stop_reason,
        message=record.message,
        algorithm=spec.search.algorithm,
        learner=spec.learner.type,
        metric=spec.metric,
        direction=spec.learner.direction,
        best=progress.best,
        fixed_params=spec.learner.fixed_params,
        baseline=_summarize_baseline(record.final_result),
        trials=progress.trial_count,
        evaluations=progress.evaluation_count,
        failures=progress.failure_count,
        seconds=statistics.seconds,
        seconds_left=_compute_seconds_left(record, statistics.seconds),
        worker_seconds=worker_seconds,
        workers_alive=progress.live_worker_count,
        warnings=_collect_warnings(record),
        configs_per_minute=60 * progress.trial_count / statistics.seconds if statistics.seconds else 0.0,
        utilization=time_fractions["learner"],
        time_shares=time_fractions,
        data=plan.data if plan else None,
        stages=_summarize_stages(plan, statistics) if plan else [],
        incumbents=[_summarize_incumbent(evaluation) for evaluation in incumbents],
        convergence=record.convergence,
        federation=progress.federation,
        versions=plan.identity.libraries if plan and plan.identity else {},
        display=_get_display(record),
    )


def get_time_limit(record: ExperimentRecord) -> float | None:
    """Return `stop.time`, or the default limit for a search that nothing else would stop."""
    return get_experiment_kind(record.spec).get_time_limit(record.spec)


def _compute_seconds_left(record: ExperimentRecord, elapsed_seconds: float) -> float | None:
    time_limit = get_time_limit(record)
    if time_limit is None or record.stop_reason:
        return None
    return max(0.0, time_limit - elapsed_seconds)


def _get_display(record: ExperimentRecord) -> LearnerDisplay:
    display = record.plan.display if record.plan else record.spec.learner.get_display(task=None)
    if get_experiment_kind(record.spec).saves_learner_model(record.spec):
        return display
    return display.model_copy(update={"can_predict": False})


def _collect_warnings(record: ExperimentRecord) -> list[str]:
    warnings: list[str] = []
    if record.plan and record.plan.data:
        warnings += record.plan.data.warnings
    if record.plan:
        warnings += record.plan.warnings
    if record.final_result:
        warnings += record.final_result.warnings
    return warnings


def _summarize_baseline(result: FinalResult | None) -> BaselineSummary | None:
    if result is None or result.baseline is None:
        return None
    return BaselineSummary(holdout=result.baseline, gain_interval=result.gain_interval)


def _summarize_incumbent(evaluation: Evaluation) -> IncumbentSummary:
    return IncumbentSummary(
        seconds=evaluation.at,
        score=evaluation.score,
        holdout=evaluation.holdout,
        budget=evaluation.budget,
        params=evaluation.params,
    )


def _summarize_stages(plan: Plan, statistics: Statistics) -> list[StageSummary]:
    summaries = []
    for number, stage in enumerate(plan.stages, start=1):
        totals = statistics.stages.get(number)
        summaries.append(
            StageSummary(
                stage=number,
                budget=stage.budget,
                data_fraction=stage.data_fraction,
                seeds=stage.seeds,
                evaluations=totals.evaluation_count if totals else 0,
                mean_seconds=totals.seconds / totals.evaluation_count if totals else 0.0,
            )
        )
    return summaries
