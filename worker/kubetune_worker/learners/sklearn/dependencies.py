"""Parameters that have an effect only for some values of other parameters."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from kubetune_core.records import Params
from kubetune_worker.learners.sklearn.aliases import has_base_class, join_path
from kubetune_worker.learners.sklearn.families import matches_class


class Dependency(NamedTuple):
    parents: tuple[str, ...]
    # Takes one value for each parent, which is None if the parent is not set.
    is_met: Callable[..., bool]
    description: str


def _require_values(parent: str, *values: object) -> Dependency:
    return Dependency(
        (parent,), lambda value: value in values, f"{parent} is {' or '.join(map(repr, values))}"
    )


def _forbid_values(parent: str, *values: object) -> Dependency:
    description = f"{parent} is not {' or '.join(map(repr, values))}"
    return Dependency((parent,), lambda value: value not in values, description)


def _require_depth(leaf_parameter: str) -> Dependency:
    def limits_leaves(leaf_count: int | None, depth: int | None) -> bool:
        return not leaf_count or depth is None or depth <= 0 or leaf_count < 2 ** min(depth, 64)

    return Dependency(
        (leaf_parameter, "max_depth"), limits_leaves, f"{leaf_parameter} is below 2 ** max_depth"
    )


_GOSS = Dependency(
    ("boosting_type", "data_sample_strategy"),
    lambda *values: "goss" in values,
    "data_sample_strategy is 'goss'",
)
_BAGGING = Dependency(
    ("boosting_type", "data_sample_strategy", "subsample_freq"),
    lambda boosting, strategy, frequency: "goss" not in (boosting, strategy) and bool(frequency),
    "subsample_freq is above 0 and GOSS is off",
)
BAGGING_FRACTIONS = ("subsample", "pos_bagging_fraction", "neg_bagging_fraction")

# By class name pattern, and then by the dependent parameters' names, separated by spaces.
_DEPENDENCIES: dict[str, dict[str, Dependency]] = {
    "SVC|SVR|NuSVC|NuSVR": {
        "gamma": _forbid_values("kernel", "linear", "precomputed"),
        "degree": _require_values("kernel", "poly"),
        "coef0": _require_values("kernel", "poly", "sigmoid"),
    },
    "KernelRidge": {
        "gamma": _forbid_values("kernel", "linear", "cosine"),
        "degree": _require_values("kernel", "poly", "polynomial"),
    },
    "KNeighbors|RadiusNeighbors": {"p": _require_values("metric", "minkowski")},
    "LogisticRegression": {"alpha": _require_values("C", "deprecated", None)},
    "SGD": {
        "alpha": Dependency(
            ("penalty", "learning_rate"),
            lambda penalty, schedule: penalty is not None or schedule == "optimal",
            "penalty is not None or learning_rate is 'optimal'",
        ),
        "l1_ratio": _require_values("penalty", "elasticnet"),
        "penalty": _forbid_values("alpha", 0),
        "eta0": _forbid_values("learning_rate", "optimal"),
        "power_t": _require_values("learning_rate", "invscaling"),
        "epsilon": _require_values("loss", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"),
        "validation_fraction": _require_values("early_stopping", True),
    },
    "ElasticNet": {"l1_ratio": _forbid_values("alpha", 0)},
    "MLP": {
        "learning_rate_init batch_size": _forbid_values("solver", "lbfgs"),
        "learning_rate momentum nesterovs_momentum": _require_values("solver", "sgd"),
        "power_t": _require_values("learning_rate", "invscaling"),
        "beta_1 beta_2 epsilon": _require_values("solver", "adam"),
        "activation": _forbid_values("hidden_layer_sizes", [], ()),
        "validation_fraction": _require_values("early_stopping", True),
    },
    "HistGradientBoosting": {
        "max_leaf_nodes": _require_depth("max_leaf_nodes"),
        "validation_fraction n_iter_no_change tol": _forbid_values("early_stopping", False),
        "quantile": _require_values("loss", "quantile"),
    },
    "GradientBoosting": {
        "alpha": _require_values("loss", "huber", "quantile"),
        "validation_fraction tol": _forbid_values("n_iter_no_change", None),
    },
    "LGBM": {
        "num_leaves": _require_depth("num_leaves"),
        " ".join(BAGGING_FRACTIONS): _BAGGING,
        "subsample_freq": Dependency(
            BAGGING_FRACTIONS,
            lambda *fractions: any(fraction not in (None, 1) for fraction in fractions),
            "subsample is below 1",
        ),
        "top_rate other_rate": _GOSS,
        "drop_rate max_drop skip_drop uniform_drop xgboost_dart_mode": _require_values(
            "boosting_type", "dart"
        ),
        "learning_rate": _forbid_values("boosting_type", "rf", "random_forest"),
        "linear_lambda": _require_values("linear_tree", True, "true"),
        "alpha": _require_values("objective", "huber", "quantile"),
        "fair_c": _require_values("objective", "fair"),
        "poisson_max_delta_step": _require_values("objective", "poisson"),
        "tweedie_variance_power": _require_values("objective", "tweedie"),
    },
    "XGB|XGBRF": {"max_bin": _forbid_values("tree_method", "exact")},
}


def find_unmet_dependency(
    component: Any, parameter_path: str, candidates: Mapping[str, Sequence[Any]]
) -> str | None:
    """Describe a condition for the parameter to have an effect that no combination of `candidates` meets."""
    component_path, _, name = parameter_path.rpartition("__")
    for pattern, dependencies in _DEPENDENCIES.items():
        for names, dependency in dependencies.items():
            if name in names.split() and matches_class(component, pattern):
                values = [
                    candidates.get(join_path(component_path, parent), [None]) for parent in dependency.parents
                ]
                if not any(dependency.is_met(*combination) for combination in product(*values)):
                    return dependency.description
    return None


def get_implied_params(components: Mapping[str, Any], params: Params) -> Params:
    """Return `subsample_freq` 1 where LightGBM would otherwise ignore a bagging fraction in `params`."""
    implied_params: Params = {}
    for path, component in components.items():
        if has_base_class(component, "LGBMModel") and not component.subsample_freq:
            component_params = component.get_params()
            fractions = [
                params.get(join_path(path, name), component_params.get(name)) for name in BAGGING_FRACTIONS
            ]
            strategies = [
                params.get(join_path(path, name), component_params.get(name)) for name in _GOSS.parents
            ]
            # LightGBM refuses bagging together with GOSS.
            if any(fraction not in (None, 1) for fraction in fractions) and not _GOSS.is_met(*strategies):
                implied_params[join_path(path, "subsample_freq")] = 1
    return implied_params


def find_unused_xgboost_params(component: Any, class_count: int) -> set[str]:
    """Return the parameters of an XGBoost wrapper that XGBoost reports as unused."""
    import xgboost

    params = {name: value for name, value in component.get_xgb_params().items() if value is not None}
    # These refer to the table's columns, which the sample lacks.
    for name in ("monotone_constraints", "interaction_constraints"):
        params.pop(name, None)
    params |= {"validate_parameters": True, "verbosity": 1, "device": "cpu"}
    if class_count > 2:
        params |= {"objective": "multi:softprob", "num_class": class_count}
    # An invalid value is reported by the trial that has it.
    with (
        warnings.catch_warnings(record=True, action="always") as records,
        suppress(xgboost.core.XGBoostError),
    ):
        xgboost.Booster(params, [xgboost.DMatrix(np.zeros((2, 1)), [0, 1], nthread=1)]).save_config()
    messages = [str(record.message) for record in records if "are not used" in str(record.message)]
    return set(re.findall(r'"(\w+)"', " ".join(messages)))
