"""One stored run for each storage format. Never regenerate one: add a directory for each new format."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

import kubetune
from kubetune_core.artifacts.run_directory import export_run
from kubetune_core.state.experiment import STORAGE_FORMAT
from kubetune_core.storage import open_storage
from kubetune_worker.models.saved_model import SavedModel
from tests.support.command import invoke_kubetune
from tests.support.worker_threads import use_worker_threads

FIXTURES = Path(__file__).parent


@pytest.fixture(params=range(1, STORAGE_FORMAT + 1))
def directory(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path / "stored")


def is_superset(actual, expected):
    """Compare JSON values. `actual` may have additional keys, which later versions have added."""
    if isinstance(expected, dict):
        return all(key in actual and is_superset(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_superset, actual, expected, strict=True))
    return actual == (pytest.approx(expected) if isinstance(expected, float) else expected)


def test_a_stored_run_is_read_and_exported_without_being_modified(directory, tmp_path):
    run_directory, export_directory = directory / "run", tmp_path / "export"
    database_content = (run_directory / "run.db").read_bytes()
    with open_storage(run_directory) as storage:
        export_run(storage, export_directory)
    stored_result = json.loads((run_directory / "result.json").read_text())
    assert is_superset(json.loads((export_directory / "result.json").read_text()), stored_result)
    evaluations = pd.read_csv(run_directory / "evaluations.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv(export_directory / "evaluations.csv")[list(evaluations)], evaluations
    )
    expected = pd.read_csv(directory / "predictions.csv")["probability_yes"]
    for path in (run_directory, export_directory):
        actual = kubetune.load(path).predict_proba(directory / "table.csv")["yes"]
        assert list(actual) == pytest.approx(list(expected), abs=1e-6)
    invoke_kubetune("report", run_directory)
    assert (run_directory / "run.db").read_bytes() == database_content


def test_a_stored_run_can_be_extended(directory):
    before = pd.read_csv(directory / "run/evaluations.csv")
    with use_worker_threads():
        invoke_kubetune("run", directory / "experiment.yaml", "--out", directory / "run", "--trials", 12)
    after = pd.read_csv(directory / "run/evaluations.csv")
    pd.testing.assert_frame_equal(after[list(before)].head(len(before)), before)
    assert after["trial"].nunique() == 12


def test_a_newer_format_is_refused_and_not_modified(directory):
    with open_storage(directory / "run") as storage:
        storage.compare_and_swap_experiment(storage.get_experiment().replace(format=STORAGE_FORMAT + 1))
    database_content = (directory / "run/run.db").read_bytes()
    output = invoke_kubetune("run", directory / "experiment.yaml", "--out", directory / "run", exit_code=2)
    assert f"format {STORAGE_FORMAT + 1}" in output
    assert (directory / "run/run.db").read_bytes() == database_content


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_forest_saved_by_scikit_learn_1_9_gives_the_same_predictions():
    model = SavedModel(FIXTURES / "scikit-learn-1.9/model")
    actual = model.predict_table(str(FIXTURES / "format-1/table.csv"))
    pd.testing.assert_frame_equal(actual, pd.read_csv(FIXTURES / "scikit-learn-1.9/predictions.csv"))
    assert clone(model.native[-1]).categorical_features is None
