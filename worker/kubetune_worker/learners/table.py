"""The base class of the learners that train on `spec.data`: the metric, the holdout, the baseline and the refit."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.records import Evaluation
from kubetune_core.state.experiment import FinalResult
from kubetune_worker.data.dataset import Dataset, RowIndices
from kubetune_worker.learners.base import Learner, LearnerConfig
from kubetune_worker.metrics import Array, Metric, check_metric_domain, find_metric
from kubetune_worker.metrics.intervals import REFITTED_ON_ALL_ROWS_WARNING, score_holdout
from kubetune_worker.metrics.units import normalize_weights
from kubetune_worker.models.metadata import write_holdout_rows


class FittedModel(NamedTuple):
    predict_holdout: Callable[[], Array]
    # Takes the model's directory.
    save: Callable[[Path], None]


# Takes the best evaluation, or None for the library's defaults.
Fitter = Callable[[Evaluation | None], FittedModel]


class TableLearner(Learner):
    supports_pruning = True
    dataset: Dataset

    def __init__(self, config: LearnerConfig, dataset: Dataset, default_metric: str | None = None) -> None:
        spec, schema = config.spec, dataset.schema
        self.config = config
        self.dataset = dataset
        self.metric = find_metric(spec.metric or default_metric, schema.task, len(schema.classes))
        self.metric_name, self.direction = self.metric.name, self.metric.direction
        self.fingerprint, self.profile = dataset.fingerprint, dataset.profile
        if spec.learner.direction not in (None, self.direction):
            raise InputError(
                f"spec.learner.direction: {self.metric_name} is to {self.direction}; leave it out"
            )
        # A run that version 0.1.0 began has stored scores, so it resumes without these checks.
        if config.normalize_units:
            if self.metric.is_sklearn_scorer:
                # Importing scikit-learn costs each worker 0.5 s and 57 MB, and XGBoost does not need it.
                from kubetune_worker.metrics.scorers import check_scorer

                check_scorer(self.metric, dataset)
            if schema.task == "regression":
                check_metric_domain(self.metric, schema.target, dataset.target[dataset.train])

    @abstractmethod
    def create_fitter(self, rows: RowIndices, raise_if_cancelled: Callable[[], None]) -> Fitter:
        """Prepare `rows` for the final fits."""

    def refit(
        self,
        best_evaluation: Evaluation,
        files: bytes | None,
        directory: Path,
        raise_if_cancelled: Callable[[], None],
    ) -> FinalResult:
        dataset = self.dataset
        fit_model = self.create_fitter(dataset.train, raise_if_cancelled)
        model, result = fit_model(best_evaluation), FinalResult(best_evaluation=best_evaluation)
        if len(dataset.holdout):
            warnings = []
            try:
                baseline_predictions = fit_model(None).predict_holdout()
            except (ValueError, TypeError) as error:
                baseline_predictions = None
                warnings.append(f"There is no baseline, since the learner's defaults fail: {error}"[:300])
            result = score_holdout(
                best_evaluation,
                dataset,
                self.metric,
                model.predict_holdout(),
                baseline_predictions,
                raise_if_cancelled,
            )
            if self.config.spec.validation.refit_on_all:
                # Free their memory before the larger fit.
                del model, fit_model
                fit_model = self.create_fitter(np.arange(len(dataset.target)), raise_if_cancelled)
                model = fit_model(best_evaluation)
                warnings.append(REFITTED_ON_ALL_ROWS_WARNING)
            result = result.model_copy(update={"warnings": result.warnings + warnings})
        model.save(directory)
        write_holdout_rows(directory, dataset)
        return result


def get_training_weights(config: LearnerConfig, dataset: Dataset, rows: RowIndices) -> Array | None:
    """Return the sample weights for a fit on `rows`, with a mean of 1."""
    weights = dataset.get_weights(rows)
    if weights is None or not config.normalize_units:
        return weights
    return normalize_weights(weights)


def compute_holdout_score(dataset: Dataset, metric: Metric, predictions: Array) -> float | None:
    """Return None where the metric is undefined, as AUC is on rows of one class."""
    try:
        score = metric.score(
            dataset.target[dataset.holdout], predictions, dataset.get_weights(dataset.holdout)
        )
    except ValueError:
        return None
    return score if np.isfinite(score) else None
