"""Joining, quorums, deadlines and retries, with the members in threads."""

import pytest

from kubetune_core.artifacts.model_directory import read_model
from kubetune_core.artifacts.run_directory import export_run, iterate_all_evaluations
from kubetune_core.errors import KubetuneError
from kubetune_core.storage import open_storage
from kubetune_worker.runtime import finalizer
from tests.support.federation import (
    make_federated_spec,
    make_party_tables,
    run_federation,
    write_party_tables,
)
from tests.support.runs import UNIT_INTERVAL, make_fake_learner
from tests.support.tables import make_table

FUNCTION_FIELDS = {
    "learner": {"type": "function", "function": "unused:unused"},
    "space": {"x": UNIT_INTERVAL},
    "search": {"algorithm": "random"},
}


def run_fake_federation(address, directory, spec, parties):
    learner_class = make_fake_learner(lambda params, _: params["x"])
    return run_federation(address, directory, spec | FUNCTION_FIELDS, parties, create_learner=learner_class)


def test_send_best_keeps_the_other_pairs_in_a_private_database(tmp_path, redis_url):
    write_party_tables(tmp_path, make_party_tables())
    learner = {"type": "sklearn", "estimator": "sklearn.linear_model.RidgeClassifier"}
    spec = make_federated_spec("ab", {"sendBest": 2, "surface": "mplm"}, learner=learner, search={})

    summary = run_federation((redis_url, "best"), tmp_path, spec, "ab")

    assert summary.best.params == summary.federation.choices[2].params and summary.trials == 16
    assert "The result is the configuration" in summary.warnings[0]
    with open_storage(redis_url, "best") as storage:
        assert sorted(pair.worker for pair in iterate_all_evaluations(storage)) == ["a", "a", "b", "b"]
        assert storage.open_child("a").find_experiment() is None and read_model(storage) is None
    with open_storage(tmp_path / "private/run.party-a.db") as private_storage:
        assert private_storage.get_statistics().incumbent.score == summary.federation.parties[0].score


@pytest.mark.parametrize(
    ("modify_table", "message"),
    [
        (lambda table: table.drop(columns="colour"), "party 'b' has no column 'colour'"),
        (lambda table: table.rename(columns={"colour": "color"}), "has no column 'colo"),
        (
            lambda table: table.assign(colour=range(0, 900, 3)).replace({3: 0}),
            "column 'colour' is a category for party 'a' but a number for party 'b'",
        ),
        (lambda _: make_table("regression"), "regression for party 'b'"),
        (lambda table: table.assign(a=["secret", *table["a"][1:]]), "party 'b' failed: the cause may quote"),
    ],
    ids=["missing column", "misspelt column", "column type", "task", "invalid value"],
)
def test_incompatible_table_is_reported_before_any_search(sqlite_address, tmp_path, modify_table, message):
    tables = make_party_tables()
    write_party_tables(tmp_path, tables | {"b": modify_table(tables["b"])})
    summary = run_federation(sqlite_address, tmp_path, make_federated_spec("ab"), "ab")
    assert (summary.stop_reason, summary.trials) == ("BadInput", 0)
    assert message in summary.message


def test_deadline_interrupts_slow_parties_and_excludes_absent_ones(sqlite_address, tmp_path):
    write_party_tables(tmp_path, make_party_tables())
    spec = make_federated_spec("abc", {"quorum": 2, "deadline": 2}, stop={"time": "1h"}, workers={"lease": 2})

    summary = run_federation(sqlite_address, tmp_path, spec, "ac")

    assert (summary.state, summary.stop_reason, summary.federation.absent) == ("Succeeded", "Deadline", ["b"])
    assert [party.state for party in summary.federation.parties] == ["Trained", "Absent", "Trained"]
    assert "absent from the result: b" in summary.warnings[0]
    assert summary.seconds >= 2


def test_missing_quorum_fails_the_run_and_a_retry_resumes_it(sqlite_address, tmp_path):
    spec = make_federated_spec("ab", {"deadline": 2}, workers={"lease": 0.5})
    failed = run_fake_federation(sqlite_address, tmp_path, spec, "a")
    assert failed.stop_reason == "NoQuorum" and failed.message.endswith("no result: b")

    resumed = run_fake_federation(sqlite_address, tmp_path, spec | {"workers": {"lease": 60}}, "ab")
    assert (resumed.state, resumed.trials) == ("Succeeded", 16)


def test_failed_output_is_retried_without_the_parties(tmp_path, redis_url, monkeypatch):
    def fail_for_parent(storage, record, base_dir):
        if record.spec.federation:
            raise KubetuneError("the bucket does not exist")

    address, spec = (redis_url, "output"), make_federated_spec("ab")
    with monkeypatch.context() as patch:
        patch.setattr(finalizer, "write_output", fail_for_parent)
        assert run_fake_federation(address, tmp_path, spec, "ab").stop_reason == "OutputFailed"

    summary = run_fake_federation(address, tmp_path, spec | {"output": "results"}, parties="")

    assert (summary.state, summary.stop_reason) == ("Succeeded", "TrialLimit")
    assert any(tmp_path.glob("results/*/result.json"))
    with open_storage(*address) as storage:
        export_run(storage, tmp_path / "copy")
    with open_storage(tmp_path / "copy/run.party-b.db") as child_storage:
        assert child_storage.get_statistics().trial_count == 8
