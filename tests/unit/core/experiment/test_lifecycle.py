import json

import pytest

from kubetune_core.errors import InputError
from kubetune_core.experiment.lifecycle import (
    apply_spec,
    commit_final_result,
    mark_succeeded,
    start_search,
    stop_search,
)
from kubetune_core.experiment.summary import read_summary
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord, FinalResult, Plan
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage.sqlite import SqliteStorage

SKLEARN_LEARNER = {"type": "sklearn", "estimator": "sklearn.svm.SVC"}
FEDERATION_FIELDS = {
    "data": {"target": "y"},
    "federation": {"parties": [{"name": name, "source": f"{name}.csv"} for name in "ab"]},
}


@pytest.fixture
def storage():
    with SqliteStorage.create_in_memory() as storage:
        yield storage


def make_record(**fields):
    spec = parse_spec({"data": {"source": "x.csv"}} | fields)
    return ExperimentRecord(name="test", uid="uid", spec=spec, base_dir=".")


def create_finishing_experiment(storage):
    apply_spec(storage, make_record())
    start_search(storage)
    return stop_search(storage, StopReason.TRIAL_LIMIT)


def test_apply_spec_accepts_a_new_location_but_rejects_a_new_seed(storage):
    apply_spec(storage, make_record())
    assert apply_spec(storage, make_record(data={"source": "moved.csv"})).spec.data.source == "moved.csv"
    with pytest.raises(InputError, match=r"differs in spec\.seed"):
        apply_spec(storage, make_record(seed=1))


def test_mark_succeeded_requires_the_record_whose_output_was_written(storage):
    outdated_record = create_finishing_experiment(storage)
    current_record = apply_spec(storage, make_record(output="elsewhere"))
    assert not mark_succeeded(storage, outdated_record)
    assert mark_succeeded(storage, current_record)
    assert storage.get_experiment().state == ExperimentState.SUCCEEDED


@pytest.mark.parametrize(("is_current", "kept", "deleted"), [(True, "new", "old"), (False, "old", "new")])
def test_commit_final_result_deletes_the_unreferenced_model(storage, is_current, kept, deleted):
    create_finishing_experiment(storage)
    for name in ("old", "new"):
        storage.write_blob(name, b"model")
    commit_final_result(storage, FinalResult(model_artifact="old"), lambda _: True)
    commit_final_result(storage, FinalResult(model_artifact="new"), lambda _: is_current)
    assert storage.get_experiment().final_result.model_artifact == kept
    assert (storage.read_blob(kept), storage.read_blob(deleted)) == (b"model", None)


def test_commit_final_result_is_discarded_after_reopening(storage):
    create_finishing_experiment(storage)
    apply_spec(storage, make_record(stop={"trials": 99}))
    commit_final_result(storage, FinalResult(), lambda _: True)
    assert storage.get_experiment().final_result is None


def test_plan_without_display_facts_gets_those_of_its_learner():
    profile = {"rows": 9, "columns": {}, "task": "regression", "target": "y"}
    plan = Plan.model_validate({"spec": make_record().spec, "data": profile})
    assert (plan.display.estimator, plan.display.budget_unit) == ("xgboost.XGBRegressor", "round")
    assert Plan.model_validate_json(plan.model_dump_json()) == plan


@pytest.mark.parametrize(
    ("fields", "can_predict"),
    [
        ({}, True),
        ({"learner": SKLEARN_LEARNER}, True),
        (
            {
                "learner": {"type": "function", "function": "a:b"},
                "space": {"x": {"type": "choice", "values": [1]}},
            },
            False,
        ),
        (FEDERATION_FIELDS, True),
        (FEDERATION_FIELDS | {"learner": SKLEARN_LEARNER}, False),
    ],
)
def test_summary_reports_whether_the_model_can_predict(storage, fields, can_predict):
    apply_spec(storage, make_record(**fields))
    summary = read_summary(storage)
    assert summary.display.can_predict == can_predict
    assert "display" not in json.loads(summary.model_dump_json())
