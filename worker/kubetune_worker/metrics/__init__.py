"""Metrics, their confidence intervals, and the rescaling that makes them independent of units."""

from kubetune_worker.metrics.base import Array, Metric, Weights, compute_remaining_error, predict_classes
from kubetune_worker.metrics.registry import check_metric_domain, find_metric

__all__ = [
    "Array",
    "Metric",
    "Weights",
    "check_metric_domain",
    "compute_remaining_error",
    "find_metric",
    "predict_classes",
]
