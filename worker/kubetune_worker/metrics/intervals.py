"""Holdout scores, with 95% bootstrap confidence intervals of the score and of the gain over the baseline."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from scipy.special import ndtr, stdtrit

from kubetune_core.records import Evaluation
from kubetune_core.spec.learner import get_loss_sign
from kubetune_core.state.experiment import FinalResult
from kubetune_worker.data.dataset import Dataset, RowIndices
from kubetune_worker.metrics.base import Array, Metric
from kubetune_worker.metrics.units import compute_magnitude

Interval = tuple[float, float]

REFITTED_ON_ALL_ROWS_WARNING = (
    "The saved model was fitted again on every row, the holdout included. The holdout score is that of the "
    "model before it, which had not seen those rows."
)

_MAX_RESAMPLES = 1000
_MIN_RESAMPLES = 40
# Summed over all resamples. It limits the bootstrap of a medium-sized holdout to about half a second.
_MAX_RESAMPLED_ROWS = 4_000_000
# A holdout so large that it gets fewer resamples has a normally distributed score.
_MIN_RESAMPLES_FOR_PERCENTILES = 400
_MIN_CLUSTERS = 5


def score_holdout(
    best_evaluation: Evaluation,
    dataset: Dataset,
    metric: Metric,
    tuned_predictions: Array,
    baseline_predictions: Array | None,
    raise_if_cancelled: Callable[[], None] = lambda: None,
) -> FinalResult:
    """Score holdout predictions and compute their confidence intervals.

    Args:
        tuned_predictions: Those of the refitted best configuration.
        baseline_predictions: Those of the learner's default configuration, if it has one.
    """
    target, weights = dataset.target[dataset.holdout], dataset.get_weights(dataset.holdout)
    messages = []

    def score_all_rows(model_name: str, predictions: Array) -> float:
        try:
            return metric.score(target, predictions, weights)
        except ValueError as error:
            # An undefined score, such as the deviance of negative predictions, must not discard the model.
            messages.append(f"The {model_name} has no holdout score: {error}"[:300])
            return math.nan

    predictions_by_model = [tuned_predictions]
    scores = [score_all_rows("tuned model", tuned_predictions)]
    if baseline_predictions is not None:
        baseline_score = score_all_rows("baseline", baseline_predictions)
        if math.isfinite(baseline_score):
            predictions_by_model.append(baseline_predictions)
            scores.append(baseline_score)
    has_baseline = len(scores) == 2

    def score_rows(rows: RowIndices) -> list[float]:
        raise_if_cancelled()
        row_weights = None if weights is None else weights[rows]
        return [
            metric.score(target[rows], predictions[rows], row_weights) for predictions in predictions_by_model
        ]

    holdout_interval = gain_interval = None
    clusters = _assign_clusters(dataset)
    cluster_count = _count_clusters(clusters)
    if cluster_count < _MIN_CLUSTERS:
        messages.append(
            f"The holdout has only {cluster_count} independent rows or groups, too few for a confidence interval."
        )
    else:
        # Both models are scored on the same resamples, so their common variation cancels in the gain.
        resampled_scores = np.array(_score_resamples(clusters, score_rows)).reshape(-1, len(scores))
        holdout_interval = _compute_interval(scores[0], resampled_scores[:, 0], clusters)
        if has_baseline:
            contrast = get_loss_sign(metric.direction) * np.array([-1, 1])
            gain_interval = _compute_interval(
                np.array(scores) @ contrast, resampled_scores @ contrast, clusters
            )
    return FinalResult(
        best_evaluation=best_evaluation,
        holdout=scores[0] if math.isfinite(scores[0]) else None,
        baseline=scores[1] if has_baseline else None,
        holdout_interval=holdout_interval,
        gain_interval=gain_interval,
        warnings=messages,
    )


def _assign_clusters(dataset: Dataset) -> RowIndices:
    """Return the resampling unit of each holdout row: its group, its block of time, or the row itself."""
    rows = dataset.holdout
    if dataset.groups is not None:
        return np.unique(dataset.groups[rows], return_inverse=True)[1]
    if dataset.times is not None:
        time_ranks = np.searchsorted(np.sort(dataset.times[rows]), dataset.times[rows])
        return np.unique(time_ranks // math.isqrt(len(rows)), return_inverse=True)[1]
    return np.arange(len(rows))


def _count_clusters(clusters: RowIndices) -> int:
    return int(clusters.max()) + 1


def _choose_resample_count(row_count: int) -> int:
    return max(min(_MAX_RESAMPLED_ROWS // row_count, _MAX_RESAMPLES), _MIN_RESAMPLES)


def _generate_resamples(clusters: RowIndices) -> Iterator[RowIndices]:
    rng = np.random.default_rng(0)
    cluster_count = _count_clusters(clusters)
    rows = np.arange(len(clusters))
    for _ in range(_choose_resample_count(len(clusters))):
        draw_counts = np.bincount(rng.integers(cluster_count, size=cluster_count), minlength=cluster_count)
        yield np.repeat(rows, draw_counts[clusters])


def _score_resamples(
    clusters: RowIndices, score_rows: Callable[[RowIndices], list[float]]
) -> list[list[float]]:
    """Score each resample, skipping those on which the metric fails for lack of a class or of any weight."""
    scores = []
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        for rows in _generate_resamples(clusters):
            with suppress(ValueError, ZeroDivisionError):
                scores.append(score_rows(rows))
    return scores


def _compute_interval(estimate: float, resampled_values: Array, clusters: RowIndices) -> Interval | None:
    """Return an interval that contains `estimate`, or None if it or most resampled values are undefined."""
    values = resampled_values[np.isfinite(resampled_values)]
    resample_count = _choose_resample_count(len(clusters))
    if not np.isfinite(estimate) or 2 * len(values) < resample_count:
        return None
    # Plain percentiles are too narrow for few clusters, so they are expanded to the width of a t interval.
    cluster_count = _count_clusters(clusters)
    t_quantile = stdtrit(min(cluster_count, resample_count) - 1, 0.975)
    critical_value = math.sqrt(cluster_count / (cluster_count - 1)) * t_quantile
    z_scores = np.array([-critical_value, critical_value])
    if resample_count >= _MIN_RESAMPLES_FOR_PERCENTILES:
        low, high = np.quantile(values, ndtr(z_scores))
    else:
        magnitude = compute_magnitude(values)
        low, high = estimate + z_scores * (values / magnitude).std(ddof=1) * magnitude
    return float(min(low, estimate)), float(max(high, estimate))
