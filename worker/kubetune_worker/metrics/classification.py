"""Classification metrics in NumPy. scikit-learn's input validation would cost more than the computation."""

from collections.abc import Callable

import numpy as np

from kubetune_worker.metrics.base import Array, ScoreFunction, Weights, predict_classes


def _count_cumulative_labels(target: Array, predictions: Array, weights: Weights) -> tuple[Array, Array]:
    """Count the positives and negatives at or above each distinct prediction, in descending order."""
    order = np.argsort(-predictions)
    last_indices = np.append(np.flatnonzero(np.diff(predictions[order])), len(order) - 1)
    if weights is None:
        positives = np.cumsum(target[order])[last_indices]
        return positives, last_indices + 1 - positives
    positives = np.cumsum((target * weights)[order])[last_indices]
    return positives, np.cumsum(weights[order])[last_indices] - positives


def _make_one_vs_rest_metric(score_counts: Callable[[Array, Array], float]) -> ScoreFunction:
    """Turn a function of cumulative positives and negatives into a metric that is averaged over classes."""

    def compute_score(target: Array, predictions: Array, weights: Weights) -> float:
        if predictions.ndim == 2:
            codes = np.unique(target).astype(int)
            scores = [compute_score(target == code, predictions[:, code], weights) for code in codes]
            return float(np.mean(scores))
        positives, negatives = _count_cumulative_labels(target, predictions, weights)
        if not positives[-1] or not negatives[-1]:
            return float("nan")
        return score_counts(positives, negatives)

    return compute_score


@_make_one_vs_rest_metric
def compute_auc(positives: Array, negatives: Array) -> float:
    area = np.trapezoid(np.append(0, positives), np.append(0, negatives))
    return float(area / positives[-1] / negatives[-1])


@_make_one_vs_rest_metric
def compute_average_precision(positives: Array, negatives: Array) -> float:
    precision = positives / np.maximum(positives + negatives, 1e-300)
    return float(np.sum(np.diff(positives, prepend=0) * precision) / positives[-1])


def compute_logloss(target: Array, predictions: Array, weights: Weights) -> float:
    if predictions.ndim == 2:
        likelihoods = predictions[np.arange(len(target)), target.astype(int)]
    else:
        likelihoods = np.where(target == 1, predictions, 1 - predictions)
    epsilon = np.finfo(predictions.dtype).eps
    return float(np.average(-np.log(np.maximum(likelihoods, epsilon), dtype=float), weights=weights))


def compute_accuracy(target: Array, predictions: Array, weights: Weights) -> float:
    return float(np.average(predict_classes(predictions) == target, weights=weights))


def compute_balanced_accuracy(target: Array, predictions: Array, weights: Weights) -> float:
    codes = target.astype(int)
    is_correct = predict_classes(predictions) == target
    totals = np.bincount(codes, weights)
    true_positives = np.bincount(codes, is_correct if weights is None else is_correct * weights)
    return float(np.mean(true_positives[totals > 0] / totals[totals > 0]))


def compute_f1(target: Array, predictions: Array, weights: Weights) -> float:
    """Compute the F1 score of the positive class, or the macro average for a multiclass task."""
    is_multiclass = predictions.ndim == 2
    class_count = predictions.shape[1] if is_multiclass else 2
    classes = predict_classes(predictions)
    is_correct = classes == target
    true_positives = np.bincount(
        classes, is_correct if weights is None else is_correct * weights, class_count
    )
    totals = np.bincount(classes, weights, class_count) + np.bincount(
        target.astype(int), weights, class_count
    )
    scores = 2 * true_positives / np.maximum(totals, 1e-300)
    return float(scores[totals > 0].mean() if is_multiclass else scores[1])
