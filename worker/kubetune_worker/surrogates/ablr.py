"""Adaptive Bayesian linear regression: one small network shared by all tasks, and a linear head for each."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from kubetune_worker.search_space.transform import Array

_LAYER_SIZES = (50, 50, 50)
# A head has two precisions: of its weights (alpha) and of the noise (beta).
_INITIAL_LOG_PRECISIONS = np.log([10.0, 5.0])
_LOG_PRECISION_BOUNDS = np.log([[1e-3, 1e3], [1.0, 1e3]])


class TaskData(NamedTuple):
    inputs: Array
    # Standardized within the task.
    targets: Array


class BayesianLinearHead:
    """Bayesian linear regression on the network's basis functions."""

    def __init__(self, basis: Array, targets: Array, log_precisions: Array) -> None:
        self._basis = basis
        self._alpha, self._beta = np.exp(log_precisions)
        # The bounds on the precisions keep this matrix well conditioned.
        self._covariance = np.linalg.inv(self._alpha * np.eye(basis.shape[1]) + self._beta * basis.T @ basis)
        self.weights: Array = self._beta * self._covariance @ (basis.T @ targets)
        self._residuals = targets - basis @ self.weights

    @classmethod
    def fit(cls, basis: Array, targets: Array) -> BayesianLinearHead:
        """Create a head with the precisions that maximize the marginal likelihood of `targets`."""

        def compute_objective(log_precisions: Array) -> tuple[float, Array]:
            return cls(basis, targets, log_precisions).compute_negative_log_likelihood()

        solution = minimize(
            compute_objective,
            _INITIAL_LOG_PRECISIONS,
            method="L-BFGS-B",
            jac=True,
            bounds=_LOG_PRECISION_BOUNDS,
            tol=1e-3,
        )
        return cls(basis, targets, solution.x)

    def compute_negative_log_likelihood(self) -> tuple[float, Array]:
        """Return the negative log marginal likelihood and its gradient with respect to the log precisions."""
        row_count, basis_size = self._basis.shape
        alpha, beta = self._alpha, self._beta
        data_misfit = beta * self._residuals @ self._residuals
        weight_penalty = alpha * self.weights @ self.weights
        log_normalizer = np.linalg.slogdet(alpha * self._covariance)[1] + row_count * np.log(
            beta / (2 * np.pi)
        )
        effective_size = basis_size - alpha * np.trace(self._covariance)
        gradient = np.array([weight_penalty - effective_size, data_misfit + effective_size - row_count]) / 2
        return float(data_misfit + weight_penalty - log_normalizer) / 2, gradient

    def compute_basis_gradient(self) -> Array:
        """Return the gradient of the negative log marginal likelihood with respect to the basis."""
        gradient: Array = self._beta * (
            self._basis @ self._covariance - np.outer(self._residuals, self.weights)
        )
        return gradient

    def predict(self, basis: Array) -> tuple[Array, Array]:
        """Return the posterior mean and standard deviation, without the noise."""
        return basis @ self.weights, np.sqrt(np.sum(basis @ self._covariance * basis, axis=1))


class AblrNetwork:
    """The shared network. `parameters` holds its flattened layers, then each task's log precisions."""

    def __init__(self, input_count: int, task_count: int, rng: np.random.Generator) -> None:
        # The last row of a layer is its bias.
        self._layer_shapes = [
            (input_size + 1, output_size)
            for input_size, output_size in pairwise((input_count, *_LAYER_SIZES))
        ]
        layers = [
            rng.normal(0, row_count**-0.5, row_count * column_count)
            for row_count, column_count in self._layer_shapes
        ]
        self._layer_ends = list(accumulate(map(len, layers)))
        self._task_count = task_count
        self.parameters: Array = np.concatenate([*layers, np.tile(_INITIAL_LOG_PRECISIONS, task_count)])

    def _unpack_parameters(self, parameters: Array) -> tuple[list[Array], Array]:
        """Return views of the layers and of the log precisions, which have one row per task."""
        *flat_layers, log_precisions = np.split(parameters, self._layer_ends)
        layers = [layer.reshape(shape) for layer, shape in zip(flat_layers, self._layer_shapes, strict=True)]
        return layers, log_precisions.reshape(-1, 2)

    def compute_basis(self, inputs: Array) -> Array:
        layers, _ = self._unpack_parameters(self.parameters)
        return _compute_activations(layers, inputs)[-1]

    def compute_negative_log_likelihood(
        self, parameters: Array, tasks: Sequence[TaskData]
    ) -> tuple[float, Array]:
        """Return the sum over `tasks` and its gradient. Trailing tasks without observations may be omitted."""
        layers, log_precisions = self._unpack_parameters(parameters)
        total = 0.0
        gradient = np.zeros_like(parameters)
        layer_gradients, precision_gradients = self._unpack_parameters(gradient)
        for task_index, task in enumerate(tasks):
            activations = _compute_activations(layers, task.inputs)
            head = BayesianLinearHead(activations[-1], task.targets, log_precisions[task_index])
            value, precision_gradients[task_index] = head.compute_negative_log_likelihood()
            total += value
            output_gradient = head.compute_basis_gradient()
            for depth in reversed(range(len(layers))):
                preactivation_gradient = output_gradient * (1 - activations[depth + 1] ** 2)
                layer_gradients[depth][:-1] += activations[depth].T @ preactivation_gradient
                layer_gradients[depth][-1] += preactivation_gradient.sum(axis=0)
                output_gradient = preactivation_gradient @ layers[depth][:-1].T
        return total, gradient

    def fit(self, tasks: Sequence[TaskData], max_iterations: int) -> None:
        """Continue training from the current parameters."""
        weight_bounds = np.tile([-np.inf, np.inf], (self._layer_ends[-1], 1))
        precision_bounds = np.tile(_LOG_PRECISION_BOUNDS, (self._task_count, 1))
        self.parameters = minimize(
            self.compute_negative_log_likelihood,
            self.parameters,
            args=(tasks,),
            method="L-BFGS-B",
            jac=True,
            bounds=np.vstack([weight_bounds, precision_bounds]),
            options={"maxiter": max_iterations},
        ).x


def _compute_activations(layers: list[Array], inputs: Array) -> list[Array]:
    """Return `inputs`, followed by the output of each layer."""
    activations = [inputs]
    for layer in layers:
        activations.append(np.tanh(activations[-1] @ layer[:-1] + layer[-1]))
    return activations
