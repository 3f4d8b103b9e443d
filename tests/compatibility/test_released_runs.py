"""Runs that version 0.1.0 stored, one of each kind. Never regenerate them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kubetune
from kubetune_core.state.experiment import STORAGE_FORMAT
from kubetune_core.storage import open_storage
from tests.support.command import invoke_kubetune
from tests.support.redis_server import RedisServer
from tests.support.worker_threads import use_worker_threads

FIXTURES = Path(__file__).parent / "version-0.1.0"


def copy_fixture(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def assert_same_predictions(directory, run_directory):
    expected = pd.read_csv(directory / "predictions.csv")
    result = kubetune.load(run_directory)
    if "probability_yes" in expected:
        actual = result.predict_proba(directory / "table.csv")["yes"]
        assert list(actual) == pytest.approx(list(expected["probability_yes"]), abs=1e-6)
    else:
        assert list(result.predict(directory / "table.csv")) == pytest.approx(list(expected["prediction"]))


def assert_extended(name, run_directory, trial_count):
    before = pd.read_csv(FIXTURES / name / "run/evaluations.csv")
    after = pd.read_csv(run_directory / "evaluations.csv")
    pd.testing.assert_frame_equal(after[list(before)].head(len(before)), before)
    assert after["trial"].nunique() == trial_count and not (after["state"] == "failed").any()
    assert json.loads((run_directory / "result.json").read_text())["state"] == "Succeeded"
    with open_storage(run_directory) as storage:
        assert storage.get_experiment().format == STORAGE_FORMAT
        assert [trial.last_evaluation.trial for trial in storage.read_trials(0, 99)] == list(
            range(trial_count)
        )


@pytest.mark.parametrize("name", ["xgboost", "sklearn", "federation", "redis"])
def test_a_stored_model_gives_the_same_predictions(name, tmp_path):
    directory = copy_fixture(name, tmp_path)
    assert_same_predictions(directory, directory / "run")
    stored_best = json.loads((directory / "run/result.json").read_text())["best"]
    assert kubetune.load(directory / "run").best_params == stored_best["params"]


@pytest.mark.parametrize("name", ["xgboost", "sklearn", "function"])
def test_a_stored_run_can_be_extended(name, tmp_path):
    directory = copy_fixture(name, tmp_path)
    with use_worker_threads():
        invoke_kubetune("run", "experiment.yaml", "--out", "run", "--trials", 9, cwd=directory)
    assert_extended(name, directory / "run", 9)


def test_a_stored_run_of_a_scripts_function_can_be_extended(tmp_path):
    directory = copy_fixture("script", tmp_path)
    subprocess.run([sys.executable, "tune.py", "9"], cwd=directory, check=True)
    assert_extended("script", directory / "run", 9)


def test_a_stored_federation_can_be_extended(tmp_path):
    directory = copy_fixture("federation", tmp_path)
    invoke_kubetune("run", "experiment.yaml", "--out", "run", "--trials", 8, cwd=directory)
    summary = kubetune.load(directory / "run").summary
    assert (summary.state, summary.trials) == ("Succeeded", 16)


@pytest.mark.parametrize(
    ("name", "file_name"),
    [("xgboost", "table.csv"), ("federation", "south.csv"), ("function", "objective.py")],
)
def test_a_stored_run_refuses_changed_input(name, file_name, tmp_path):
    directory = copy_fixture(name, tmp_path)
    lines = (directory / file_name).read_text().splitlines(keepends=True)
    (directory / file_name).write_text("".join(lines[:-1]))
    with pytest.raises(kubetune.InputError, match="has changed"):
        kubetune.tune(directory / "experiment.yaml", out=directory / "run")


def test_a_stored_redis_database_can_be_exported_and_extended(tmp_path):
    directory = copy_fixture("redis", tmp_path)
    with RedisServer(directory) as server, use_worker_threads():
        arguments = ["run", "experiment.yaml", "--store", server.url]
        invoke_kubetune(*arguments, "--out", "exported", cwd=directory)
        assert_same_predictions(directory, directory / "exported")
        invoke_kubetune(*arguments, "--out", "run", "--trials", 9, cwd=directory)
    assert_extended("redis", directory / "run", 9)
