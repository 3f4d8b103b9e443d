"""Federations whose members are processes."""

import json
import runpy
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from kubetune_core.errors import KubetuneError
from kubetune_core.storage import open_storage
from kubetune_worker.federation import joint_training
from tests.support.command import invoke_kubetune, run_kubetune, start_kubetune
from tests.support.federation import (
    TIMEOUT_SECONDS,
    make_federated_spec,
    make_party_tables,
    start_federation,
    write_party_tables,
)
from tests.support.runs import create_experiment
from tests.support.waiting import wait_until

EXAMPLE_DIRECTORY = Path(__file__).parents[3] / "examples" / "federation"


def is_training(storage):
    attempt = storage.get_experiment().federation_state.attempt
    return bool(attempt and attempt.tracker_address)


def test_example_produces_a_joint_model_although_a_party_dies_during_the_training(tmp_path):
    example_directory = shutil.copytree(EXAMPLE_DIRECTORY, tmp_path / "example")
    runpy.run_path(str(example_directory / "make_parties.py"), run_name="__main__")
    experiment_file, output_directory = example_directory / "experiment.yaml", tmp_path / "out"
    assert "is valid" in invoke_kubetune("validate", experiment_file)

    def has_training_started():
        with suppress(KubetuneError), open_storage(output_directory) as storage:
            return is_training(storage)

    flags = "--out", output_directory, "--trials", 8, "--workers", 1, "--set", "workers.lease=4"
    with start_kubetune("run", experiment_file, *flags) as process:
        try:
            wait_until(has_training_started, TIMEOUT_SECONDS)
            workers = psutil.Process(process.pid).children()
            next(worker for worker in workers if "--party=south" in worker.cmdline()).kill()
            output = process.communicate()[0]
        finally:
            process.kill()

    assert process.returncode == 0 and "APLM" in output, output
    result = json.loads((output_directory / "result.json").read_text())
    assert (result["federation"]["attempts"], result["federation"]["absent"], result["trials"]) == (2, [], 24)
    assert pd.read_csv(output_directory / "evaluations.csv")["worker"].value_counts().tolist() == [8, 8, 8]
    predictions_file = tmp_path / "predictions.csv"
    invoke_kubetune(
        "predict",
        output_directory,
        example_directory / "west.csv",
        "--out",
        predictions_file,
        "--keep",
        "diagnosis",
    )
    predictions = pd.read_csv(predictions_file)
    assert (predictions["prediction"] == predictions["diagnosis"]).mean() > 0.9


def test_remote_party_that_hangs_during_the_training_is_named_in_the_failure(
    tmp_path, redis_url, monkeypatch
):
    monkeypatch.setattr(joint_training, "REJOIN_TIMEOUT_LEASES", 0.1)
    tables, remote_directory = make_party_tables(), tmp_path / "remote"
    remote_directory.mkdir()
    write_party_tables(remote_directory, {"b": tables["b"]})
    write_party_tables(tmp_path, {"a": tables["a"]})
    spec = make_federated_spec("ab", workers={"lease": 3, "parties": {"b": {"count": 0}}})
    worker_arguments = [
        "worker",
        "--store",
        redis_url,
        "--experiment",
        "hang",
        "--base-dir",
        remote_directory,
    ]

    with open_storage(redis_url, "hang") as storage:
        create_experiment(storage, spec, tmp_path)
        assert "name one of a, b with --party" in run_kubetune(*worker_arguments, exit_code=2)
        with start_kubetune(*worker_arguments, "--party", "b") as process:
            remote_worker = psutil.Process(process.pid)
            try:
                with start_federation((redis_url, "hang"), tmp_path, "a", use_subprocesses=True):
                    wait_until(lambda: is_training(storage), TIMEOUT_SECONDS)
                    remote_worker.suspend()
                    for descendant in remote_worker.children(recursive=True):
                        descendant.suspend()
            finally:
                for descendant in remote_worker.children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        descendant.kill()
                process.kill()
        record = storage.get_experiment()

    assert (record.state, record.stop_reason) == ("Failed", "TrainingFailed")
    assert record.message.endswith("no live worker: b")


def test_local_run_prints_the_error_of_its_own_party(tmp_path):
    tables = make_party_tables()
    write_party_tables(tmp_path, tables | {"b": tables["b"].rename(columns={"y": "why"})})
    experiment_file = tmp_path / "experiment.yaml"
    experiment_file.write_text(json.dumps({"metadata": {"name": "test"}, "spec": make_federated_spec("ab")}))
    output = run_kubetune("run", experiment_file, "--out", tmp_path / "out", exit_code=2)
    assert "Party b: data.target" in output
    assert not (tmp_path / "out").exists()
