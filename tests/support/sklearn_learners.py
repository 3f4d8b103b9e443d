"""The scikit-learn learner in the test's own process."""

import time
from pathlib import Path

from kubetune_core.records import Evaluation
from kubetune_core.spec import parse_spec
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import EvaluationRequest, LearnerConfig
from kubetune_worker.learners.sklearn.learner import SklearnLearner
from kubetune_worker.models.saved_model import SavedModel
from tests.support.tables import build_frame_dataset


def make_sklearn_learner(estimator, table, params=None, *, data=None, normalize_units=True, **sections):
    spec = parse_spec(
        {
            "data": {"source": "unused", "target": "y", **(data or {})},
            "learner": {"type": "sklearn", "estimator": estimator, "params": params or {}},
            **sections,
        }
    )
    config = LearnerConfig(spec, Path(), normalize_units=normalize_units)
    return SklearnLearner(config, build_frame_dataset(table, spec))


def evaluate_params(learner, params, budget=None):
    """Return the score of each fold."""
    request = EvaluationRequest(budget, 1.0, None, lambda: None, ActivityTimer(time.monotonic))
    return learner.create_trainer(params, 0).evaluate(request).folds


def refit_model(learner, directory, params, budget=None):
    """Return the final result, and the model as loaded from `directory`."""
    best_evaluation = Evaluation(
        trial=0, stage=1, state="complete", params=params, worker="", rung_key="", budget=budget
    )
    return learner.refit(best_evaluation, None, directory, lambda: None), SavedModel(directory)
