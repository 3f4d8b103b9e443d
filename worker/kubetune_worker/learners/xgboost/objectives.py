"""XGBoost's objectives: which ones a task takes, on which labels, and the metric that suits each."""

from typing import Any

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.records import Params
from kubetune_core.spec import Spec
from kubetune_core.spec.data import Task
from kubetune_worker.metrics.units import Floats, summarize_target
from kubetune_worker.search_space.space import Dimension

# The prediction is the sum of the trees, in the target's units.
IDENTITY_LINK = (
    "reg:squarederror",
    "reg:linear",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
    "reg:expectileerror",
)
# The prediction is the exponential of that sum.
LOG_LINK = ("count:poisson", "reg:gamma", "reg:tweedie")
LOGISTIC = ("binary:logistic", "reg:logistic")
SQUARED_LOG = ("reg:squaredlog1perror", "reg:squaredlogerror")

# The first is the default. The others give no probabilities or several outputs, or need survival times or queries.
OBJECTIVES: dict[Task, tuple[str, ...]] = {
    "binary": LOGISTIC,
    "multiclass": ("multi:softprob",),
    "regression": (*IDENTITY_LINK, *LOG_LINK, *SQUARED_LOG, *LOGISTIC),
}
# The parameters that define an objective's loss.
LOSS_PARAMETERS = {
    "reg:quantileerror": "quantile_alpha",
    "reg:expectileerror": "expectile_alpha",
    "reg:pseudohubererror": "huber_slope",
    "reg:tweedie": "tweedie_variance_power",
}
DEFAULT_TWEEDIE_POWER = 1.5

_METRICS = {
    "reg:absoluteerror": "mae",
    "reg:pseudohubererror": "mae",
    "count:poisson": "poisson_deviance",
    "reg:gamma": "gamma_deviance",
    "reg:tweedie": f"tweedie_deviance@{DEFAULT_TWEEDIE_POWER}",
    **dict.fromkeys(SQUARED_LOG, "rmsle"),
}
_PARAMETRIZED_METRICS = {
    "reg:quantileerror": "pinball",
    "reg:expectileerror": "expectile",
    "reg:pseudohubererror": "pseudo_huber",
    "reg:tweedie": "tweedie_deviance",
}
# Without an offset, float32 labels resolve a spread down to this fraction of their median.
_MIN_RELATIVE_SPREAD = 2.0**-14
# The logistic hessian is the label's distance from 0 or 1. Below both limits, min_child_weight prevents most splits.
_MIN_LOGISTIC_MEAN, _MIN_LOGISTIC_SUM = 0.005, 100


def get_objective(params: Params, task: Task) -> str:
    return str(params.get("objective") or OBJECTIVES[task][0])


def list_objectives(spec: Spec, task: Task) -> list[str]:
    """Return every objective that a trial may have."""
    if tuned := (spec.space or {}).get("objective"):
        return [get_objective({"objective": value}, task) for value in Dimension("objective", tuned).choices]
    return [get_objective(spec.learner.fixed_params, task)]


def parse_loss_parameter(name: str, value: Any) -> float:
    """Return `value` as a number. XGBoost also accepts it as text, or in a list."""
    try:
        [number] = np.array(value.strip("[]()") if isinstance(value, str) else value, float).ravel()
    except ValueError, TypeError:
        raise InputError(
            f"{name}: expected one number, since a model predicts one value for each row; got {value!r}"
        ) from None
    return float(number)


def choose_metric(spec: Spec, task: Task) -> str | None:
    """Return `spec.metric`, or else the objective's own loss. None stands for the task's default."""
    if spec.metric or task != "regression":
        return spec.metric
    metrics = {_choose_objective_metric(spec, objective) for objective in list_objectives(spec, task)}
    if len(metrics) == 1:
        return metrics.pop()
    if any(metric and metric.startswith(("pinball", "expectile")) for metric in metrics):
        raise InputError(
            "spec.metric: is required, since spec.space.objective mixes a quantile or expectile with other "
            "objectives; for example pinball@0.9 or rmse"
        )
    return None


def _choose_objective_metric(spec: Spec, objective: str) -> str | None:
    if objective not in LOSS_PARAMETERS:
        return _METRICS.get(objective)
    name, metric = LOSS_PARAMETERS[objective], _PARAMETRIZED_METRICS[objective]
    if (value := spec.learner.fixed_params.get(name)) is not None:
        return f"{metric}@{parse_loss_parameter(name, value)}"
    if objective not in _METRICS:
        raise InputError(
            f"spec.metric: is required while {name} is not in spec.learner.params; for example {metric}@0.9"
        )
    return _METRICS[objective]


def get_baseline_params(fixed: Params, tuned: Params) -> Params:
    """Return the parameters that define the loss. The baseline leaves all others at their defaults."""
    names = ("objective", "device", *LOSS_PARAMETERS.values())
    # The last two have no default.
    required = ("objective", "quantile_alpha", "expectile_alpha")
    return {name: fixed[name] for name in names if name in fixed} | {
        name: tuned[name] for name in required if name in tuned
    }


def check_labels(objective: str, column: str, target: Floats) -> None:
    """Refuse a regression target that `objective` is undefined on, or cannot learn."""
    if objective in IDENTITY_LINK:
        return
    low, high, summary = target.min(), target.max(), summarize_target(target)
    if objective in LOGISTIC:
        domain, is_inside = "from 0 to 1", low >= 0 and high <= 1
    elif objective in SQUARED_LOG:
        domain, is_inside = "above -1 and below 1e38", low > -1 and high < 1e38
    elif objective == "reg:gamma":
        domain, is_inside = "above 0", low > 0
    else:
        domain, is_inside = "of at least 0", low >= 0
    if not is_inside:
        raise InputError(
            f"objective {objective} requires a target {domain}, but column {column!r} ranges from {low:g} to {high:g}"
        )
    hessian = min(summary.mean, 1 - summary.mean)
    if (
        summary.spread < _MIN_RELATIVE_SPREAD * abs(summary.median)
        or (objective in SQUARED_LOG and summary.spread < _MIN_RELATIVE_SPREAD**2)
        or (objective in LOGISTIC and hessian < min(_MIN_LOGISTIC_MEAN, _MIN_LOGISTIC_SUM / len(target)))
    ):
        raise InputError(
            f"objective {objective} cannot resolve the differences in column {column!r}, which has a median of "
            f"{summary.median:g} and a spread of {summary.spread:g}; use reg:squarederror"
        )
