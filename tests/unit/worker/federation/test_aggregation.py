import pytest

from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.federation import (
    FederationState,
    PartyFailure,
    PartySubmission,
    SurfaceMinimum,
    TrainingAttempt,
    TrainingReport,
)
from kubetune_worker.federation.aggregation import build_final_result, find_stop_reason
from tests.support.federation import make_federated_spec

SUBMISSION = PartySubmission(
    pair_count=1,
    byte_count=1,
    best_score=1,
    stop_reason="TrialLimit",
    fingerprint="digest",
    trial_count=1,
    evaluation_count=1,
    failure_count=0,
)


def make_record(federation_fields, **state_fields):
    spec = parse_spec(make_federated_spec("abc", federation_fields))
    return ExperimentRecord(
        name="test", uid="uid", spec=spec, base_dir=".", federation_state=FederationState(**state_fields)
    )


@pytest.mark.parametrize(
    ("federation_fields", "submitted", "failed", "running_seconds", "expected"),
    [
        ({}, "ab", "", 1e6, None),
        ({}, "abc", "", 100, "TrialLimit"),
        ({"quorum": 2}, "a", "", 100, None),
        ({"quorum": 2}, "ab", "", 100, "Quorum"),
        ({"quorum": 2}, "ab", "c", 100, "TrialLimit"),
        ({"quorum": 2, "deadline": 10}, "ab", "", 109, None),
        ({"quorum": 2, "deadline": 10}, "a", "", 110, "Deadline"),
    ],
)
def test_stop_reason_follows_the_quorum_and_the_deadline(
    federation_fields, submitted, failed, running_seconds, expected
):
    record = make_record(
        federation_fields,
        start_seconds=100,
        submissions=dict.fromkeys(submitted, SUBMISSION),
        failures=dict.fromkeys(failed, PartyFailure(message="failed")),
    )
    assert find_stop_reason(record, running_seconds) == expected


def test_final_result_weights_the_holdout_scores_by_row_count():
    minimum = SurfaceMinimum(surface="aplm", params={"x": 1}, budget=9, score=0.5)
    reports = {
        "a": TrainingReport(step="trained", holdout=1, holdout_row_count=30),
        "c": TrainingReport(step="trained", holdout=0, holdout_row_count=10),
    }
    attempt = TrainingAttempt(number=1, token="token", members={"a": "1", "c": "2"}, reports=reports)
    result = build_final_result(make_record({}, surface_minima=[minimum]), attempt)
    assert (result.surface_minimum, result.best_evaluation, result.holdout) == (minimum, None, 0.75)
    assert result.warnings == ["These parties are absent from the result: b."]
