"""Encoded tables in a whole search, its result and its saved model."""

import json

import numpy as np
import pandas as pd
import pytest

import kubetune
from examples.predict_without_kubetune import predict
from kubetune_core.artifacts.run_directory import write_results
from kubetune_core.errors import InputError
from kubetune_core.storage import open_storage
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.data import dataset, memory
from kubetune_worker.metrics.intervals import REFITTED_ON_ALL_ROWS_WARNING
from kubetune_worker.models.saved_model import SavedModel
from tests.support.command import invoke_kubetune
from tests.support.data_samples import load_source, make_customers
from tests.support.runs import run_workers
from tests.support.tables import make_table


@pytest.fixture
def run_search(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("kubetune_worker.learners.xgboost.params.DEFAULT_ROUNDS", 5)

    def run_in_new_directory(table, data=None, name="t.csv", **overrides):
        directory = tmp_path_factory.mktemp("run")
        (directory / name).write_text(table if isinstance(table, str) else table.to_csv(index=False))
        SqliteStorage(directory / "run.db", create=True).close()
        spec = {
            "data": {"source": name, "target": "y", **(data or {})},
            "search": {"algorithm": "asha", "budget": {"min": 2, "max": 18}},
            "stop": {"trials": 2},
        }
        summary, evaluations = run_workers((directory, None), spec | overrides, base_dir=directory)
        assert summary.state == "Succeeded", summary.message
        with open_storage(directory) as storage:
            write_results(storage, directory)
        return summary, evaluations, directory / "model"

    return run_in_new_directory


def test_the_result_has_intervals_and_warnings_and_the_model_works_without_kubetune(run_search):
    table = make_customers(200).assign(
        y=lambda table: table["joined"].dt.month + table["active"], code=[1, 2] * 100
    )
    month = table["joined"].dt.month.astype("int64")
    table = table.assign(
        shop=1234567890123456700 + month + 10**18 * table["active"].astype("int64"),
        tiny=table["age"] * 1e-50,
        power=[f"{value} {'kg' if value % 3 else 'lbs'}" for value in table["age"]],
        start=[f"{value:02}:15" for value in month],
    )
    table["y"] += table["age"] / 10
    summary, _, model_directory = run_search(table, {"task": "regression", "types": {"code": "category"}})
    result = json.loads((model_directory.parent / "result.json").read_text())
    low, high = result["best"]["holdoutInterval"]
    assert low < summary.best.holdout < high and len(result["baseline"]["gainInterval"]) == 2
    assert any("orderBy" in warning for warning in result["warnings"])
    frame = pd.read_csv(model_directory.parent / "t.csv")
    np.testing.assert_array_equal(
        predict(model_directory, frame), SavedModel(model_directory).predict_table(frame)["prediction"]
    )


def test_weights_apply_to_training_and_scoring(run_search):
    # Every other row has the opposite label, and no weight.
    table = make_table().assign(w=[1, 0] * 200)
    table["y"] = (table["a"] > 0) == (table["w"] == 1)
    assert run_search(table, {"weight": "w"})[0].best.holdout > 0.95
    assert run_search(table, {"drop": ["w"]})[0].best.holdout < 0.7


def test_a_refit_on_all_rows_changes_the_model_but_not_the_score(run_search):
    table = make_table("regression")
    (plain_summary, _, plain_model), (refitted_summary, _, refitted_model) = (
        run_search(table, validation={"refitOnAll": refit_on_all}) for refit_on_all in (False, True)
    )
    assert (
        refitted_summary.best == plain_summary.best
        and REFITTED_ON_ALL_ROWS_WARNING in refitted_summary.warnings
    )
    holdout = table.iloc[np.loadtxt(plain_model / "holdout_rows.txt", dtype=int)]
    errors = [
        np.abs(
            SavedModel(model_directory).predict_table(holdout)["prediction"] - holdout["y"].to_numpy()
        ).mean()
        for model_directory in (plain_model, refitted_model)
    ]
    assert errors[1] < errors[0]


def test_a_sparse_table_tunes_and_predicts(run_search):
    values = np.random.default_rng(0).normal(size=100)
    content = "".join(
        f"{np.sign(value):+.0f} 1:{value:.3f} {row % 7 + 2}:1\n" for row, value in enumerate(values)
    )
    summary, _, model_directory = run_search(content, name="t.libsvm")
    predictions = SavedModel(model_directory).predict_table(str(model_directory.parent / "t.libsvm"))[
        "probability_1"
    ]
    assert summary.best.holdout > 0.9 and np.corrcoef(predictions, values > 0)[0, 1] > 0.8


@pytest.mark.parametrize(
    ("task", "learner"),
    [("binary", {}), ("multiclass", {"encoding": "impact"}), ("regression", {"params": {"rate_drop": 0.3}})],
)
def test_a_memory_mapped_table_has_the_same_scores(run_search, monkeypatch, task, learner):
    table = make_table(task, row_count=200)
    in_memory_summary, evaluations, _ = run_search(table, learner=learner)
    monkeypatch.setattr(memory, "MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(dataset, "_BLOCK_VALUE_COUNT", 120)
    assert load_source(table).is_memory_mapped
    mapped_summary, mapped_evaluations, _ = run_search(table, learner=learner)
    np.testing.assert_allclose(
        [evaluation.folds for evaluation in mapped_evaluations],
        [evaluation.folds for evaluation in evaluations],
        rtol=1e-5,
    )
    assert mapped_summary.best.holdout == pytest.approx(in_memory_summary.best.holdout, rel=1e-5)


def test_a_column_of_many_categories_is_learned_in_few_rounds(run_search):
    codes = np.random.default_rng(0).integers(100, size=2000)
    table = pd.DataFrame({"shop": [f"shop {code}" for code in codes], "y": codes % 2})
    summary, _, _ = run_search(table, space={"max_depth": {"type": "int", "low": 1, "high": 2}})
    assert summary.best.holdout > 0.99


def test_the_command_line_takes_the_setting_that_a_message_names(tmp_path):
    (tmp_path / "t.csv").write_text("x;y\n" + "1,234;a\n950;b\n2,500;b\n950;a\n" * 5)
    with pytest.raises(InputError, match=r"data\.read\.decimal"):
        load_source(tmp_path / "t.csv")
    command = ["validate", tmp_path / "t.csv", "--target", "y"]
    assert "20 rows" in invoke_kubetune(*command, "--set", "data.read.decimal=comma")


def test_text_labels_of_digits_are_predicted_as_text(tmp_path):
    labels = [str(37 * index) for index in range(25)]
    index = np.arange(500) % 25
    frame = pd.DataFrame({"x": index + np.linspace(0, 0.5, 500), "y": np.array(labels)[index]})
    kubetune.tune(frame, target="y", trials=1, budget=10, workers=1, progress=False, out=tmp_path / "run")
    result = kubetune.load(tmp_path / "run")
    probabilities = result.predict_proba(frame)
    assert list(probabilities.columns) == labels
    assert probabilities.idxmax(axis=1).tolist() == result.predict(frame).tolist()
    assert (result.predict(frame) == frame["y"]).mean() > 0.5
