"""The loss that a regressor minimizes, under one name for all libraries, and the metric that suits it."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from kubetune_core.errors import InputError
from kubetune_worker.learners.sklearn.aliases import has_base_class, join_path
from kubetune_worker.learners.sklearn.families import matches_class
from kubetune_worker.learners.xgboost.objectives import (
    DEFAULT_TWEEDIE_POWER,
    OBJECTIVES,
    parse_loss_parameter,
)

# In each estimator that has one of these, the first selects the loss.
_LOSS_PARAMETERS = ("objective", "loss", "criterion")
_LOSS_SPELLINGS = {
    "absolute_error": ("l1", "mae", "regression_l1", "mean_absolute_error", "reg:absoluteerror"),
    "quantile": ("reg:quantileerror",),
    "expectile": ("reg:expectileerror",),
    "poisson": ("count:poisson",),
    "gamma": ("reg:gamma",),
    "tweedie": ("reg:tweedie",),
    "huber": ("fair", "reg:pseudohubererror"),
    "mape": ("mean_absolute_percentage_error",),
    "squared_log_error": ("reg:squaredlogerror", "reg:squaredlog1perror"),
    "logistic": (
        "cross_entropy",
        "xentropy",
        "cross_entropy_lambda",
        "xentlambda",
        "binary",
        "reg:logistic",
        "binary:logistic",
    ),
}
# By loss, the names that its quantile, expectile or power has in different estimators. The first match counts.
_SHAPE_PARAMETERS = {
    "quantile": ("quantile", "quantile_alpha", "alpha"),
    "expectile": ("expectile_alpha",),
    "tweedie": ("power", "tweedie_variance_power"),
}
_METRICS = {
    "absolute_error": "mae",
    "huber": "mae",
    "poisson": "poisson_deviance",
    "gamma": "gamma_deviance",
    "mape": "neg_mean_absolute_percentage_error",
    "squared_log_error": "rmsle",
}
_LIGHTGBM_DEFAULT_QUANTILE = 0.9


def _get_loss_parameter(estimator: Any) -> str | None:
    return next((name for name in _LOSS_PARAMETERS if hasattr(estimator, name)), None)


def get_loss_name(estimator: Any) -> str | None:
    """Return a key of `_LOSS_SPELLINGS`, or None for squared error and for unknown losses."""
    for name in ("Quantile", "Poisson", "Gamma", "Huber"):
        if matches_class(estimator, name):
            return name.lower()
    if matches_class(estimator, "Tweedie"):
        return "tweedie" if estimator.power > 0 or estimator.link == "log" else None
    parameter = _get_loss_parameter(estimator)
    value = getattr(estimator, parameter) if parameter else None
    return next((name for name, spellings in _LOSS_SPELLINGS.items() if value in (name, *spellings)), None)


def _get_final_step(estimator: Any) -> tuple[str, Any]:
    """Return the path of the estimator that makes the predictions, and that estimator."""
    path = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        path = join_path(path, name)
    return path, estimator


def _get_shape_parameter(estimator: Any) -> str | None:
    params = estimator.get_params(deep=False)
    return next(
        (name for name in _SHAPE_PARAMETERS.get(get_loss_name(estimator) or "", ()) if name in params), None
    )


def get_loss_params(regressor: Any) -> dict[str, Any]:
    """Return the parameters that define what `regressor` predicts, such as a mean or a quantile."""
    path, estimator = _get_final_step(regressor)
    if get_loss_name(estimator) is None:
        return {}
    params = estimator.get_params(deep=False)
    names = (_get_loss_parameter(estimator), _get_shape_parameter(estimator))
    return {join_path(path, name): params[name] for name in names if name and name in params}


def list_loss_variants(regressor: Any, candidates: Mapping[str, Sequence[Any]]) -> list[Any]:
    """Return the final step of `regressor` with each loss that the `candidates` for its parameters allow."""
    path, estimator = _get_final_step(regressor)
    all_names = {*_LOSS_PARAMETERS, *(name for names in _SHAPE_PARAMETERS.values() for name in names)}
    # Only the first and last values, since `alpha` is usually a penalty with many.
    values_by_name = {
        name: values if name in _LOSS_PARAMETERS or len(values) == 1 else [values[0], values[-1]]
        for name in sorted(all_names)
        if (values := candidates.get(join_path(path, name)))
    }
    return [
        clone(estimator).set_params(**dict(zip(values_by_name, combination, strict=True)))
        for combination in product(*values_by_name.values())
    ]


def check_loss(estimator: Any) -> None:
    """Refuse a loss whose predictions are not one value for each row in the target's units."""
    objective = getattr(estimator, "objective", None)
    if (
        has_base_class(estimator, "XGBModel")
        and isinstance(objective, str)
        and objective not in OBJECTIVES["regression"]
    ):
        raise InputError(
            f"spec.learner: a regression task takes objective {', '.join(OBJECTIVES['regression'])}; got {objective!r}"
        )
    if get_loss_name(estimator) in ("quantile", "expectile"):
        _get_shape(estimator)


def _get_shape(estimator: Any) -> float:
    loss, name = get_loss_name(estimator), _get_shape_parameter(estimator)
    if name and (value := estimator.get_params(deep=False)[name]) is not None:
        return parse_loss_parameter(name, value)
    if loss == "tweedie":
        return DEFAULT_TWEEDIE_POWER
    if has_base_class(estimator, "LGBMModel"):
        return _LIGHTGBM_DEFAULT_QUANTILE
    raise InputError(
        f"spec.learner.params: the {loss} loss requires {name or f'{loss}_alpha'}, for example 0.9"
    )


def _get_metric_name(estimator: Any) -> str | None:
    match loss := get_loss_name(estimator):
        case "quantile":
            return f"pinball@{_get_shape(estimator)}"
        case "expectile":
            return f"expectile@{_get_shape(estimator)}"
        case "tweedie":
            power = _get_shape(estimator)
            return f"tweedie_deviance@{min(power, 2.0)}" if power >= 1 else None
    return _METRICS.get(loss or "")


def select_loss_metric(variants: Sequence[Any]) -> str | None:
    """Return the metric that suits every one of `list_loss_variants`. None stands for the task's default."""
    metrics = {_get_metric_name(estimator) for estimator in variants}
    if len(metrics) == 1:
        return metrics.pop()
    if any(metric and metric.startswith(("pinball", "expectile")) for metric in metrics):
        raise InputError(
            "spec.metric: is required, since spec.space varies which quantile or expectile is predicted; "
            "for example pinball@0.9 or rmse"
        )
    return None
