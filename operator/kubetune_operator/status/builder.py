"""Build an experiment's status from an observation and the previous status."""

from typing import Any, Literal, NamedTuple

from kubetune_core.experiment.summary import Summary
from kubetune_core.kube.names import Manifest, build_worker_selector, format_selector
from kubetune_core.kube.problems import Problem
from kubetune_core.kube.status import (
    BestTrial,
    Condition,
    ConditionType,
    PartyStatus,
    Reason,
    StageStatus,
    Status,
    StatusState,
    WorkerCounts,
)
from kubetune_operator.status.observation import Observation

MAX_WARNING_COUNT = 20

_STATE_BY_CONDITION_TYPE = {
    ConditionType.SUSPENDED: StatusState.SUSPENDED,
    ConditionType.SUCCEEDED: StatusState.SUCCEEDED,
    ConditionType.FAILED: StatusState.FAILED,
}


class _ConditionValue(NamedTuple):
    status: Literal["True", "False"]
    reason: str
    message: str = ""


def build_status(experiment: Manifest, observation: Observation, timestamp: str) -> Status:
    """Build the new status. Without a summary, the search's statistics keep their previous values.

    Args:
        timestamp: The `lastTransitionTime` of the conditions whose status changes.
    """
    previous = Status.from_manifest(experiment)
    generation = experiment["metadata"]["generation"]
    state, cause = _determine_state(observation, previous)

    conditions = []
    for condition_type, value in _evaluate_conditions(observation, state, cause).items():
        previous_condition = previous.find_condition(condition_type)
        # Without the storage it is unknown whether an edit has reopened the search, so the generation is kept.
        is_unknown = (
            condition_type in (ConditionType.SUCCEEDED, ConditionType.FAILED)
            and observation.storage_problem is not None
            and previous.is_terminal
        )
        if previous_condition and is_unknown:
            conditions.append(previous_condition)
            continue
        transition_time = timestamp
        if previous_condition and previous_condition.status == value.status:
            transition_time = previous_condition.last_transition_time
        conditions.append(
            Condition(
                type=condition_type,
                status=value.status,
                reason=value.reason,
                message=observation.sanitize_message(value.message),
                observed_generation=generation,
                last_transition_time=transition_time,
            )
        )

    fields: dict[str, Any] = {
        "observed_generation": generation,
        "state": state,
        "reason": cause.reason if cause else None,
        "message": observation.sanitize_message(cause.message) if cause and cause.message else None,
        "conditions": conditions,
        "workers": WorkerCounts(
            requested=observation.requested_replicas,
            ready=observation.ready_replicas,
            summary=f"{observation.ready_replicas}/{observation.requested_replicas}",
            selector=format_selector(build_worker_selector(experiment)),
        ),
    }
    if observation.summary:
        fields |= _build_search_fields(observation.summary, observation)
    return previous.model_copy(update=fields)


def _determine_state(observation: Observation, previous: Status) -> tuple[StatusState, Problem | None]:
    if terminal_state := observation.find_terminal_state(previous):
        return terminal_state
    if observation.is_suspended:
        return StatusState.SUSPENDED, None
    cause = observation.storage_problem or observation.spec_problem or observation.worker_problem
    # Without a ready pod the search is not running, whatever state is stored.
    if observation.summary and observation.ready_replicas:
        return StatusState(observation.summary.state), cause
    return StatusState.PENDING, cause


def _evaluate_conditions(
    observation: Observation, state: StatusState, cause: Problem | None
) -> dict[ConditionType, _ConditionValue]:
    values = {
        ConditionType.ACCEPTED: _evaluate_problem(observation.spec_problem, Reason.VALID),
        ConditionType.STORE_READY: _evaluate_problem(observation.storage_problem, Reason.CONNECTED),
        ConditionType.WORKERS_READY: _evaluate_workers(observation),
    }
    for condition_type, condition_state in _STATE_BY_CONDITION_TYPE.items():
        if state != condition_state:
            values[condition_type] = _ConditionValue("False", state)
        elif cause:
            values[condition_type] = _ConditionValue("True", cause.reason, cause.message)
        else:
            values[condition_type] = _ConditionValue("True", state)
    return values


def _evaluate_problem(problem: Problem | None, success_reason: Reason) -> _ConditionValue:
    if problem:
        return _ConditionValue("False", problem.reason, problem.message)
    return _ConditionValue("True", success_reason)


def _evaluate_workers(observation: Observation) -> _ConditionValue:
    if observation.requested_replicas == 0:
        return _ConditionValue("False", Reason.NONE_REQUESTED)
    if problem := observation.worker_problem:
        return _ConditionValue("False", problem.reason, problem.message)
    message = f"{observation.ready_replicas} of {observation.requested_replicas} workers are ready"
    if observation.ready_replicas < observation.requested_replicas:
        return _ConditionValue("False", Reason.STARTING, message)
    return _ConditionValue("True", Reason.ALL_READY, message)


def _build_search_fields(summary: Summary, observation: Observation) -> dict[str, Any]:
    stages = [
        StageStatus(
            stage=stage.stage,
            budget=stage.budget,
            evaluations=stage.evaluations,
            mean_seconds=_round_significant(stage.mean_seconds, digit_count=3) or 0,
        )
        for stage in summary.stages
    ]
    return {
        "metric": summary.metric,
        "best": _build_best_trial(summary),
        "trials": summary.trials,
        "evaluations": summary.evaluations,
        "failures": summary.failures,
        "seconds": round(summary.seconds, 1),
        "seconds_left": None if summary.seconds_left is None else round(summary.seconds_left, 1),
        "configs_per_minute": round(summary.configs_per_minute, 1),
        "utilization": round(summary.utilization, 3),
        "stages": stages,
        "parties": _build_party_statuses(summary, observation),
        "warnings": [
            observation.sanitize_message(warning) for warning in summary.warnings[:MAX_WARNING_COUNT]
        ],
    }


def _build_best_trial(summary: Summary) -> BestTrial | None:
    best = summary.best
    if best is None:
        return None
    return BestTrial(
        params=best.params,
        budget=best.budget,
        score=_round_significant(best.score),
        holdout=_round_significant(best.holdout),
    )


def _build_party_statuses(summary: Summary, observation: Observation) -> list[PartyStatus] | None:
    if summary.federation is None:
        return None
    return [
        PartyStatus(
            name=party.name,
            state=party.state,
            message=None if party.message is None else observation.sanitize_message(party.message),
            workers=party.workers_alive,
            trials=party.trials,
            score=_round_significant(party.score),
            holdout=_round_significant(party.holdout),
        )
        for party in summary.federation.parties
    ]


def _round_significant(value: float | None, digit_count: int = 5) -> float | None:
    """Round to significant digits, because `kubectl get` prints numbers at full precision."""
    return None if value is None else float(f"{value:.{digit_count}g}")
