"""The scikit-learn learner and its trainer."""

import hashlib
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kubetune_core.records import Evaluation, Params
from kubetune_core.state.experiment import StageInfo
from kubetune_worker.data.dataset import Dataset, Matrix, RowIndices
from kubetune_worker.learners.base import EvaluationRequest, FoldScores, LearnerConfig, Trainer
from kubetune_worker.learners.evaluation import score_folds
from kubetune_worker.learners.sklearn.factory import EstimatorFactory
from kubetune_worker.learners.sklearn.preprocessing import FoldPreprocessor
from kubetune_worker.learners.sklearn.saving import save_pipeline
from kubetune_worker.learners.table import FittedModel, Fitter, TableLearner, compute_holdout_score
from kubetune_worker.learners.user_code import compute_code_fingerprint
from kubetune_worker.metrics import Array
from kubetune_worker.models import estimator_predictions
from kubetune_worker.models.preprocessing import Preprocessing

# On fewer rows than these, a configuration's score says little about its score on the whole table.
_MIN_STAGE_ROWS = 400
_MIN_ROWS_PER_CLASS = 30
_MIN_RAREST_CLASS_ROWS = 10
# The last stage has at most this many times the rows of the first.
_MAX_ROW_RATIO = 27


class FoldModel(NamedTuple):
    estimator: Any
    # The estimator, wrapped so that it predicts in the target's units.
    wrapped_estimator: Any
    preprocessor: FoldPreprocessor
    budget: int | None
    temperature: float | None = None


class SklearnLearner(TableLearner):
    def __init__(self, config: LearnerConfig, dataset: Dataset) -> None:
        self.factory = factory = EstimatorFactory(config, dataset)
        super().__init__(config, dataset, factory.default_metric)
        self.fingerprint = hashlib.sha256(
            (dataset.fingerprint + compute_code_fingerprint(config, factory.source_files)).encode()
        ).hexdigest()
        self.default_space, self.budget_parameter = factory.default_space, factory.budget_parameter
        self.default_budget = (
            factory.family.budget if factory.budget_parameter else (1, self._compute_row_ratio())
        )
        # By fold index and data fraction.
        self._preprocessors: dict[tuple[int, float], FoldPreprocessor] = {}
        # Preprocess now, so that it does not count toward `stop.time` and the worker's memory use is known.
        for fold_index in range(len(dataset.folds)):
            _ = self.get_preprocessor(fold_index, 1.0).valid_features
        self.default_params = factory.get_default_params(len(dataset.schema.columns))

    def _compute_row_ratio(self) -> int:
        """Return how many times more rows the last stage has than the first."""
        dataset = self.dataset
        row_count = min(len(fold.train) for fold in dataset.folds)
        min_rows = max(_MIN_STAGE_ROWS, _MIN_ROWS_PER_CLASS * len(dataset.schema.classes))
        if dataset.schema.classes:
            rarest_count = max(int(np.bincount(dataset.target[dataset.train].astype(int)).min()), 1)
            min_rows = max(min_rows, _MIN_RAREST_CLASS_ROWS * len(dataset.train) // rarest_count)
        factor, ratio = self.config.spec.search.budget.factor, 1
        while ratio * factor <= min(row_count / min_rows, _MAX_ROW_RATIO):
            ratio *= factor
        return ratio

    def get_stage(self, budget: int | None, max_budget: int | None) -> StageInfo:
        if self.factory.budget_parameter:
            return StageInfo(budget=budget)
        return StageInfo(budget=None, data_fraction=budget / max_budget if budget and max_budget else 1.0)

    def get_preprocessor(self, fold_index: int, data_fraction: float) -> FoldPreprocessor:
        key = fold_index, data_fraction
        if key not in self._preprocessors:
            train_rows = self.dataset.get_fold_rows(fold_index, data_fraction)
            valid_rows = self.dataset.folds[fold_index].valid
            self._preprocessors[key] = FoldPreprocessor(
                self.dataset, self.config, self.factory, train_rows, valid_rows
            )
        return self._preprocessors[key]

    def fit_fold(
        self, estimator: Any, preprocessor: FoldPreprocessor, budget: int | None
    ) -> tuple[FoldModel, Array]:
        """Fit `estimator`, and return the model with its predictions for the fold's validation rows."""
        model = FoldModel(estimator, _fit_estimator(preprocessor, estimator), preprocessor, budget)
        if not self._needs_calibration(estimator):
            return model, self.predict(model, preprocessor.valid_features)
        margins = estimator_predictions.compute_margins(estimator, preprocessor.valid_features)
        valid_target = self.dataset.target[preprocessor.valid_rows]
        temperature = estimator_predictions.fit_temperature(estimator, margins, valid_target)
        class_count = len(self.dataset.schema.classes)
        probabilities = estimator_predictions.convert_margins(estimator, margins, class_count, temperature)
        return model._replace(temperature=temperature), probabilities

    def _needs_calibration(self, estimator: Any) -> bool:
        return bool(self.dataset.schema.classes) and estimator_predictions.has_only_margins(estimator)

    def predict(self, model: FoldModel, features: Matrix) -> Array:
        class_count = len(self.dataset.schema.classes)
        return estimator_predictions.predict(
            model.wrapped_estimator, features, class_count, model.temperature
        )

    def create_trainer(self, params: Params, seed: int) -> Trainer:
        return _SklearnTrainer(self, params, seed)

    def create_fitter(self, rows: RowIndices, raise_if_cancelled: Callable[[], None]) -> Fitter:
        dataset, seed = self.dataset, self.config.spec.seed
        # Free the folds' memory for the larger fit. A search that continues builds them again.
        self._preprocessors.clear()
        preprocessor = FoldPreprocessor(dataset, self.config, self.factory, rows, dataset.holdout)
        # The baseline is fitted after the best configuration, and uses its loss.
        best_params: Params = {}

        def fit_model(evaluation: Evaluation | None) -> FittedModel:
            raise_if_cancelled()
            budget = evaluation.budget if evaluation else None
            if evaluation:
                best_params.update(evaluation.params)
                make_estimator = partial(self.factory.make_estimator, evaluation.params, seed, budget)
            else:
                make_estimator = partial(self.factory.make_baseline, best_params, seed)
            estimator, temperature = make_estimator(), None
            if self._needs_calibration(estimator):
                last_fold = self.get_preprocessor(len(dataset.folds) - 1, 1.0)
                temperature = self.fit_fold(make_estimator(), last_fold, budget)[0].temperature
            # A library's defaults assume the unscaled target: on a standardized one, a lasso's fit only a constant.
            wrapped_estimator = _fit_estimator(preprocessor, estimator, may_scale=evaluation is not None)
            model = FoldModel(estimator, wrapped_estimator, preprocessor, budget, temperature)

            def save_model(directory: Path) -> None:
                preprocessing = Preprocessing(
                    dataset.schema, preprocessor.impact_tables, temperature=temperature
                )
                save_pipeline(directory, preprocessor.build_pipeline(wrapped_estimator), preprocessing)

            return FittedModel(lambda: self.predict(model, preprocessor.valid_features), save_model)

        return fit_model


def _fit_estimator(preprocessor: FoldPreprocessor, estimator: Any, *, may_scale: bool = True) -> Any:
    # A small budget stops a solver early on purpose.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return preprocessor.fit_estimator(estimator, may_scale=may_scale)


class _SklearnTrainer(Trainer):
    def __init__(self, learner: SklearnLearner, params: Params, seed: int) -> None:
        self._learner = learner
        self._params = params
        self._seed = seed
        # By fold index.
        self._models: dict[int, FoldModel] = {}
        self._latest_loss: float | None = None

    def evaluate(self, request: EvaluationRequest) -> FoldScores:
        learner = self._learner
        scores = score_folds(partial(self._score_fold, request), len(learner.dataset.folds), request)
        previous_loss, loss = self._latest_loss, learner.to_loss(fmean(scores.folds))
        self._latest_loss = loss
        if request.stopping_criteria is None or not request.budget or previous_loss is None:
            return scores
        return scores._replace(is_final=request.stopping_criteria.should_end_trial(previous_loss, loss))

    def _score_fold(self, request: EvaluationRequest, fold_index: int) -> float:
        learner = self._learner
        preprocessor = learner.get_preprocessor(fold_index, request.data_fraction)
        estimator = self._take_estimator(fold_index, preprocessor, request.budget)
        self._models[fold_index], predictions = learner.fit_fold(estimator, preprocessor, request.budget)
        dataset, rows = learner.dataset, preprocessor.valid_rows
        return learner.metric.score(dataset.target[rows], predictions, dataset.get_weights(rows))

    def _take_estimator(self, fold_index: int, preprocessor: FoldPreprocessor, budget: int | None) -> Any:
        """Remove the fold's previous model. Return its estimator if that can continue, or else a new one."""
        factory, previous = self._learner.factory, self._models.pop(fold_index, None)
        if (
            previous
            and previous.preprocessor is preprocessor
            and (previous.budget and budget and previous.budget < budget)
            and factory.enable_warm_start(previous.estimator, previous.budget, budget)
        ):
            return previous.estimator
        return factory.make_estimator(self._params, self._seed, budget)

    def score_holdout(self) -> float | None:
        learner, rows = self._learner, self._learner.dataset.holdout
        if not len(rows):
            return None
        predictions = [
            learner.predict(model, model.preprocessor.transform_rows(rows)) for model in self._models.values()
        ]
        return compute_holdout_score(learner.dataset, learner.metric, np.mean(predictions, axis=0))

    def close(self) -> None:
        self._models.clear()
