"""Each surrogate model and acquisition function against an independent calculation."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from kubetune_worker.surrogates.ablr import AblrNetwork, BayesianLinearHead, TaskData
from kubetune_worker.surrogates.acquisition import (
    compute_expected_improvement,
    compute_log_expected_improvement,
    select_candidates,
)
from kubetune_worker.surrogates.extra_trees import ExtraTreesSurrogate
from kubetune_worker.surrogates.gaussian_process import GaussianProcess, compute_negative_log_likelihood


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_extra_trees_predict_the_moments_of_the_mixture_of_their_leaves(rng):
    features, targets = rng.random((60, 3), np.float32), rng.normal(size=60)
    query = rng.random((1, 3), np.float32)
    surrogate = ExtraTreesSurrogate(features, targets, rng)
    leaf_masks = [tree.apply(features) == tree.apply(query) for tree in surrogate.trees]
    weights = np.mean([mask / mask.sum() for mask in leaf_masks], axis=0)
    mean = weights @ targets
    assert np.ravel(surrogate.predict(query)) == pytest.approx(
        [mean, np.sqrt(weights @ (targets - mean) ** 2)]
    )


def test_the_gaussian_process_agrees_with_scikit_learn(rng):
    features, queries = rng.random((25, 3)), rng.random((10, 3))
    targets = 5 + np.sin(4 * features[:, 0]) + features[:, 1] + rng.normal(0, 0.1, 25)
    process = GaussianProcess(features, targets)
    *length_scales, signal_variance, noise_variance = np.exp(process.log_hyperparameters)
    kernel = Matern(length_scales, nu=2.5) * ConstantKernel(signal_variance)

    def fit_reference(kernel, alpha):
        return GaussianProcessRegressor(kernel, alpha=alpha, optimizer=None, normalize_y=True).fit(
            features, targets
        )

    expected_prediction = fit_reference(kernel, noise_variance).predict(queries, return_std=True)
    assert np.allclose(process.predict(queries), expected_prediction)
    # The third feature has no effect on the targets.
    assert length_scales[2] > 3 * length_scales[0]

    log_hyperparameters = process.log_hyperparameters + rng.normal(0, 0.5, 5)
    reference = fit_reference(kernel + WhiteKernel(), 0)
    expected_value, expected_gradient = reference.log_marginal_likelihood(
        log_hyperparameters, eval_gradient=True
    )
    value, gradient = compute_negative_log_likelihood(log_hyperparameters, features, stats.zscore(targets))
    assert value == pytest.approx(-expected_value)
    assert gradient == pytest.approx(-expected_gradient)


def test_the_gaussian_process_extrapolates_a_trend():
    features, queries = np.array([[0.0], [0.05], [0.1], [0.15]]), np.array([[0.0], [9.0]])
    process = GaussianProcess(features, 2 * features[:, 0], trends=100 * features, scale=0.01)
    mean, std = process.predict_differences(queries, 100 * queries)
    assert mean[1] - mean[0] == pytest.approx(18, rel=0.1)
    assert std[0] == 0 < std[1]


@pytest.mark.parametrize("row_count", [4, 30])
def test_a_head_is_a_gaussian_process_with_a_linear_kernel(rng, row_count):
    basis, queries = rng.normal(size=(row_count, 8)), rng.normal(size=(5, 8))
    targets = rng.normal(size=row_count)
    alpha, beta = 3.0, 20.0
    head = BayesianLinearHead(basis, targets, np.log([alpha, beta]))
    kernel = basis @ basis.T / alpha + np.eye(row_count) / beta
    cross_kernel = queries @ basis.T / alpha
    expected_log_likelihood = stats.multivariate_normal(cov=kernel).logpdf(targets)
    assert head.compute_negative_log_likelihood()[0] == pytest.approx(-expected_log_likelihood)
    mean, std = head.predict(queries)
    assert mean == pytest.approx(cross_kernel @ np.linalg.solve(kernel, targets))
    expected_covariance = queries @ queries.T / alpha - cross_kernel @ np.linalg.solve(kernel, cross_kernel.T)
    assert std**2 == pytest.approx(np.diag(expected_covariance))


def test_the_network_gradient_matches_finite_differences(rng):
    tasks = [
        TaskData(rng.uniform(-1, 1, (row_count, 3)), rng.normal(size=row_count)) for row_count in (7, 12)
    ]
    network = AblrNetwork(3, 2, rng)
    parameter_count = len(network.parameters)
    # Random directions cover every weight. The last four are the heads' precisions.
    directions = np.vstack(
        [rng.normal(size=(8, parameter_count)) / 50, np.eye(4, parameter_count, parameter_count - 4)]
    )

    def compute_value(steps):
        return network.compute_negative_log_likelihood(network.parameters + steps @ directions, tasks)[0]

    _, gradient = network.compute_negative_log_likelihood(network.parameters, tasks)
    assert directions @ gradient == pytest.approx(approx_fprime(np.zeros(12), compute_value, 1e-6), abs=1e-3)


def test_expected_improvement_equals_its_integral():
    integral, _ = integrate.quad(lambda loss: (0.2 - loss) * stats.norm(0.5, 0.4).pdf(loss), -np.inf, 0.2)
    mean, std = np.array([0.5]), np.array([0.4])
    assert compute_expected_improvement(mean, std, 0.2) == pytest.approx([integral])
    assert compute_log_expected_improvement(mean, std, 0.2) == pytest.approx(np.log([integral]))


def test_log_expected_improvement_orders_candidates_where_the_improvement_underflows():
    mean = np.array([50.0, 100.0, 200.0])
    assert (np.diff(compute_log_expected_improvement(mean, np.ones(3), 0)) < 0).all()


@pytest.mark.parametrize(("is_noisy", "expected_indices"), [(False, [0, 2, 1]), (True, [2, 1, 0])])
def test_a_candidate_next_to_an_observation_comes_last_only_if_scores_are_noisy(is_noisy, expected_indices):
    features, observed_features = np.array([[1e-6], [0.5], [1.0]]), np.zeros((1, 1))
    assert (
        select_candidates(np.array([3.0, 1.0, 2.0]), features, observed_features, is_noisy)
        == expected_indices
    )
