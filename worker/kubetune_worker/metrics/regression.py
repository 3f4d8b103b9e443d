"""Regression metrics in NumPy. They neither overflow nor underflow for targets of any magnitude."""

import numpy as np

from kubetune_worker.metrics.base import Array, Weights
from kubetune_worker.metrics.units import compute_magnitude


def _compute_rms(values: Array, weights: Weights) -> float:
    """Compute the root mean square, even if the squares overflow or underflow."""
    magnitude = compute_magnitude(values)
    return float(np.sqrt(np.average((values / magnitude) ** 2, weights=weights))) * magnitude


def compute_mse(target: Array, predictions: Array, weights: Weights) -> float:
    errors = target - predictions
    magnitude = compute_magnitude(errors)
    return float(np.average((errors / magnitude) ** 2, weights=weights)) * magnitude * magnitude


def compute_rmse(target: Array, predictions: Array, weights: Weights) -> float:
    return _compute_rms(target - predictions, weights)


def compute_mae(target: Array, predictions: Array, weights: Weights) -> float:
    return float(np.average(np.abs(target - predictions), weights=weights))


def compute_r2(target: Array, predictions: Array, weights: Weights) -> float:
    magnitude = compute_magnitude(target)
    target, predictions = target / magnitude, predictions.astype(float) / magnitude
    variance = compute_mse(target, np.asarray(np.average(target, weights=weights)), weights)
    if not variance:
        return float("nan")
    return 1 - compute_mse(target, predictions, weights) / variance


def compute_rmsle(target: Array, predictions: Array, weights: Weights) -> float:
    if min(target.min(), predictions.min()) <= -1:
        raise ValueError("rmsle requires targets and predictions above -1")
    return _compute_rms(np.log1p(target) - np.log1p(predictions, dtype=float), weights)


def compute_pinball(alpha: float, target: Array, predictions: Array, weights: Weights) -> float:
    errors = target - predictions
    return float(np.average(np.maximum(alpha * errors, (alpha - 1) * errors), weights=weights))


def compute_expectile(alpha: float, target: Array, predictions: Array, weights: Weights) -> float:
    """Compute the root of the asymmetric squared error, which has the target's units."""
    errors = target - predictions
    return _compute_rms(errors * np.sqrt(np.where(errors > 0, alpha, 1 - alpha)), weights)


def compute_pseudo_huber(slope: float, target: Array, predictions: Array, weights: Weights) -> float:
    """Compute the pseudo-Huber loss divided by `slope`, which has the target's units."""
    errors = target - predictions
    # hypot(slope, errors) - slope, without the cancellation.
    return float(np.average(errors * (errors / (np.hypot(slope, errors) + slope)), weights=weights))


def compute_deviance(power: float, target: Array, predictions: Array, weights: Weights) -> float:
    """Compute the mean Tweedie deviance. A `power` of 1 gives the Poisson deviance, and 2 the gamma deviance."""
    if predictions.min() <= 0 or target.min() < 0 or (power == 2 and target.min() == 0):
        requirement = "positive" if power == 2 else "non-negative"
        raise ValueError(f"the deviance requires {requirement} targets and positive predictions")
    means = predictions.astype(float)
    ratios = target / means
    if power == 1:
        half_deviances = ratios * np.log(np.where(ratios > 0, ratios, 1)) - ratios + 1
    elif power == 2:
        half_deviances = ratios - np.log(ratios) - 1
    else:
        half_deviances = (
            ratios ** (2 - power) / ((1 - power) * (2 - power)) - ratios / (1 - power) + 1 / (2 - power)
        )
    return 2 * float(np.average(half_deviances * means ** (2 - power), weights=weights))
