"""The input encoding, the budget and the default space of common estimators."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kubetune_core.records import Params
from kubetune_core.spec.space import Parameter


@dataclass(frozen=True)
class EstimatorFamily:
    # `scaled`: imputed, standardized and one-hot encoded. `codes`: missing values kept, categories as codes.
    inputs: Literal["scaled", "codes"] = "scaled"
    # Where penalties and step sizes are in the target's units, no default space could suit every target.
    scales_target: bool = False
    budget_parameter: str | None = None
    budget: tuple[int, int] = (11, 297)
    # Parameters that an estimator lacks are skipped.
    space: dict[str, Parameter] = field(default_factory=dict)
    settings: Params = field(default_factory=dict)
    # Values to try first, where the estimator's own default is poor.
    default_params: Params = field(default_factory=dict)
    uses_threads: bool = True


def _log_range(low: float, high: float) -> Parameter:
    return Parameter(type="float", low=low, high=high, log=True)


def _int_range(low: int, high: int) -> Parameter:
    return Parameter(type="int", low=low, high=high, log=True)


def _fraction_range(low: float) -> Parameter:
    return Parameter(type="float", low=low, high=1)


def _make_choice(*values: Any) -> Parameter:
    return Parameter(type="choice", values=list(values))


def _make_linear_family(**space: Parameter) -> EstimatorFamily:
    return EstimatorFamily(scales_target=True, space=space, settings={"max_iter": 1000}, uses_threads=False)


# By the name of the class, without the suffix Classifier or Regressor.
_FAMILIES = {
    "HistGradientBoosting": EstimatorFamily(
        inputs="codes",
        budget_parameter="max_iter",
        budget=(27, 729),
        space={
            "learning_rate": _log_range(0.02, 0.4),
            "max_leaf_nodes": _int_range(4, 256),
            "min_samples_leaf": _int_range(2, 100),
            "l2_regularization": _log_range(0.001, 30),
            "max_features": _fraction_range(0.2),
        },
        # The search selects the round count. The estimator's own early stopping would set a tenth of the rows aside.
        settings={"early_stopping": False},
    ),
    "LGBM": EstimatorFamily(
        inputs="codes",
        budget_parameter="n_estimators",
        budget=(27, 729),
        space={
            "learning_rate": _log_range(0.02, 0.4),
            "num_leaves": _int_range(4, 256),
            "min_child_samples": _int_range(2, 100),
            "reg_lambda": _log_range(0.001, 30),
            "colsample_bytree": _fraction_range(0.3),
        },
        settings={"verbose": -1},
    ),
    "RandomForest|ExtraTrees": EstimatorFamily(
        inputs="codes",
        budget_parameter="n_estimators",
        space={"max_features": _log_range(0.05, 1), "min_samples_leaf": _int_range(1, 32)},
    ),
    "MLP": EstimatorFamily(
        scales_target=True,
        budget_parameter="max_iter",
        budget=(9, 243),
        space={
            "hidden_layer_sizes": _make_choice([32], [128], [64, 64], [256, 128]),
            "activation": _make_choice("relu", "tanh"),
            "alpha": _log_range(1e-5, 3),
            "learning_rate_init": _log_range(2e-4, 0.03),
        },
    ),
    "SVC|SVR": EstimatorFamily(
        scales_target=True,
        space={"C": _log_range(0.03, 300), "gamma": _log_range(1e-4, 3), "epsilon": _log_range(0.01, 0.5)},
    ),
    "LogisticRegression": _make_linear_family(alpha=_log_range(0.01, 1e4)),
    "LinearSVC|LinearSVR": _make_linear_family(C=_log_range(1e-4, 100)),
    "Ridge": _make_linear_family(alpha=_log_range(1e-3, 1e4)),
    "Lasso|ElasticNet": replace(
        _make_linear_family(alpha=_log_range(1e-5, 1), l1_ratio=_fraction_range(0.05)),
        default_params={"alpha": 0.01},
    ),
    "SGD": _make_linear_family(alpha=_log_range(1e-6, 0.1), penalty=_make_choice("l2", "l1", "elasticnet")),
}


def _matches_name(class_name: str, pattern: str) -> bool:
    return bool(re.fullmatch(f"({pattern})(Classifier|Regressor)?", class_name))


def matches_class(estimator: Any, pattern: str) -> bool:
    """Return whether `pattern`, with an optional Classifier or Regressor, matches any of its classes' names."""
    return any(_matches_name(base.__name__, pattern) for base in type(estimator).__mro__)


def get_family(estimator: Any) -> EstimatorFamily:
    for base_class in type(estimator).__mro__:
        for pattern, family in _FAMILIES.items():
            if _matches_name(base_class.__name__, pattern):
                return family
    return EstimatorFamily(
        budget_parameter="n_estimators" if "n_estimators" in estimator.get_params() else None
    )
