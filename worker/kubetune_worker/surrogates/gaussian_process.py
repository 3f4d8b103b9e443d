"""A Gaussian process with a Matérn 5/2 kernel, a length scale per feature, and fitted noise.

Its log hyperparameters are the logarithms of the length scales, the signal variance and the noise variance.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from kubetune_worker.search_space.transform import Array

# Each has an entry for the length scales, the signal variance and the noise variance. They assume standardized
# targets and features in the unit cube.
_INITIAL_VALUES = (0.5, 1.0, 0.1)
_BOUNDS = ((0.05, 10.0), (0.05, 20.0), (1e-6, 2.0))
# The log-normal hyperprior that applies when the targets' scale is known. It stabilizes a fit to few points.
_HYPERPRIOR_MEDIANS = (1.0, 2.0, 0.5)
_HYPERPRIOR_LOG_VARIANCES = (0.5, 4.0, 1.0)

_MAX_ITERATIONS = 30
# Fitting the hyperparameters costs as much as about twenty proposals.
_MAX_REFIT_INTERVAL = 25


class GaussianProcess:
    def __init__(
        self,
        features: Array,
        targets: Array,
        log_hyperparameters: Array | None = None,
        trends: Array | None = None,
        scale: float | None = None,
    ) -> None:
        """Condition the process on `targets`.

        Args:
            log_hyperparameters: Those of an earlier fit. If None, they are optimized.
            trends: Basis functions at `features`, one per column, that add a linear kernel to the Matérn kernel.
            scale: The expected standard deviation of the targets. If None, it is estimated from them, so they
                must not all be equal.
        """
        self._mean = targets.mean()
        self._scale = scale or targets.std()
        standardized_targets = (targets - self._mean) / self._scale
        self._trend_means = 0.0 if trends is None else trends.mean(axis=0)
        self._trends = self._center_trends(features, trends)
        trend_kernel = self._trends @ self._trends.T
        if log_hyperparameters is None:
            log_hyperparameters = _optimize_hyperparameters(
                features, standardized_targets, trend_kernel, use_hyperprior=bool(scale)
            )
        self.log_hyperparameters = log_hyperparameters
        self._length_scales = np.exp(log_hyperparameters[:-2])
        self._signal_variance, noise_variance = np.exp(log_hyperparameters[-2:])
        self._scaled_features = features / self._length_scales
        correlation = _compute_matern(self._scaled_features, self._scaled_features)[0] + trend_kernel
        covariance = self._signal_variance * correlation + noise_variance * np.eye(len(targets))
        self._cholesky_factor = np.linalg.cholesky(covariance)
        self._whitened_targets = solve_triangular(self._cholesky_factor, standardized_targets, lower=True)

    def predict(self, features: Array, trends: Array | None = None) -> tuple[Array, Array]:
        """Return the posterior mean and standard deviation, without the noise."""
        trends = self._center_trends(features, trends)
        mean, whitened_covariance = self._compute_posterior(features, trends)
        return mean, self._compute_std(1 + np.sum(trends**2, axis=1), whitened_covariance)

    def predict_differences(self, features: Array, trends: Array) -> tuple[Array, Array]:
        """Return the posterior mean, and the standard deviation of each point's difference from the first."""
        mean, whitened_covariance = self._compute_posterior(features, self._center_trends(features, trends))
        scaled_features = features / self._length_scales
        correlation = _compute_matern(scaled_features[:1], scaled_features)[0][0]
        prior_variance = 2 - 2 * correlation + np.sum((trends - trends[0]) ** 2, axis=1)
        return mean, self._compute_std(prior_variance, whitened_covariance - whitened_covariance[:, :1])

    def _center_trends(self, features: Array, trends: Array | None) -> Array:
        if trends is None:
            return np.empty((len(features), 0))
        return trends - self._trend_means

    def _compute_posterior(self, features: Array, trends: Array) -> tuple[Array, Array]:
        """Return the mean, and the whitened covariance with the observations, with one column per point."""
        correlation = _compute_matern(self._scaled_features, features / self._length_scales)[0]
        covariance = self._signal_variance * (correlation + self._trends @ trends.T)
        whitened_covariance = solve_triangular(
            self._cholesky_factor, covariance, lower=True, check_finite=False
        )
        return self._mean + self._scale * (self._whitened_targets @ whitened_covariance), whitened_covariance

    def _compute_std(self, prior_variance: Array, whitened_covariance: Array) -> Array:
        """Return the posterior standard deviation. `prior_variance` is relative to the signal variance."""
        variance = self._signal_variance * prior_variance - np.sum(whitened_covariance**2, axis=0)
        std: Array = self._scale * np.sqrt(np.maximum(variance, 0))
        return std


class HyperparameterCache:
    """Keeps log hyperparameters between proposals. They converge, so the interval between refits grows."""

    def __init__(self) -> None:
        self.log_hyperparameters: Array | None = None
        self._proposals_until_refit = 0

    def should_refit(self, observation_count: int) -> bool:
        """Count one proposal, and return whether the hyperparameters should be optimized for it."""
        self._proposals_until_refit -= 1
        if self._proposals_until_refit > 0:
            return False
        self._proposals_until_refit = min(observation_count // 4, _MAX_REFIT_INTERVAL)
        return True


def compute_negative_log_likelihood(
    log_hyperparameters: Array, features: Array, targets: Array, trend_kernel: Array | float = 0.0
) -> tuple[float, Array]:
    """Return the negative log marginal likelihood and its gradient with respect to `log_hyperparameters`."""
    scaled_features = features / np.exp(log_hyperparameters[:-2])
    signal_variance, noise_variance = np.exp(log_hyperparameters[-2:])
    correlation, slope = _compute_matern(scaled_features, scaled_features)
    correlation = correlation + trend_kernel
    identity = np.eye(len(targets))
    factor = cho_factor(signal_variance * correlation + noise_variance * identity, check_finite=False)
    inverse = cho_solve(factor, identity, check_finite=False)
    weights = inverse @ targets
    value = targets @ weights / 2 + np.log(np.diag(factor[0])).sum() + len(targets) / 2 * np.log(2 * np.pi)

    kernel_gradient = (inverse - np.outer(weights, weights)) / 2
    pair_gradient = kernel_gradient * signal_variance * slope
    length_gradient = 2 * (
        pair_gradient.sum(axis=1) @ scaled_features**2
        - np.sum(scaled_features * (pair_gradient @ scaled_features), axis=0)
    )
    signal_gradient = signal_variance * np.sum(kernel_gradient * correlation)
    noise_gradient = noise_variance * np.trace(kernel_gradient)
    return float(value), np.append(length_gradient, [signal_gradient, noise_gradient])


def _compute_matern(left: Array, right: Array) -> tuple[Array, Array]:
    """Return the correlations of scaled points, and -2 times their derivatives by the squared distance."""
    distance = np.sqrt(5) * cdist(left, right)
    decay = np.exp(-distance)
    return (1 + distance + distance**2 / 3) * decay, 5 / 3 * (1 + distance) * decay


def _optimize_hyperparameters(
    features: Array, targets: Array, trend_kernel: Array, use_hyperprior: bool
) -> Array:
    """Return the log hyperparameters that maximize the marginal likelihood, or with the hyperprior the posterior."""
    repeats = features.shape[1], 1, 1
    start = np.log(np.repeat(_HYPERPRIOR_MEDIANS if use_hyperprior else _INITIAL_VALUES, repeats))

    def compute_objective(log_hyperparameters: Array) -> tuple[float, Array]:
        value, gradient = compute_negative_log_likelihood(
            log_hyperparameters, features, targets, trend_kernel
        )
        if not use_hyperprior:
            return value, gradient
        offset = log_hyperparameters - start
        penalty_gradient = offset / np.repeat(_HYPERPRIOR_LOG_VARIANCES, repeats)
        return value + penalty_gradient @ offset / 2, gradient + penalty_gradient

    solution: Array = minimize(
        compute_objective,
        start,
        method="L-BFGS-B",
        jac=True,
        bounds=np.log(np.repeat(_BOUNDS, repeats, axis=0)),
        options={"maxiter": _MAX_ITERATIONS},
    ).x
    return solution
