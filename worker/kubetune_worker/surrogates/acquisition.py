"""Acquisition functions for minimization, and helpers that optimize them over candidate points."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr, ndtr

from kubetune_worker.search_space.transform import Array

_MAX_CENTERS = 5
_MAX_SELECTED_CANDIDATES = 30
# In the unit cube. The cross-validation scores of closer points differ mostly by noise.
_MIN_DISTANCE = 0.04


def compute_expected_improvement(mean: Array, std: Array, best_loss: float) -> Array:
    """Compute the expected improvement on `best_loss` of normally distributed losses."""
    z_score = (best_loss - mean) / np.maximum(std, 1e-12)
    return std * _compute_standard_improvement(z_score)


def compute_log_expected_improvement(mean: Array, std: Array, best_loss: float) -> Array:
    """Compute the logarithm of the expected improvement, also where the improvement itself underflows."""
    std = np.maximum(std, 1e-9)
    z_score = (best_loss - mean) / std
    exact = np.log(np.maximum(_compute_standard_improvement(z_score), 1e-300))
    asymptotic = log_ndtr(z_score) - np.log(np.maximum(-z_score, 1))
    log_improvement: Array = np.log(std) + np.where(z_score > -6, exact, asymptotic)
    return log_improvement


def _compute_standard_improvement(z_score: Array) -> Array:
    improvement: Array = z_score * ndtr(z_score) + np.exp(-(z_score**2) / 2) / np.sqrt(2 * np.pi)
    return improvement


def sample_local_steps(ranked_points: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw `count` centers among the first of `ranked_points`, and a step for each.

    Step sizes are log-uniform, and each step changes a random subset of the dimensions.
    """
    centers = ranked_points[rng.integers(min(_MAX_CENTERS, len(ranked_points)), size=count)]
    steps = rng.normal(size=centers.shape) * 10 ** rng.uniform(-2, -0.5, (count, 1))
    is_changed = rng.random(centers.shape) < max(0.5, 2 / centers.shape[1])
    return centers, steps * is_changed


def select_candidates(
    acquisition_values: Array, features: Array, observed_features: Array, is_noisy: bool
) -> list[int]:
    """Return the indices of the candidates with the highest acquisition values, best first.

    If `is_noisy`, candidates that are very close to an observed point come last.
    """
    min_distance = _MIN_DISTANCE if is_noisy else 0
    is_too_close = cdist(features, observed_features).min(axis=1) < min_distance
    return list(np.lexsort((-acquisition_values, is_too_close))[:_MAX_SELECTED_CANDIDATES])
