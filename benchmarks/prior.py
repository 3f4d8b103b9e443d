"""Fit the boosting sampler's prior to benchmarks/prior_records.json, and write it to the worker's prior.json.

python -m benchmarks.prior
"""

import json
from pathlib import Path

import numpy as np

from benchmarks.prior_records import META_FEATURE_NAMES, RECORDS_FILE, sample_portfolio
from kubetune_worker.samplers import prior
from kubetune_worker.samplers.meta_features import MetaFeatures

# A table whose log errors have a larger standard deviation is scaled down to this one.
_MAX_ERROR_STD = 0.12
# A table has half the weight if its log errors deviate by this much from a smooth surface. On nearly solved tables
# they are mostly noise.
_HALF_WEIGHT_NOISE = 0.025
# A record's noise variance, relative to the kernel's variance, is this times its learning rate.
_NOISE_PER_LEARNING_RATE = 0.75
_RIDGE_PENALTY = 4
_COMPONENT_COUNT = 8


def compute_centered_logs(tables, key):
    logs = np.log(np.add([table[key] for table in tables], 1e-4))
    return logs - logs.mean(axis=1, keepdims=True)


def fit_prior(excluded_file=None):
    """Return the prior's coefficients, fitted without `excluded_file` and its subsamples."""
    records = json.loads(RECORDS_FILE.read_text())
    tables = [record for name, record in records.items() if name.split("/")[0] != excluded_file]
    portfolio = np.array([[params[name] for name in prior.REGION] for params in sample_portfolio()])
    log_errors, log_seconds = (
        compute_centered_logs(tables, "errors"),
        compute_centered_logs(tables, "seconds"),
    )
    kernel = prior.compute_kernel(portfolio, portfolio)
    inverse_kernel = np.linalg.inv(kernel + _NOISE_PER_LEARNING_RATE * np.diag(portfolio[:, 0]))
    noise = (log_errors - log_errors @ inverse_kernel @ kernel).std(axis=1)
    table_weights = 1 / (1 + (noise / _HALF_WEIGHT_NOISE) ** 2)
    table_weights /= table_weights.mean()
    log_errors *= np.minimum(_MAX_ERROR_STD / log_errors.std(axis=1, keepdims=True), 1)

    # A ridge regression of each configuration's results on the tables' meta-features.
    regressors = np.array(
        [
            MetaFeatures(**{name: table[name] for name in META_FEATURE_NAMES}).to_regressors()
            for table in tables
        ]
    )
    mean_regressors = table_weights @ regressors / len(tables)
    design = np.column_stack([np.ones(len(tables)), regressors - mean_regressors])
    penalty = np.diag([0] + [_RIDGE_PENALTY] * len(mean_regressors))
    ridge_operator = np.linalg.solve(design.T * table_weights @ design + penalty, design.T * table_weights)
    residuals = (log_errors - design @ ridge_operator @ log_errors) * np.sqrt(table_weights / len(tables))[
        :, None
    ]

    # The residuals are smoothed first, or the principal components would be those of the noise.
    directions = np.linalg.svd(residuals @ inverse_kernel @ kernel)[0].T[:_COMPONENT_COUNT]
    coefficients = {
        "meta_features": np.array([regressors.min(axis=0), mean_regressors, regressors.max(axis=0)]),
        "portfolio": portfolio,
        "error": ridge_operator @ log_errors @ inverse_kernel,
        "seconds": ridge_operator @ log_seconds @ inverse_kernel,
        "error_components": directions @ residuals @ inverse_kernel,
    }
    return {key: values.round(5).tolist() for key, values in coefficients.items()}


if __name__ == "__main__":
    text = json.dumps(fit_prior()).replace("[[", "[\n[").replace("], ", "],\n")
    Path(prior.__file__).with_suffix(".json").write_text(text + "\n")
