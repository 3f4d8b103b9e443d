import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import kubetune
from tests.support.tables import make_table
from tests.support.worker_threads import use_worker_threads

EXAMPLES = Path(__file__).parents[3] / "examples"
QUIET = {"workers": 1, "progress": False}


def test_a_frame_gives_a_model_that_predicts_its_own_labels_also_once_loaded(tmp_path):
    table = make_table().set_axis(range(1000, 1400))
    table["y"] = table["y"] == "yes"
    result = kubetune.tune(
        table, target="y", trials=2, budget=9, params={"eta": 0.3}, validation={"holdout_for": "all"}, **QUIET
    )
    assert result.folder.parent == tmp_path / "runs" and not list(result.folder.rglob("*.parquet"))
    evaluations = result.evaluations
    assert evaluations["score"].max() == result.best_score and evaluations["holdout"].notna().any()
    assert evaluations.loc[evaluations["score"].idxmax(), "alpha"] == result.best_params["alpha"]

    loaded, holdout_rows = (
        kubetune.load(result.folder),
        table.iloc[np.loadtxt(result.folder / "model/holdout_rows.txt", int)],
    )
    probabilities = loaded.predict_proba(holdout_rows)
    assert list(probabilities) == [False, True] and probabilities.index.equals(holdout_rows.index)
    assert roc_auc_score(holdout_rows["y"], probabilities[True]) == pytest.approx(result.holdout_score)
    assert (
        loaded.predict(holdout_rows).dtype == bool
        and (loaded.predict(holdout_rows) == holdout_rows["y"]).mean() > 0.7
    )


@use_worker_threads()
def test_an_estimator_class_is_tuned_and_string_labels_stay_strings():
    table = make_table()
    table["y"] = table["y"].map({"yes": "1", "no": "0"})
    space = {"C": np.array([0.1, 1.0]), "class_weight": [None]}
    result = kubetune.tune(table, target="y", estimator=LogisticRegression, space=space, **QUIET)
    assert result.summary.stop_reason == "SpaceExhausted"
    assert (kubetune.load(result.folder).predict(table) == table["y"]).mean() > 0.8


def test_a_script_needs_no_main_guard_and_its_function_keeps_its_imports_and_working_directory(tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/neighbour.py").write_text("def square(x): return x * x")
    (tmp_path / "centre.txt").write_text("3")
    (tmp_path / "scripts/main.py").write_text(
        """
import kubetune
from neighbour import square

print("started")
offset = 10

def objective(trial):
    assert [type(trial.params[name]) for name in ("x", "share", "count")] == [int, float, int]
    return square(trial.params["x"] - int(open("centre.txt").read())) + offset

options = {"space": {"x": kubetune.Int(0, 9), "share": [1.0]}, "params": {"count": 1}, "algorithm": "random"}
print(kubetune.tune(objective, trials=3, out="run", **options).summary.trials)
print(kubetune.tune(objective, trials=10, out="run", progress=False, **options))
"""
    )
    output = subprocess.check_output([sys.executable, "scripts/main.py"], text=True)
    assert output.count("started") == 1 and "Succeeded (TrialLimit)" in output
    assert output.endswith(
        "\n3\n<Result objective: Succeeded, 10 trials, score 10.0000 with {'share': 1.0, 'x': 3}>\n"
    )
    with pytest.raises(kubetune.InputError, match="cannot predict for a function"):
        kubetune.load("run").predict(pd.DataFrame())


@use_worker_threads()
def test_a_function_that_always_fails_raises_with_its_error():
    with pytest.raises(kubetune.KubetuneError, match="ZeroDivisionError"):
        kubetune.tune(lambda trial: 1 / 0, space={"x": kubetune.Float(0, 1)}, algorithm="random", **QUIET)


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.zeros((3, 3)), {}, "expected a DataFrame, a function"),
        (lambda trial: 0, {}, "needs a space"),
        (lambda trial: 0, {"space": {"x": (0, 1)}}, "expected kubetune.Float"),
        (lambda trial: 0, {"space": {"x": kubetune.Float(1, 0)}}, "low must be below high"),
        (lambda trial, lock=LOCK: 0, {"space": {"x": [1]}}, "cannot be sent to a worker"),
        (make_table(), {"target": "y", "estimator": LogisticRegression()}, "use kubetune.SearchCV"),
        (make_table(), {"target": "y", "validation": {"fold": 3}}, "did you mean 'folds'"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_directory(source, options, message):
    with pytest.raises(kubetune.InputError, match=message):
        kubetune.tune(source, **options)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("example", "model_file", "max_loss"),
    [
        ("function/experiment.yaml", "weights.npy", 0.3),
        ("command/experiment.yaml", "checkpoint", 1),
        ("svm.yaml", "model.skops", -0.9),
        ("lightgbm.yaml", "model.skops", 70),
    ],
)
@use_worker_threads()
def test_each_learners_example_runs(example, model_file, max_loss):
    result = kubetune.tune(EXAMPLES / example, trials=3, **QUIET)
    assert result.summary.failures == 0 and (result.folder / "model" / model_file).is_file()
    assert result.best_score * (-1 if result.summary.direction == "maximize" else 1) < max_loss
