from kubetune_core.experiment.summary import build_summary
from kubetune_core.kube.problems import Problem
from kubetune_core.kube.status import Reason, Status
from kubetune_core.records import Statistics
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_operator.status.builder import build_status
from kubetune_operator.status.events import list_events
from kubetune_operator.status.observation import Observation

REDIS_UNAVAILABLE = Problem("StoreUnavailable", "cannot use Redis")


def make_summary(trials=3, **fields):
    record = ExperimentRecord(
        name="bank", uid="1", spec=parse_spec({"data": {"source": "sklearn://iris"}}), base_dir=".", **fields
    )
    statistics = Statistics(
        seconds=1, trial_count=trials, failure_count=0, stages={}, incumbent=None, workers={}, live_workers=[]
    )
    return build_summary(record, statistics, [])


def update_status(experiment, timestamp="now", **fields):
    """Return the new status and the reasons of its events."""
    old, new = Status.from_manifest(experiment), build_status(experiment, Observation(**fields), timestamp)
    experiment["status"] = new.model_dump(mode="json", exclude_none=True)
    return new, [event.reason for event in list_events(old, new)]


def test_identical_observation_changes_nothing(experiment):
    fields = {"summary": make_summary(state="Running"), "requested_replicas": 2, "ready_replicas": 2}
    first, events = update_status(experiment, "earlier", **fields)
    assert events == ["Scaled", "Running"]
    assert update_status(experiment, "later", **fields) == (first, [])


def test_a_search_with_no_pods_is_not_running(experiment):
    problem = Problem("Unschedulable", "no room")
    status, events = update_status(
        experiment, summary=make_summary(state="Running"), requested_replicas=1, worker_problem=problem
    )
    assert (status.state, status.reason, events) == ("Pending", "Unschedulable", ["Unschedulable", "Scaled"])


def test_edit_is_not_reported_as_succeeded_while_redis_is_unavailable(experiment):
    update_status(experiment, summary=make_summary(state="Succeeded", stop_reason="TimeLimit"))
    experiment["metadata"]["generation"] = 2
    status, events = update_status(experiment, storage_problem=REDIS_UNAVAILABLE)
    assert (status.state, status.trials, events) == ("Succeeded", 3, ["StoreUnavailable"])
    assert status.find_condition("Succeeded").observed_generation == 1

    status, events = update_status(experiment, summary=make_summary(state="Pending"), requested_replicas=1)
    assert (status.find_condition("Succeeded").status, events) == ("False", ["Scaled", "Resumed"])


def test_a_finished_experiment_keeps_its_result_when_redis_loses_it(experiment):
    update_status(experiment, summary=make_summary(state="Succeeded", stop_reason="TimeLimit"))
    status, events = update_status(experiment, storage_problem=Problem(Reason.RESULTS_LOST, "gone"))
    assert (status.state, status.find_condition("StoreReady").reason, events) == (
        "Succeeded",
        Reason.RESULTS_LOST,
        [Reason.RESULTS_LOST],
    )


def test_a_refused_edit_does_not_end_a_search(experiment):
    status, _ = update_status(
        experiment,
        summary=make_summary(state="Running"),
        spec_error="bad",
        requested_replicas=1,
        ready_replicas=1,
    )
    assert (status.state, status.message, status.find_condition("Accepted").status) == (
        "Running",
        "bad",
        "False",
    )


def test_a_message_is_bounded_and_has_no_password(experiment):
    message = "KeyError: redis://worker:hunter2@redis " + "x" * 100_000 + " the end"
    status, _ = update_status(
        experiment, summary=make_summary(state="Failed", stop_reason="X", message=message), password="hunter2"
    )
    text = status.model_dump_json()
    assert "hunter2" not in text and len(text) < 6000
    assert status.message.startswith("KeyError") and status.message.endswith("the end")
