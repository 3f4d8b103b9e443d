"""A prior on the error and the training time of boosting configurations, learned from other tables.

The logarithms of the error and of the training time are each a weighted sum of a configuration's kernel values with
the configurations of a portfolio. The weights are linear in the table's meta-features. benchmarks/prior.py fits them.
"""

import json
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from kubetune_worker.samplers.meta_features import MetaFeatures
from kubetune_worker.search_space.transform import Array

COEFFICIENTS = json.loads(files(__package__).joinpath("prior.json").read_text())

# The bounds within which the portfolio was evaluated. Good configurations tend to lie inside them.
REGION = {
    "eta": (0.045, 0.35),
    "max_depth": (3, 14),
    "min_child_weight": (0.1, 4),
    "subsample": (0.7, 1),
    "colsample_bytree": (0.6, 1),
    "colsample_bynode": (0.2, 1),
    "lambda": (0.1, 10),
}
# Maximum-likelihood length scales of the parameters after the learning rate, in half widths of the region.
_LENGTH_SCALES = (1.4, 2.4, 6, 4.7, 2.4, 2.5)
# The prior is too optimistic at the region's bounds, where it has few records. So each parameter except the depth
# adds this much to the log error there.
_BOUNDARY_PENALTY = 0.006
# Added to the log error for each half width by which a parameter lies outside the region.
_OUTSIDE_PENALTY = 0.02


class PriorPrediction(NamedTuple):
    """One row per configuration. The logarithms are defined up to an additive constant."""

    log_error: Array
    log_seconds: Array
    # One column per principal component of `log_error` among tables with equal meta-features, scaled to one
    # standard deviation.
    error_components: Array


def predict_prior(values: Array, meta_features: MetaFeatures, penalty_weight: float) -> PriorPrediction:
    """Predict the log error and the log training time of configurations on a table.

    Args:
        values: One row per configuration, and one column per parameter of REGION.
        penalty_weight: Scales the penalties at the region's bounds and in the first half width outside them.
    """
    minimum, mean, maximum = COEFFICIENTS["meta_features"]
    regressors = np.append(1, np.nan_to_num(np.clip(meta_features.to_regressors(), minimum, maximum) - mean))
    kernel = compute_kernel(values, np.array(COEFFICIENTS["portfolio"]))
    distances = np.abs(_normalize_values(values))
    penalty = _BOUNDARY_PENALTY * np.sum(np.minimum(distances[:, 1:], 1) ** 2, axis=1)
    penalty = penalty_weight * (penalty + _OUTSIDE_PENALTY * np.clip(distances - 1, 0, 1).sum(axis=1))
    penalty += _OUTSIDE_PENALTY * np.clip(distances - 2, 0, 2).sum(axis=1)
    return PriorPrediction(
        log_error=kernel @ (regressors @ COEFFICIENTS["error"]) + penalty,
        log_seconds=kernel @ (regressors @ COEFFICIENTS["seconds"]),
        error_components=kernel @ np.transpose(COEFFICIENTS["error_components"]),
    )


def compute_kernel(left: Array, right: Array) -> Array:
    """Compute the kernel matrix. Like the error, it is linear in the learning rate, so it extrapolates in that."""
    rate_kernel = np.outer(left[:, 0] / 0.15 - 1, right[:, 0] / 0.15 - 1)
    scaled_left = np.clip(_normalize_values(left), -1, 1) / _LENGTH_SCALES
    scaled_right = np.clip(_normalize_values(right), -1, 1) / _LENGTH_SCALES
    gaussian_kernel = np.exp(-cdist(scaled_left, scaled_right, "sqeuclidean") / 2)
    kernel: Array = gaussian_kernel * (1 + 0.3 * rate_kernel) + 0.2 * rate_kernel
    return kernel


def _normalize_values(values: Array) -> Array:
    """Map the region to [-1, 1] on a log scale, and drop the learning rate. Zero maps to the lower bound."""
    low, high = np.transpose(list(REGION.values()))
    normalized: Array = 2 * np.log(np.where(values > 0, values, low) / low) / np.log(high / low) - 1
    return normalized[:, 1:]
