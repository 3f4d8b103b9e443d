"""Train one configuration's boosters, one for each fold."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import xgboost

from kubetune_core.records import Params
from kubetune_core.spec.learner import get_loss_sign
from kubetune_worker.data.dataset import Dataset
from kubetune_worker.data.memory import release_memory
from kubetune_worker.learners.base import EvaluationError, EvaluationRequest, FoldScores, Trainer
from kubetune_worker.learners.evaluation import score_learning_curves
from kubetune_worker.learners.table import compute_holdout_score
from kubetune_worker.learners.xgboost.large_tables import LARGE_TABLE_PARAMS, BlockPredictor
from kubetune_worker.learners.xgboost.matrices import FoldMatrices
from kubetune_worker.learners.xgboost.params import DEFAULT_PARAMS, format_xgboost_error
from kubetune_worker.metrics import Array, Metric

# After a trial with more rounds, freed memory is returned to the operating system.
_MEMORY_RELEASE_ROUNDS = 200


class IncrementalBooster:
    """A booster that can be trained further, and can predict with any prefix of its rounds."""

    def __init__(self, params: Params, matrices: FoldMatrices) -> None:
        self.matrices = matrices
        self._train_matrix = matrices.get_train_matrix(params)
        self._transform = matrices.scaling.get_transform(params)
        params = matrices.scaling.convert_params(params)
        self._params = LARGE_TABLE_PARAMS | params if matrices.dataset.is_memory_mapped else params
        self._valid_predictor, self._holdout_predictor = (
            BlockPredictor(matrices.dataset, rows, matrices.impact_tables, self._params)
            for rows in (matrices.valid_rows, matrices.dataset.holdout)
        )
        self.round_count = 0
        # The validation score by round count.
        self.scores: dict[int, float] = {}

    @cached_property
    def booster(self) -> xgboost.Booster:
        # Created on first use, since a trial is often pruned before its later folds.
        return xgboost.Booster(self._params, [self._train_matrix])

    def train_rounds(self, rounds: int, raise_if_cancelled: Callable[[], None]) -> None:
        while self.round_count < rounds:
            raise_if_cancelled()
            self.booster.update(self._train_matrix, self.round_count)
            self.round_count += 1

    def predict_valid(self, rounds: int | None = None) -> Array:
        if self.matrices.dataset.is_memory_mapped:
            return self._transform.decode(
                self._valid_predictor.predict(self.booster, min(rounds or self.round_count, self.round_count))
            )
        # XGBoost caches its predictions for this matrix, and runs only the trees that are new.
        iteration_range = (0, rounds if rounds and rounds < self.round_count else 0)
        return self._transform.decode(
            self.booster.predict(
                self.matrices.valid_matrix, iteration_range=iteration_range, validate_features=False
            )
        )

    def predict_holdout(self, rounds: int) -> Array:
        return self._transform.decode(self._holdout_predictor.predict(self.booster, rounds))


class XGBoostTrainer(Trainer):
    def __init__(
        self,
        params: Params,
        dataset: Dataset,
        metric: Metric,
        get_fold_matrices: Callable[[float], list[FoldMatrices]],
    ) -> None:
        self._params = params
        self._dataset = dataset
        self._metric = metric
        self._get_fold_matrices = get_fold_matrices
        self._data_fraction = 0.0
        self._boosters: list[IncrementalBooster] = []
        # Of the latest evaluation.
        self._best_round_count = 0

    def evaluate(self, request: EvaluationRequest) -> FoldScores:
        try:
            if request.data_fraction != self._data_fraction:
                self._data_fraction = request.data_fraction
                self._boosters = [
                    IncrementalBooster(self._params, matrices)
                    for matrices in self._get_fold_matrices(self._data_fraction)
                ]
            scores = score_learning_curves(
                partial(self._score_fold, request),
                len(self._boosters),
                request,
                loss_sign=get_loss_sign(self._metric.direction),
                learning_rate=max(float((DEFAULT_PARAMS | self._params)["eta"]), 1e-9),
                completed_budget=max(self._boosters[-1].scores, default=0),
            )
        except xgboost.core.XGBoostError as error:
            raise EvaluationError(f"XGBoost: {format_xgboost_error(error)}") from None
        self._best_round_count = scores.budget or 0
        return scores

    def _score_fold(self, request: EvaluationRequest, fold_index: int, rounds: int) -> float:
        booster, matrices = self._boosters[fold_index], self._boosters[fold_index].matrices
        if rounds not in booster.scores:
            booster.train_rounds(rounds, request.raise_if_cancelled)
            predictions = booster.predict_valid(rounds)
            with request.timer.measure_activity("other"):
                booster.scores[rounds] = self._metric.score(
                    matrices.valid_target, predictions, matrices.valid_weights
                )
        return booster.scores[rounds]

    def score_holdout(self) -> float | None:
        if not len(self._dataset.holdout):
            return None
        predictions = [booster.predict_holdout(self._best_round_count) for booster in self._boosters]
        return compute_holdout_score(self._dataset, self._metric, np.mean(predictions, axis=0))

    def close(self) -> None:
        was_large = any(booster.round_count > _MEMORY_RELEASE_ROUNDS for booster in self._boosters)
        self._boosters = []
        if was_large:
            # Otherwise the worker would keep the memory of its largest trial.
            release_memory()
