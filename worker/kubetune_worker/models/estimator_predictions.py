"""Convert an estimator's predictions to the form that metrics take, even if it gives no probabilities."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from kubetune_worker.data.dataset import Matrix
from kubetune_worker.metrics import Array


def has_only_margins(estimator: Any) -> bool:
    """Return whether a classifier, such as an SVM, needs temperature scaling to give probabilities."""
    return not hasattr(estimator, "predict_proba") and hasattr(estimator, "decision_function")


def compute_margins(estimator: Any, features: Matrix) -> Array:
    """Return one column for each class that the estimator was fitted on."""
    margins = np.asarray(estimator.decision_function(features), float)
    return np.column_stack([np.zeros_like(margins), margins]) if margins.ndim == 1 else margins


def fit_temperature(estimator: Any, margins: Array, target: Array) -> float:
    """Fit the divisor of the `margins` of rows that the estimator was not fitted on. It changes no label.

    The targets are smoothed as in Platt's method. scikit-learn's temperature scaling does not do that, so on
    separable rows its probabilities approach 0 and 1, and a single later error dominates the log loss.
    """
    smoothed_target = (target[:, None] == estimator.classes_) + 1 / len(target)
    spread = float(margins.std()) or 1.0

    def compute_loss(log_factor: float) -> float:
        log_probabilities = log_softmax(margins / (spread * np.exp(log_factor)), axis=1)
        return float(-np.sum(smoothed_target * log_probabilities))

    optimum = minimize_scalar(compute_loss, bounds=(-5, 5), options={"xatol": 0.01})
    return float(spread * np.exp(optimum.x))


def convert_margins(estimator: Any, margins: Array, class_count: int, temperature: float) -> Array:
    return _expand_to_all_classes(estimator, softmax(margins / temperature, axis=1), class_count)


def predict(estimator: Any, features: Matrix, class_count: int, temperature: float | None = None) -> Array:
    """Return values if `class_count` is 0, the positive class's probability if it is 2, or else all probabilities."""
    if not class_count:
        return np.asarray(estimator.predict(features), float).ravel()
    if has_only_margins(estimator):
        return convert_margins(
            estimator, compute_margins(estimator, features), class_count, temperature or 1.0
        )
    if hasattr(estimator, "predict_proba"):
        return _expand_to_all_classes(estimator, estimator.predict_proba(features), class_count)
    one_hot_labels = np.ravel(estimator.predict(features))[:, None] == estimator.classes_
    return _expand_to_all_classes(estimator, one_hot_labels, class_count)


def _expand_to_all_classes(estimator: Any, fitted_probabilities: Array, class_count: int) -> Array:
    # The earliest rows of ordered data may lack a class.
    probabilities = np.zeros((len(fitted_probabilities), class_count))
    probabilities[:, estimator.classes_] = fitted_probabilities
    return probabilities[:, 1] if class_count == 2 else probabilities
