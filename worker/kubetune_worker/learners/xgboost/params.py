"""XGBoost's parameters: their names, their defaults and the default space."""

import re
from collections.abc import Mapping

from kubetune_core.records import Params
from kubetune_core.spec import Spec
from kubetune_core.spec.space import Parameter
from kubetune_worker.data.dataset import Schema
from kubetune_worker.learners.xgboost.constraints import resolve_constraints
from kubetune_worker.learners.xgboost.effects import find_unmet_requirement
from kubetune_worker.learners.xgboost.objectives import get_objective
from kubetune_worker.models.impact import is_impact_encoded

DEFAULT_BUDGET = (9, 2187)
# What XGBClassifier and XGBRegressor train when nothing is set.
DEFAULT_ROUNDS = 100

# XGBoost's defaults, except max_cat_to_onehot. By default XGBoost splits off one category at a time, and then a column
# with hundreds of them takes many times the rounds.
DEFAULT_PARAMS: Params = {
    "eta": 0.3,
    "max_depth": 6,
    "min_child_weight": 1,
    "lambda": 1,
    "alpha": 0,
    "gamma": 0,
    "subsample": 1,
    "colsample_bytree": 1,
    "colsample_bylevel": 1,
    "colsample_bynode": 1,
    "booster": "gbtree",
    "grow_policy": "depthwise",
    "max_bin": 256,
    "max_cat_to_onehot": 4,
    "max_delta_step": 0,
    "max_leaves": 2**20,
    "num_parallel_tree": 1,
    "scale_pos_weight": 1,
    "tree_method": "hist",
}

_DEFAULT_SPACE = {
    "eta": Parameter(type="float", low=0.005, high=0.5, log=True),
    "max_depth": Parameter(type="int", low=2, high=16),
    "min_child_weight": Parameter(type="float", low=0.05, high=32, log=True),
    "subsample": Parameter(type="float", low=0.5, high=1),
    "colsample_bytree": Parameter(type="float", low=0.3, high=1),
    "colsample_bynode": Parameter(type="float", low=0.1, high=1, log=True),
    "lambda": Parameter(type="float", low=0.01, high=100, log=True),
    "alpha": Parameter(type="float", low=0.001, high=10, log=True),
}

ALIASES = {
    "learning_rate": "eta",
    "min_split_loss": "gamma",
    "random_state": "seed",
    "reg_alpha": "alpha",
    "reg_lambda": "lambda",
}
PARAMETER_NAMES = {
    *ALIASES,
    *ALIASES.values(),
    "base_score",
    "booster",
    "colsample_bylevel",
    "colsample_bynode",
    "colsample_bytree",
    "device",
    "expectile_alpha",
    "grow_policy",
    "huber_slope",
    "interaction_constraints",
    "max_bin",
    "max_cached_hist_node",
    "max_cat_threshold",
    "max_cat_to_onehot",
    "max_delta_step",
    "max_depth",
    "max_leaves",
    "min_child_weight",
    "monotone_constraints",
    "multi_projection_ratio",
    "multi_strategy",
    "normalize_type",
    "num_parallel_tree",
    "objective",
    "one_drop",
    "quantile_alpha",
    "rate_drop",
    "sample_type",
    "sampling_method",
    "scale_pos_weight",
    "skip_drop",
    "subsample",
    "tree_method",
    "tweedie_variance_power",
    "verbosity",
}


def resolve_aliases[T](params: Mapping[str, T]) -> dict[str, T]:
    return {ALIASES.get(name, name): value for name, value in params.items()}


def get_default_space(fixed_params: Params) -> dict[str, Parameter]:
    return {
        name: parameter
        for name, parameter in _DEFAULT_SPACE.items()
        if name not in resolve_aliases(fixed_params)
    }


def adapt_default_space(
    spec: Spec, schema: Schema, range_factors: Mapping[str, float]
) -> dict[str, Parameter]:
    """Return the default space in the target's units, without the parameters that would have no effect."""
    fixed_params, space = resolve_aliases(spec.learner.fixed_params), {}
    for name, parameter in get_default_space(fixed_params).items():
        if find_unmet_requirement(
            name, _DEFAULT_SPACE, fixed_params, schema, is_impact_encoded(spec, schema)
        ):
            continue
        space[name] = parameter
        if (factor := range_factors.get(name, 1)) != 1:
            assert parameter.low and parameter.high
            # The user cannot know the adapted range, so it includes the start values.
            start_values = [
                value
                for start in spec.search.start_with
                if isinstance(value := start.get(name), int | float) and value > 0
            ]
            bounds = [parameter.low * factor, min(parameter.high * factor, 1e308), *start_values]
            space[name] = Parameter(type="float", low=min(bounds), high=max(bounds), log=True)
    return space


def build_booster_params(
    params: Params, schema: Schema, thread_count: int, seed: int, uses_impact: bool = False
) -> Params:
    class_params = {"num_class": len(schema.classes)} if schema.task == "multiclass" else {}
    # With a seed for each round, continuing from a stage gives exactly the booster of uninterrupted training.
    defaults: Params = {"nthread": thread_count, "seed": seed, "seed_per_iteration": True, **class_params}
    defaults |= {
        "objective": get_objective({}, schema.task),
        "max_cat_to_onehot": DEFAULT_PARAMS["max_cat_to_onehot"],
    }
    explicit_params = {name: value for name, value in resolve_aliases(params).items() if value is not None}
    return resolve_constraints(defaults | explicit_params, schema, uses_impact)


def format_xgboost_error(error: Exception) -> str:
    """Remove the time, the source file and the stack, so that equal failures have equal messages."""
    return re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).split("Stack trace:")[0].strip()).replace("\n", "; ")
