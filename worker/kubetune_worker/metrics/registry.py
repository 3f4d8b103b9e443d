"""Lookup of a metric by its name in `spec.metric`."""

import math
from functools import partial

import numpy as np

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.spec.data import Task
from kubetune_worker.metrics import classification, regression
from kubetune_worker.metrics.base import Array, Metric, Weights
from kubetune_worker.metrics.units import compute_magnitude, summarize_target

_CLASSIFICATION_METRICS = [
    Metric("auc", "maximize", classification.compute_auc),
    Metric("roc_auc", "maximize", classification.compute_auc),
    Metric("average_precision", "maximize", classification.compute_average_precision),
    Metric("logloss", "minimize", classification.compute_logloss),
    Metric("accuracy", "maximize", classification.compute_accuracy),
    Metric("balanced_accuracy", "maximize", classification.compute_balanced_accuracy),
    Metric("f1", "maximize", classification.compute_f1),
]
_REGRESSION_METRICS = [
    Metric("rmse", "minimize", regression.compute_rmse),
    Metric("mse", "minimize", regression.compute_mse),
    Metric("mae", "minimize", regression.compute_mae),
    Metric("r2", "maximize", regression.compute_r2),
    Metric("rmsle", "minimize", regression.compute_rmsle),
    Metric("poisson_deviance", "minimize", partial(regression.compute_deviance, 1)),
    Metric("gamma_deviance", "minimize", partial(regression.compute_deviance, 2)),
]
# Written as NAME@PARAMETER. Each entry is the score function and the parameter's bounds.
_PARAMETRIZED_METRICS = {
    "pinball": (regression.compute_pinball, 0, 1),
    "expectile": (regression.compute_expectile, 0, 1),
    "pseudo_huber": (regression.compute_pseudo_huber, 0, math.inf),
    "tweedie_deviance": (regression.compute_deviance, 1, 2),
}
# scikit-learn's scorers that square their inputs or compare them with an absolute epsilon, and the exponent of
# the target's unit in their result.
_SCORER_EXPONENTS = {
    "neg_root_mean_squared_error": 1,
    "explained_variance": 0,
    "neg_mean_absolute_percentage_error": 0,
}
_SQUARED_METRICS = ("mse", "neg_mean_squared_error")
_MIN_SQUARABLE, _MAX_SQUARABLE = 1e-145, 1e145
_DEFAULT_METRICS: dict[Task, str] = {"binary": "auc", "multiclass": "logloss", "regression": "rmse"}


def find_metric(name: str | None, task: Task, class_count: int) -> Metric:
    """Return the built-in metric or scikit-learn scorer called `name`, or the default for `task` if it is None.

    Raises InputError if the name is unknown or the metric does not apply to `task`.
    """
    metric = _look_up_metric(name or _DEFAULT_METRICS[task], task, class_count)

    def compute_score(target: Array, predictions: Array, weights: Weights) -> float:
        if weights is not None:
            # No metric depends on the weights' unit, but its sums and products might overflow.
            weights = weights / compute_magnitude(weights)
        if metric.name not in _SCORER_EXPONENTS:
            return metric.score(target, predictions, weights)
        magnitude = compute_magnitude(target)
        unitless_score = metric.score(target / magnitude, predictions.astype(float) / magnitude, weights)
        return unitless_score * math.pow(magnitude, _SCORER_EXPONENTS[metric.name])

    return metric._replace(score=compute_score)


def check_metric_domain(metric: Metric, column: str, target: Array) -> None:
    """Raise InputError for a regression target on which no trial could be scored."""
    summary = summarize_target(target)
    if metric.name in _SQUARED_METRICS and not _MIN_SQUARABLE < (summary.spread or 1) < _MAX_SQUARABLE:
        raise InputError(
            f"spec.metric: {metric.name} is outside the range of float64 for column {column!r}, whose spread is "
            f"{summary.spread:g}; use rmse"
        )
    try:
        metric.score(target, np.full(len(target), summary.max_absolute), None)
    except ValueError as error:
        raise InputError(f"spec.metric: {metric.name} is undefined on column {column!r}: {error}") from None


def _look_up_metric(name: str, task: Task, class_count: int) -> Metric:
    lowercase_name = name.lower()
    if lowercase_name.partition("@")[0] in _PARAMETRIZED_METRICS:
        return _parse_parametrized_metric(lowercase_name, task)
    task_metrics = _REGRESSION_METRICS if task == "regression" else _CLASSIFICATION_METRICS
    metrics_by_name = {metric.name: metric for metric in task_metrics}
    if lowercase_name in metrics_by_name:
        return metrics_by_name[lowercase_name]
    if any(metric.name == lowercase_name for metric in _CLASSIFICATION_METRICS + _REGRESSION_METRICS):
        raise InputError(
            f"spec.metric: {name} does not suit a {task} task; choose from {', '.join(metrics_by_name)}"
        )
    # Imported here, because importing scikit-learn is slow.
    from kubetune_worker.metrics.scorers import list_scorer_names, wrap_scorer

    if name not in list_scorer_names():
        known_names = [*metrics_by_name, *_PARAMETRIZED_METRICS, *list_scorer_names()]
        raise InputError(f"spec.metric: unknown metric {name!r}; {format_suggestion(name, known_names)}")
    return wrap_scorer(name, task, class_count)


def _parse_parametrized_metric(name: str, task: Task) -> Metric:
    if task != "regression":
        raise InputError(f"spec.metric: {name} does not suit a {task} task")
    base_name, _, parameter_text = name.partition("@")
    compute_score, low, high = _PARAMETRIZED_METRICS[base_name]
    try:
        parameter = float(parameter_text)
    except ValueError:
        parameter = math.nan
    if not low <= parameter <= high:
        raise InputError(
            f"spec.metric: expected {base_name}@NUMBER with a number from {low} to {high}, got {name!r}"
        )
    return Metric(name, "minimize", partial(compute_score, parameter))
