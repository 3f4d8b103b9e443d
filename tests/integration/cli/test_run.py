"""The commands from end to end, mostly with real worker processes."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.command import invoke_kubetune, start_kubetune
from tests.support.project import Project, have_exited
from tests.support.redis_server import RedisServer
from tests.support.tables import make_table
from tests.support.waiting import wait_until
from tests.support.worker_threads import use_worker_threads


@pytest.fixture
def project(backend, request, tmp_path):
    return Project(tmp_path, request.getfixturevalue("redis_url") if backend == "redis" else None)


@use_worker_threads()
def test_run_report_extend_and_predict(project, tmp_path):
    output = invoke_kubetune(*project.run_arguments, "--trials", 10)
    assert "positive class 'yes'" in output and "XGBoost's defaults" in output and "\x1b" not in output
    result = project.read_result()
    assert (result["state"], result["trials"], result["metric"]) == ("Succeeded", 10, "auc")
    assert result["incumbents"][-1]["score"] == result["best"]["score"] and result["best"]["holdout"] > 0.9
    assert json.loads(invoke_kubetune("report", project.output_directory, "--json")) == result
    assert "Holdout" in invoke_kubetune("report", project.output_directory)

    assert "already ended" in invoke_kubetune(*project.run_arguments, "--trials", 10)
    assert "differs in spec.seed" in invoke_kubetune(*project.run_arguments, "--seed", 5, exit_code=2)
    invoke_kubetune(*project.run_arguments, "--trials", 15)
    assert project.read_result()["trials"] == 15
    project.assert_each_evaluation_counts_once()

    invoke_kubetune(
        "predict", project.output_directory, project.data_file, "--out", tmp_path / "p.csv", "--keep", "y"
    )
    predictions = pd.read_csv(tmp_path / "p.csv")
    assert list(predictions) == ["y", "prediction", "probability_no", "probability_yes"]
    assert roc_auc_score(predictions["y"] == "yes", predictions["probability_yes"]) > 0.9
    assert ((predictions["prediction"] == "yes") == (predictions["probability_yes"] > 0.5)).all()


def test_a_dead_worker_is_replaced_and_ctrl_c_saves_the_model(project):
    with project.run_in_background() as process:
        [first_worker] = psutil.Process(process.pid).children()
        first_worker.kill()
        wait_until(lambda: have_exited([first_worker]))
        project.wait_for_progress()
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0 and have_exited(workers)
    assert (
        project.read_result()["stopReason"] == "Interrupted"
        and (project.output_directory / "model" / "model.ubj").exists()
    )
    project.assert_each_evaluation_counts_once()


def test_no_worker_outlives_a_killed_run_and_running_again_resumes(tmp_path):
    project = Project(tmp_path)
    with project.run_in_background() as process:
        assert "another kubetune run" in invoke_kubetune(*project.run_arguments, exit_code=2)
        workers = psutil.Process(process.pid).children()
    wait_until(lambda: have_exited(workers))
    trial_count = project.read_summary().trials + 3
    invoke_kubetune(*project.run_arguments, "--trials", trial_count)
    assert project.read_result()["trials"] == trial_count
    project.assert_each_evaluation_counts_once()


def test_a_joined_worker_survives_a_pause_past_its_lease(tmp_path):
    with RedisServer(tmp_path) as redis:
        project = Project(tmp_path, redis.url, workers={"count": 1, "lease": "1s"})
        with (
            project.run_in_background() as process,
            start_kubetune("worker", "--store", redis.url, "--experiment", project.name) as joined,
        ):
            try:
                wait_until(lambda: project.read_summary().workers_alive == 2, 90)
                joined.send_signal(signal.SIGSTOP)
                wait_until(lambda: project.read_summary().workers_alive == 1)
                joined.send_signal(signal.SIGCONT)
                wait_until(lambda: (summary := project.read_summary()) and summary.workers_alive == 2)
                project.wait_for_progress()
                process.terminate()
                assert (process.wait(), joined.wait()) == (0, 0)
            finally:
                joined.kill()
    project.assert_each_evaluation_counts_once()


def test_bad_input_exits_with_2_and_leaves_nothing(tmp_path):
    project = Project(tmp_path, data={"source": "t.csv", "target": "y", "drop": ["color"]})
    for command in (project.run_arguments, ["validate", project.experiment_file]):
        assert "did you mean 'colour'" in invoke_kubetune(*command, exit_code=2)
    assert not project.output_directory.exists()
    assert "spec.stop.time" in invoke_kubetune(*project.run_arguments, "--time", "soon", exit_code=2)
    assert "not a run directory" in invoke_kubetune("report", tmp_path, exit_code=2)

    (project.output_directory / "model").mkdir(parents=True)
    assert "would be overwritten" in invoke_kubetune(*project.run_arguments, exit_code=2)


def test_a_table_alone_is_enough_and_a_terminal_gets_live_progress(tmp_path):
    make_table("regression").to_parquet(tmp_path / "My Table.parquet")
    master_descriptor, terminal_descriptor = pty.openpty()
    command = [sys.executable, "-m", "kubetune", "run", "My Table.parquet", "--target", "y", "--time", "2s"]
    process = subprocess.Popen(
        command, stdout=terminal_descriptor, cwd=tmp_path, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal_descriptor)
    output = b""
    with suppress(OSError):
        while chunk := os.read(master_descriptor, 4096):
            output += chunk
    os.close(master_descriptor)
    assert process.wait() == 0
    assert all(part in output for part in (b"\x1b[2K", b"s left", b"best rmse", b"a minute", b"Evaluations"))
    assert (
        json.loads((tmp_path / "runs" / "my-table" / "result.json").read_text())["stopReason"] == "TimeLimit"
    )
