"""The scikit-learn learner in the test's own process."""

import time

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

from kubetune_core.errors import InputError
from kubetune_core.records import Evaluation
from kubetune_core.spec import parse_spec
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import EvaluationRequest, LearnerConfig
from kubetune_worker.learners.registry import make_local_learner
from kubetune_worker.models.saved_model import SavedModel
from kubetune_worker.pruners.criteria import PruningCriteria
from kubetune_worker.pruners.thresholds import PruningThresholds, ReferenceScores
from kubetune_worker.search_space.space import SearchSpace
from tests.support.runs import UNIT_INTERVAL
from tests.support.tables import make_table

BOOSTING = "sklearn.ensemble.HistGradientBoostingClassifier"
FOREST = "sklearn.ensemble.RandomForestClassifier"
MLP = "sklearn.neural_network.MLPRegressor"
SVC = "sklearn.svm.SVC"


@pytest.fixture
def create_learner(tmp_path):
    def create_learner(estimator, table=None, learner=None, data=None, **fields):
        (make_table() if table is None else table).to_parquet(tmp_path / "table.parquet")
        spec = {
            "data": {"source": "table.parquet", "target": "y", **(data or {})},
            "learner": {"type": "sklearn", "estimator": estimator, **(learner or {})},
        }
        return make_local_learner(LearnerConfig(parse_spec(spec | fields), tmp_path))

    return create_learner


def make_request(budget=None, data_fraction=1.0, criteria=None):
    return EvaluationRequest(budget, data_fraction, criteria, lambda: None, ActivityTimer(time.monotonic))


def refit_params(learner, directory, params, budget=None):
    best_evaluation = Evaluation(
        trial=0, stage=1, state="complete", params=params, worker="", rung_key="", budget=budget
    )
    return learner.refit(best_evaluation, None, directory, lambda: None)


@pytest.mark.parametrize(
    ("estimator", "task", "encoding"),
    [
        (BOOSTING, "binary", "native"),
        ("lightgbm.LGBMClassifier", "multiclass", "native"),
        ("sklearn.ensemble.ExtraTreesRegressor", "regression", "impact"),
        (SVC, "binary", "native"),
        (SVC, "multiclass", "impact"),
        ("sklearn.svm.SVR", "regression", "native"),
        (MLP, "regression", "native"),
        ("sklearn.linear_model.LogisticRegression", "multiclass", "native"),
        ("sklearn.linear_model.ElasticNet", "regression", "native"),
    ],
)
def test_the_default_space_learns_and_the_saved_model_repeats_the_holdout_score(
    create_learner, tmp_path, estimator, task, encoding
):
    table = make_table(task)
    if task == "regression":
        table["y"] = table["y"] * 1e5 + 1e6
    metric = "r2" if task == "regression" else "auc"
    learner = create_learner(estimator, table, {"encoding": encoding}, metric=metric)
    space = SearchSpace(learner.default_space)
    budget = learner.get_stage(27, 27).budget
    for corner in (0, 1):
        learner.create_trainer(space.decode([corner] * len(space)), 0).evaluate(make_request(budget and 1))
    params = space.find_nearest_params(learner.default_params)
    trainer = learner.create_trainer(params, 0)
    assert min(trainer.evaluate(make_request(budget)).folds) > 0.6 and trainer.score_holdout() > 0.6

    result = refit_params(learner, tmp_path, params, budget)
    rows = learner.dataset.holdout
    predicted = SavedModel(tmp_path).predict_table(table.iloc[rows].drop(columns="y"))
    predictions = (
        predicted.filter(like="probability").to_numpy() if task != "regression" else predicted["prediction"]
    )
    predictions = predictions[:, 1] if task == "binary" else np.asarray(predictions)
    assert learner.metric.score(learner.dataset.target[rows], predictions, None) == pytest.approx(
        result.holdout
    )
    assert result.holdout_interval[0] < result.holdout < result.holdout_interval[1]
    assert result.holdout > 0.6 and result.baseline is not None


@pytest.mark.parametrize("estimator", [BOOSTING, FOREST])
def test_a_hot_start_keeps_the_trees_and_scores_as_a_cold_one(create_learner, estimator):
    learner, params = create_learner(estimator), {"max_features": 0.5}
    hot = learner.create_trainer(params, 0)
    hot.evaluate(make_request(3))
    first = hot._models[0].estimator
    assert hot.evaluate(make_request(9)) == learner.create_trainer(params, 0).evaluate(make_request(9))
    assert hot._models[0].estimator is first


def test_a_warm_started_solver_runs_only_the_new_iterations(create_learner):
    trainer = create_learner(MLP, make_table("regression")).create_trainer({}, 0)
    for budget in (2, 6):
        trainer.evaluate(make_request(budget))
    assert len(trainer._models[0].estimator.loss_curve_) == 6


def test_without_a_budget_parameter_the_stages_are_fractions_of_the_rows(create_learner):
    assert create_learner(SVC).default_budget == (1, 1)
    learner = create_learner(SVC, make_table(row_count=2400))
    assert learner.default_budget == (1, 3)
    trainer = learner.create_trainer({}, 0)
    trainer.evaluate(make_request(data_fraction=learner.get_stage(1, 3).data_fraction))
    assert trainer._models[0].estimator.shape_fit_[0] == round(1280 / 3)
    assert create_learner(FOREST, learner={"params": {"n_estimators": 5}}).get_stage(1, 3).budget is None


def test_preprocessing_never_sees_the_rows_that_are_scored(create_learner):
    table = make_table()
    before = create_learner(SVC, table)
    outside = np.setdiff1d(np.arange(len(table)), before.dataset.folds[0].train)
    table.loc[outside, "a"] += 1000
    table.loc[outside, "colour"] = "unseen"
    after = create_learner(SVC, table)
    assert np.array_equal(before.get_preprocessor(0, 1.0)._features, after.get_preprocessor(0, 1.0)._features)


def test_margins_become_probabilities_that_keep_the_labels_and_are_calibrated(create_learner, tmp_path):
    learner = create_learner(SVC, make_table(row_count=1500))
    refit_params(learner, tmp_path, {"C": 0.05})
    model, new_table = SavedModel(tmp_path), make_table(row_count=3000, seed=1)
    probabilities = model.predict_table(new_table)["probability_yes"]
    assert probabilities[probabilities > 0.5].mean() == pytest.approx(
        (new_table["y"] == "yes")[probabilities > 0.5].mean(), abs=0.05
    )
    features = learner.dataset.features
    assert np.array_equal(
        model.native.predict(features), model.predict_table(make_table(row_count=1500))["prediction"] == "yes"
    )


def test_a_much_worse_configuration_is_pruned_after_one_fold(create_learner):
    thresholds = PruningThresholds(ReferenceScores([0.99, 0.99, 0.99], -1, 0.001), None, None)
    scores = (
        create_learner(SVC)
        .create_trainer({"gamma": 100}, 0)
        .evaluate(make_request(criteria=PruningCriteria(None, thresholds)))
    )
    assert (scores.is_pruned, len(scores.folds)) == (True, 1)


def test_weights_reach_the_estimator(create_learner, tmp_path):
    table = make_table()
    table["w"] = np.where(table["y"] == "yes", 1000, 1)
    refit_params(
        create_learner("sklearn.linear_model.LogisticRegression", table, data={"weight": "w"}), tmp_path, {}
    )
    assert (SavedModel(tmp_path).predict_table(table)["prediction"] == "yes").mean() > (
        table["y"] == "yes"
    ).mean() + 0.1
    with pytest.raises(InputError, match="takes no sample weights"):
        create_learner(
            "sklearn.neighbors.KNeighborsClassifier", table, data={"weight": "w"}, space={"p": UNIT_INTERVAL}
        )


@pytest.mark.parametrize("estimator", [BOOSTING, "sklearn.svm.LinearSVC"])
def test_a_sparse_table_trains_and_predicts(create_learner, tmp_path, estimator):
    features = (np.random.default_rng(0).random((300, 20)) < 0.2) * 1.0
    target = features[:, :3].any(axis=1)
    dump_svmlight_file(features, target, str(tmp_path / "rows.libsvm"))
    refit_params(create_learner(estimator, data={"source": "rows.libsvm", "target": None}), tmp_path, {})
    assert (
        roc_auc_score(
            target, SavedModel(tmp_path).predict_table(str(tmp_path / "rows.libsvm"))["probability_1"]
        )
        > 0.95
    )


def test_the_integer_1_and_the_float_1_are_distinguished(create_learner):
    def format_max_features(estimator, value):
        learner = create_learner(estimator, learner={"params": {"max_features": value}})
        return repr(learner.factory.make_estimator({}, 0).max_features)

    assert (
        format_max_features(FOREST, {"float": 1}),
        format_max_features(FOREST, {"int": 1}),
        format_max_features(BOOSTING, 1.0),
    ) == ("1.0", "1", "1.0")
    with pytest.raises(InputError, match=r"write \{float: 1\} or \{int: 1\}"):
        create_learner(FOREST, space={"max_features": {"type": "choice", "values": ["sqrt", 1.0]}})
    create_learner(FOREST, space={"min_samples_leaf": {"type": "choice", "values": [1, 5]}})


@pytest.mark.parametrize(
    ("estimator", "fields", "message"),
    [
        ("sklearn.svm.SVCC", {}, "did you mean 'SVC'"),
        ("sklearn.svm.SVR", {}, "the task is binary, and SVR is no classifier"),
        ("sklearn.pipeline.Pipeline", {}, "name a function of yours"),
        ("sklearn.neighbors.KNeighborsClassifier", {}, "spec.space: is required"),
        (SVC, {"space": {"gama": UNIT_INTERVAL}}, "spec.space.gama: .* did you mean 'gamma'"),
        (SVC, {"space": {"C": UNIT_INTERVAL}}, "spec.space.C: The 'C' parameter of SVC must be"),
        (
            SVC,
            {"learner": {"params": {"kernel": "rfb"}}},
            "spec.learner.params.kernel: The 'kernel' parameter",
        ),
        (SVC, {"learner": {"budgetParameter": "max_iter"}}, "give the range of max_iter"),
        (
            "lightgbm.LGBMClassifier",
            {"space": {"learning_rat": UNIT_INTERVAL}},
            "did you mean 'learning_rate'",
        ),
    ],
)
def test_an_invalid_learner_is_refused_before_any_trial(create_learner, estimator, fields, message):
    with pytest.raises(InputError, match=message):
        create_learner(estimator, **fields)


def test_a_model_that_holds_the_users_code_loads_only_when_trusted(create_learner, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_pipeline.py").write_text(
        "from sklearn.pipeline import make_pipeline\n"
        "from sklearn.preprocessing import FunctionTransformer\n"
        "from sklearn.tree import DecisionTreeClassifier\n"
        "def doubled(rows): return 2 * rows\n"
        "def make(): return make_pipeline(FunctionTransformer(doubled), DecisionTreeClassifier())\n"
    )
    depth = "decisiontreeclassifier__max_depth"
    learner = create_learner("own_pipeline.make", space={depth: {"type": "int", "low": 1, "high": 4}})
    refit_params(learner, tmp_path, {depth: 3})
    with pytest.raises(InputError, match=r"would run the code of own_pipeline\.doubled"):
        SavedModel(tmp_path)
    assert SavedModel(tmp_path, ["own_pipeline.doubled"]).native[-1][-1].get_depth() == 3


def test_a_stage_that_does_not_improve_the_loss_ends_a_pruned_trial(create_learner):
    pruning = PruningCriteria(None, PruningThresholds(None, None, 9))
    for criteria, expected in ((pruning, [False, True]), (None, [False, False])):
        trainer = create_learner(FOREST).create_trainer({}, 0)
        assert [trainer.evaluate(make_request(3, criteria=criteria)).is_final for _ in range(2)] == expected
