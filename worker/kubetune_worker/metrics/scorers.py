"""Adapts scikit-learn's named scorers to metrics."""

import inspect
import warnings

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names, mean_squared_error

from kubetune_core.errors import InputError
from kubetune_core.spec.data import Task
from kubetune_worker.data.dataset import Dataset
from kubetune_worker.metrics.base import Array, Metric, Weights, predict_classes


# A scorer obtains predictions from an estimator. These two take the predictions in place of features.
class _IdentityRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def predict(self, predictions: Array) -> Array:
        return predictions


class _IdentityClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, class_count: int) -> None:
        self.class_count = class_count
        self.classes_ = np.arange(class_count)

    def predict(self, predictions: Array) -> Array:
        return predict_classes(predictions)

    def predict_proba(self, predictions: Array) -> Array:
        return predictions if predictions.ndim == 2 else np.column_stack([1 - predictions, predictions])


def list_scorer_names() -> list[str]:
    return list(get_scorer_names())


def wrap_scorer(name: str, task: Task, class_count: int) -> Metric:
    """Return the scorer called `name` as a metric. Raises InputError if it fails on an example of `task`."""
    scorer = get_scorer(name)
    estimator = _IdentityRegressor() if task == "regression" else _IdentityClassifier(class_count)

    def compute_score(target: Array, predictions: Array, weights: Weights) -> float:
        options = {} if weights is None else {"sample_weight": weights}
        labels = target if task == "regression" else target.astype(int)
        return float(scorer(estimator, predictions, labels, **options))

    example_target, example_predictions = _make_example(task, class_count)
    try:
        with warnings.catch_warnings(action="ignore"):
            compute_score(example_target, example_predictions, None)
    except (ValueError, AttributeError) as error:
        raise InputError(f"spec.metric: {name} does not suit a {task} task: {error}") from None
    return Metric(name, "maximize", compute_score, is_sklearn_scorer=True)


def _make_example(task: Task, class_count: int) -> tuple[Array, Array]:
    """Return a small target of `task` and perfect predictions for it."""
    if task == "regression":
        values = np.array([0.5, 1.5, 2.25])
        return values, values
    codes = np.arange(2 * class_count) % class_count
    if task == "multiclass":
        return codes, np.eye(class_count)[codes]
    return codes, codes.astype(float)


def check_scorer(metric: Metric, dataset: Dataset) -> None:
    """Raise InputError for a scikit-learn scorer that would fail, or be meaningless, in every trial on `dataset`."""
    parameters = inspect.signature(get_scorer(metric.name)._score_func).parameters
    if dataset.weights is not None and "sample_weight" not in parameters:
        raise InputError(
            f"spec.metric: {metric.name} takes no sample weights; choose another metric, or remove data.weight"
        )
    if problem := _find_task_mismatch(metric, dataset.schema.classes):
        raise InputError(
            f"spec.metric: {metric.name} does not suit this {dataset.schema.task} task: {problem}"
        )


def _find_task_mismatch(metric: Metric, classes: list[str]) -> str | None:
    is_for_regression = get_scorer(metric.name)._score_func.__module__ == mean_squared_error.__module__
    if not classes and not is_for_regression:
        return "it compares class labels"
    if metric.name == "top_k_accuracy" and len(classes) == 2:
        return "with 2 classes it is always 1"
    # Such a scorer would measure the distance between class codes.
    if is_for_regression and len(classes) > 2 and not all(label.lstrip("-").isdigit() for label in classes):
        return "it is for regression, and the class labels are not integers"
    return None
