"""Summarize a federation: the value of the key `federation` in `result.json`."""

from collections.abc import Sequence
from typing import Literal

from kubetune_core.records import Record, Statistics, WorkerReport
from kubetune_core.spec.federation import Surface
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.federation import FederationState, PartySubmission, SurfaceMinimum, TrainingReport
from kubetune_core.state.states import ExperimentState

PartyState = Literal["Waiting", "Searching", "Submitted", "Training", "Trained", "Absent", "Failed"]


class PartySummary(Record):
    name: str
    state: PartyState
    message: str | None
    workers_alive: int
    trials: int
    evaluations: int
    failures: int
    # The number and size of the pairs that the party sent to the aggregator.
    pairs: int
    pair_bytes: int
    # The party's best cross-validation score.
    score: float | None
    # Scores on the party's holdout: of the joint model, and of its best configuration trained on its own rows.
    holdout: float | None
    holdout_alone: float | None


class FederationSummary(Record):
    surface: Surface
    choices: list[SurfaceMinimum]
    # The ratio of the highest to the lowest of the parties' best scores. None unless all are positive.
    heterogeneity: float | None
    parties: list[PartySummary]
    absent: list[str]
    # The number of attempts at the joint training.
    attempts: int


def summarize_federation(record: ExperimentRecord, statistics: Statistics) -> FederationSummary:
    federation, state = record.spec.federation, record.federation_state
    assert federation
    parties = [_summarize_party(party, record, statistics) for party in federation.party_names]
    return FederationSummary(
        surface=federation.surface,
        choices=state.surface_minima,
        heterogeneity=_compute_heterogeneity(state),
        parties=parties,
        absent=[party.name for party in parties if party.state in ("Absent", "Failed")],
        attempts=state.attempt.number if state.attempt else 0,
    )


def _compute_heterogeneity(state: FederationState) -> float | None:
    if not state.surface_minima:
        return None
    scores = [submission.best_score for submission in state.submissions.values()]
    return max(scores) / min(scores) if min(scores) > 0 else None


def _summarize_party(party: str, record: ExperimentRecord, statistics: Statistics) -> PartySummary:
    state = record.federation_state
    worker_reports = {name: report for name, report in statistics.workers.items() if report.party == party}
    live_worker_count = len(worker_reports.keys() & statistics.live_workers)
    submission, failure = state.submissions.get(party), state.failures.get(party)
    training_report = state.attempt.reports.get(party) if state.attempt else None
    # A killed worker never reports its last counts, so the submission's totals are more accurate.
    totals: Sequence[PartySubmission | WorkerReport] = (
        [submission] if submission else list(worker_reports.values())
    )
    return PartySummary(
        name=party,
        state=_get_party_state(party, record, training_report, live_worker_count),
        message=failure.message if failure else None,
        workers_alive=live_worker_count,
        trials=sum(total.trial_count for total in totals),
        evaluations=sum(total.evaluation_count for total in totals),
        failures=sum(total.failure_count for total in totals),
        pairs=submission.pair_count if submission else 0,
        pair_bytes=submission.byte_count if submission else 0,
        score=submission.best_score if submission else None,
        holdout=training_report.holdout if training_report else None,
        holdout_alone=training_report.holdout_alone if training_report else None,
    )


def _get_party_state(
    party: str, record: ExperimentRecord, training_report: TrainingReport | None, live_worker_count: int
) -> PartyState:
    state = record.federation_state
    if party in state.failures:
        return "Failed"
    if party not in state.submissions:
        if state.surface_minima or record.is_terminal:
            return "Absent"
        return "Searching" if live_worker_count and record.state != ExperimentState.PENDING else "Waiting"
    if state.attempt and party not in state.attempt.members:
        return "Absent"
    if training_report and training_report.step == "trained":
        return "Trained"
    return "Training" if state.attempt and not record.is_terminal else "Submitted"
