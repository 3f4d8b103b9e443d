"""What the API server makes of the CustomResourceDefinition."""

import json

import pytest

from kubetune_core.kube.status import BestTrial, Condition, PartyStatus, StageStatus, Status, WorkerCounts
from kubetune_core.spec.experiment import MUTABLE_FIELDS, Spec
from tests.cluster.harness import ROOT, Namespace, find_condition, make_experiment, make_idle_spec


@pytest.fixture(scope="module")
def namespace(system):
    system.install()
    created = Namespace.create()
    yield created
    created.kubectl("delete", "namespace", created.name, "--wait=false")


def dry_run(namespace, text):
    return namespace.kubectl("apply", "--dry-run=server", "-f", "-", stdin=text, check=False)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("space: {x: {type: float, low: 2, high: 1}}", "low must be below high"),
        ("space: {x: {type: float, low: 0, high: 1, log: true}}", "raise low, or remove log"),
        ("space: {x: {type: float, low: 0}}", "needs both low and high"),
        ("space: {x: {type: int, low: 0.5, high: 3}}", "use type float"),
        ("space: {x: {type: float, low: 1, high: 2, step: 5}}", "step must be at most"),
        ("space: {x: {type: float, low: 1, high: 9, step: 1, log: true}}", "mutually exclusive"),
        ("space: {x: {type: choice}}", "values: Required value"),
        ("space: {x: {type: choice, values: [1], low: 1}}", "type choice accepts only values"),
        ("space: {y: {type: int, low: 1, high: 3}}", "put the parameter's name in quotes"),
        ("search: {budget: {min: 9, max: 3}}", "min must be at most max"),
        ("search: {algorithm: magic}", "supported values"),
        ("stop: {time: soon}", "spec.stop.time"),
        ("learner: {function: 'a:b'}", "learner.function is required for type function"),
        ("stopp: {}", 'unknown field "spec.stopp"'),
    ],
)
def test_a_bad_spec_is_refused_at_apply(namespace, fields, message):
    spec = f"{{data: {{source: 'sklearn://iris'}}, {fields}}}"
    text = f"apiVersion: kubetune.dev/v1alpha1\nkind: TuningExperiment\nmetadata: {{name: bad}}\nspec: {spec}"
    assert message in dry_run(namespace, text.encode()).stderr


def test_the_examples_are_accepted(namespace):
    for example in ROOT.glob("examples/**/*.yaml"):
        process = dry_run(namespace, example.read_bytes())
        assert process.returncode == 0, f"{example}: {process.stderr}"


def test_only_what_leaves_scores_comparable_may_change(namespace):
    space = {"max_depth": {"type": "choice", "values": [None, 3]}}
    namespace.apply(make_experiment("fixed", make_idle_spec(space=space, learner={"params": {"eta": 0.1}})))
    assert namespace.get("tune", "fixed")["spec"]["space"] == space

    edits = {
        "data": {"drop": ["a"]},
        "validation": {"folds": 5},
        "metric": "logloss",
        # The values in these two have no type in the schema, which could hide them from the rule.
        "learner": {"params": {"eta": 0.2}},
        "space": {"max_depth": {"values": [None, 4]}},
        "search": None,
        "seed": 1,
    }
    assert edits.keys() <= Spec.model_fields.keys() - set(MUTABLE_FIELDS)
    for key, value in edits.items():
        message = namespace.edit("fixed", {key: value}, check=False).stderr
        assert f"spec.{key}" in message and "under a new metadata.name" in message

    changes = {"workers": {"image": "other:1"}, "stop": {"time": "1h"}, "output": "s3://a/b", "suspend": True}
    namespace.edit("fixed", changes)
    assert find_condition(namespace.wait_for_status("fixed"), "Accepted")["status"] == "True"


def test_the_image_of_a_function_may_not_change(namespace):
    learner, space = {"type": "function", "function": "a:b"}, {"x": {"type": "int", "low": 0, "high": 9}}
    namespace.apply(make_experiment("own", make_idle_spec(learner=learner, space=space)))
    assert (
        "spec.workers.image" in namespace.edit("own", {"workers": {"image": "other:1"}}, check=False).stderr
    )
    namespace.edit("own", {"stop": {"trials": 9}})


def test_what_only_the_operator_can_check_fails_with_its_cause(namespace):
    namespace.apply(
        make_experiment("twice", make_idle_spec(space={"eta": {"type": "choice", "values": [1, 1]}})),
        make_experiment("laptop", make_idle_spec(data={"source": "bank.csv", "target": "y"})),
        make_experiment("vanishing", make_idle_spec(output="/tmp/results")),
    )
    for name, cause in {
        "twice": "must all differ",
        "laptop": "data.volume",
        "vanishing": "on no volume",
    }.items():
        assert cause in namespace.wait_for_status(name, state="Failed", reason="BadInput")["message"]

    namespace.edit("vanishing", {"output": None})
    namespace.wait_for_status("vanishing", state="Pending")


def test_every_field_of_the_status_survives(namespace):
    namespace.apply(make_experiment("full", make_idle_spec()))
    when = "2030-01-01T00:00:00Z"
    status = Status(
        reason="TimeLimit",
        message="a message",
        conditions=[
            Condition(
                type="Failed", status="False", reason="R", observed_generation=1, last_transition_time=when
            )
        ],
        workers=WorkerCounts(),
        metric="auc",
        best=BestTrial(
            params={"a": 0.5, "b": "x", "c": None, "d": [1, {"e": True}]}, budget=9, score=0.5, holdout=0.25
        ),
        seconds_left=1.5,
        stages=[StageStatus(stage=1, budget=9, evaluations=3, mean_seconds=0.5)],
        parties=[
            PartyStatus(name="a", state="Failed", message="m", workers=1, trials=2, score=0.5, holdout=0.25)
        ],
        warnings=["a warning"],
    ).model_dump(mode="json", exclude_none=True)
    assert len(status) == len(Status.model_fields)
    patch = json.dumps([{"op": "add", "path": "/status", "value": status}])
    flags = ["--subresource=status", "--type=json", "--dry-run=server", "-o", "json"]
    assert json.loads(namespace.kubectl("patch", "tune", "full", *flags, "-p", patch))["status"] == status


def test_kubectl_explains_a_field(namespace):
    assert "logarithmic" in namespace.kubectl("explain", "tune.spec.space.log")
