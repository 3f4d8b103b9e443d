"""The XGBoost learner in real searches."""

import json
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from examples.predict_without_kubetune import predict
from kubetune_core.artifacts.run_directory import write_results
from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from kubetune_core.storage import open_storage
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.xgboost.learner import XGBoostLearner
from kubetune_worker.metrics import find_metric
from kubetune_worker.models.impact import apply_impact_encoding, fit_impact_encoding
from kubetune_worker.models.saved_model import SavedModel
from tests.support.runs import run_workers
from tests.support.tables import build_frame_dataset, make_table

DATA = {"source": "table.csv", "target": "y"}


@pytest.fixture
def run_search(tmp_path):
    """Run a search on a table. Returns its summary, evaluations and run directory."""

    def run_search(
        table, algorithm="asha", trial_count=6, search=None, modify_dataset=lambda dataset: dataset, **fields
    ):
        directory = tmp_path / uuid.uuid4().hex
        directory.mkdir()
        SqliteStorage(directory / "run.db", create=True).close()
        search = {"algorithm": algorithm, "budget": {"min": 3, "max": 27}} | (search or {})
        spec = {"data": DATA, "search": search, "stop": {"trials": trial_count}, **fields}

        def create_learner(config):
            return XGBoostLearner(config, modify_dataset(build_frame_dataset(table, config.spec)))

        summary, evaluations = run_workers((directory, None), spec, create_learner=create_learner)
        with open_storage(directory) as storage:
            write_results(storage, directory)
        return summary, evaluations, directory

    return run_search


def list_results(evaluations):
    return [
        (evaluation.trial, evaluation.stage, evaluation.params, evaluation.budget, evaluation.folds)
        for evaluation in evaluations
    ]


@pytest.mark.parametrize("encoding", ["native", "impact"])
@pytest.mark.parametrize(
    ("task", "metric"), [("binary", "auc"), ("multiclass", "accuracy"), ("regression", "r2")]
)
def test_the_saved_model_reproduces_the_holdout_score(run_search, task, metric, encoding):
    table = make_table(task)
    summary, _, directory = run_search(
        table, metric=metric, learner={"encoding": encoding, "params": {"learning_rate": 0.3}}
    )
    assert summary.best.holdout > 0.6 and summary.baseline.holdout > 0.6

    holdout = table.iloc[np.loadtxt(directory / "model" / "holdout_rows.txt", dtype=int)]
    standalone_predictions, predictions = (
        predict(directory / "model", holdout),
        SavedModel(directory / "model").predict_table(holdout),
    )
    classes = json.loads((directory / "model" / "preprocessing.json").read_text())["classes"]
    target = holdout["y"].astype(str).map(classes.index) if classes else holdout["y"]
    assert (
        find_metric(metric, task, len(classes)).score(target.to_numpy(), standalone_predictions, None)
        == summary.best.holdout
    )
    columns = [f"probability_{label}" for label in classes[task == "binary" :]] or ["prediction"]
    assert np.array_equal(predictions[columns].to_numpy().squeeze(), standalone_predictions)

    unseen, missing = (
        SavedModel(directory / "model").predict_table(holdout.assign(colour=value))
        for value in ("mauve", None)
    )
    assert unseen.equals(missing)


def test_a_hot_start_gives_exactly_the_scores_of_a_cold_one(run_search):
    hot, cold = (
        run_search(make_table(), search={"hotStart": hot}, trial_count=12)[1] for hot in (True, False)
    )
    assert list_results(hot) == list_results(cold)
    assert any(evaluation.stage == 3 and evaluation.params["subsample"] < 0.9 for evaluation in hot)


@pytest.mark.parametrize("algorithm", ["auto", "random", "asha"])
def test_the_trials_and_the_model_depend_on_the_seed_but_not_on_the_holdout_labels(run_search, algorithm):
    def flip_holdout_labels(dataset):
        target = dataset.target.copy()
        target[dataset.holdout] = 1 - target[dataset.holdout]
        return replace(dataset, target=target)

    options = {"learner": {"encoding": "impact"}, "validation": {"holdoutFor": "all"}}
    summary, evaluations, directory = run_search(make_table(), algorithm, 25, **options)
    flipped_summary, flipped_evaluations, flipped_directory = run_search(
        make_table(), algorithm, 25, modify_dataset=flip_holdout_labels, **options
    )
    assert list_results(evaluations) == list_results(flipped_evaluations)
    assert (directory / "model/model.ubj").read_bytes() == (
        flipped_directory / "model/model.ubj"
    ).read_bytes()
    assert flipped_summary.best.holdout == pytest.approx(1 - summary.best.holdout)
    assert all(evaluation.holdout is not None for evaluation in evaluations if evaluation.state == "complete")
    _, other_evaluations, _ = run_search(make_table(), algorithm, 3, seed=2, **options)
    assert list_results(other_evaluations) != list_results(evaluations)[: len(other_evaluations)]


def test_early_stopping_selects_the_rounds_whose_scores_it_reports(run_search):
    params = {"params": {"eta": 0.9, "subsample": 0.7}}
    options = {
        "trial_count": 1,
        "metric": "logloss",
        "learner": params,
        "space": {"max_depth": {"type": "choice", "values": [6]}},
    }
    _, [early], _ = run_search(make_table(), "random", search={"budget": {"min": 1, "max": 2000}}, **options)
    assert early.budget < 50
    _, [direct], _ = run_search(
        make_table(), search={"budget": {"min": early.budget, "max": early.budget}}, **options
    )
    assert (direct.folds, direct.holdout) == (early.folds, early.holdout)


def test_impact_encoding_keeps_a_rows_own_target_out_of_its_value():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"k{row // 2}" for row in range(4000)], "y": rng.integers(0, 2, 4000)})
    dataset = build_frame_dataset(table.sample(frac=1, random_state=0), parse_spec({"data": DATA}))
    encoded, tables = fit_impact_encoding(dataset, dataset.train, 0)
    leaky = apply_impact_encoding(dataset.features[dataset.train], tables)
    cross_fit_correlation, leaky_correlation = (
        np.corrcoef(features[:, 0], dataset.target[dataset.train])[0, 1] for features in (encoded, leaky)
    )
    assert abs(cross_fit_correlation) < 0.08 and leaky_correlation > 0.6


def test_without_a_holdout_there_is_still_a_model(run_search):
    summary, _, directory = run_search(make_table(), validation={"holdout": 0})
    assert summary.best.holdout is None and summary.baseline is None
    assert len(SavedModel(directory / "model").predict_table(make_table(row_count=7))) == 7


def test_parameters_that_need_other_matrices_train(run_search):
    space = {
        "max_bin": {"type": "choice", "values": [8, 16, 32, 64]},
        "tree_method": {"type": "choice", "values": ["hist", "approx"]},
    }
    learner = {"params": {"monotone_constraints": {"a": 1}, "interaction_constraints": [[0, 2]]}}
    summary, _, _ = run_search(make_table(), "grid", 8, space=space, learner=learner)
    assert (summary.evaluations, summary.failures) == (8, 0)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"learner": {"params": {"max_dept": 3}}}, r"learner.params.max_dept: .* did you mean 'max_depth'"),
        ({"learner": {"params": {"n_estimators": 3}}}, "set search.budget"),
        ({"learner": {"params": {"eta": 1, "learning_rate": 1}}}, "the same parameter"),
        ({"learner": {"params": {"objective": "binary:hinge"}}}, "binary:logistic"),
        ({"space": {"subsample": {"type": "float", "low": 0.5, "high": 2}}}, r"space.subsample: .*\[0, ?1\]"),
        (
            {"space": {"grow_policy": {"type": "choice", "values": ["lossgide"]}}},
            "space.grow_policy: .*lossguide",
        ),
        ({"metric": "acuracy"}, "did you mean 'accuracy'"),
        ({"metric": "rmse"}, "does not suit a binary task"),
        ({"learner": {"direction": "minimize"}}, "auc is to maximize"),
    ],
)
def test_invalid_settings_are_refused(fields, message, tmp_path):
    spec = parse_spec({"data": DATA, **fields})
    with pytest.raises(InputError, match=message):
        XGBoostLearner(LearnerConfig(spec, tmp_path), build_frame_dataset(make_table(), spec))
