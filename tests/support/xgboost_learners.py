"""The XGBoost learner in this process, without a worker."""

import time
from dataclasses import replace
from functools import cache
from pathlib import Path

from kubetune_core.records import Evaluation
from kubetune_core.spec import parse_spec
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import EvaluationRequest, LearnerConfig
from kubetune_worker.learners.xgboost.learner import XGBoostLearner
from tests.support.tables import build_frame_dataset, make_table

SPEC = {"data": {"source": "table.csv", "target": "y"}, "validation": {"folds": 2}}


@cache
def get_dataset(task="regression"):
    return build_frame_dataset(make_table(task), parse_spec(SPEC))


def make_xgboost_learner(task="regression", target=None, weights=None, normalize_units=True, **fields):
    dataset = get_dataset(task)
    dataset = replace(dataset, target=dataset.target if target is None else target, weights=weights)
    return XGBoostLearner(
        LearnerConfig(parse_spec(SPEC | fields), Path(), normalize_units=normalize_units), dataset
    )


def evaluate_params(learner, params, rounds=15):
    request = EvaluationRequest(rounds, 1.0, None, lambda: None, ActivityTimer(time.monotonic))
    return learner.create_trainer(params, 0).evaluate(request).folds


def refit_params(learner, params, directory, rounds=15):
    best_evaluation = Evaluation(
        trial=1, stage=1, state="complete", worker="w", rung_key="", params=params, budget=rounds
    )
    return learner.refit(best_evaluation, None, directory, lambda: None)
