"""Validate a spec's XGBoost parameters before the search."""

import json
import warnings
from collections.abc import Iterator

import numpy as np
import xgboost

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.records import Params
from kubetune_core.spec import Spec
from kubetune_worker.data.dataset import Dataset, Schema
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.xgboost import objectives
from kubetune_worker.learners.xgboost.effects import find_unmet_requirement
from kubetune_worker.learners.xgboost.params import (
    ALIASES,
    PARAMETER_NAMES,
    build_booster_params,
    format_xgboost_error,
    resolve_aliases,
)
from kubetune_worker.learners.xgboost.scaling import Scaling
from kubetune_worker.models.impact import is_impact_encoded
from kubetune_worker.search_space.space import Dimension, generate_extreme_params

_ADVICE_BY_RESERVED_NAME = {
    **dict.fromkeys(("n_estimators", "num_boost_round", "num_round", "nrounds"), "set search.budget"),
    **dict.fromkeys(("n_jobs", "nthread"), "set workers.resources.requests.cpu"),
    "early_stopping_rounds": "the search picks the number of rounds, within search.budget",
    "enable_categorical": "set learner.encoding",
    "eval_metric": "set spec.metric",
    "num_class": "it comes from the data",
}


def check_params(config: LearnerConfig, dataset: Dataset, scaling: Scaling) -> None:
    spec, schema = config.spec, dataset.schema
    is_objective_tuned = "objective" in (spec.space or {})
    for objective in objectives.list_objectives(spec, schema.task):
        if objective not in (allowed := objectives.OBJECTIVES[schema.task]):
            raise InputError(
                f"spec.{'space' if is_objective_tuned else 'learner.params'}.objective: a {schema.task} task takes "
                f"objective {' or '.join(allowed)}, got {objective!r}"
            )
    _check_names(spec)
    for path, params in _list_settings(spec):
        try:
            _check_values(params, config, schema, scaling)
        except xgboost.core.XGBoostError as error:
            raise InputError(f"{path}: XGBoost refuses this: {format_xgboost_error(error)}") from None
        except (InputError, ValueError, TypeError) as error:
            raise InputError(f"{path}: {error}") from None
    # The space of a run from version 0.1.0 is frozen, so a refusal would only prevent it from resuming.
    if config.normalize_units:
        _check_effects(spec, schema)
        if schema.task == "regression":
            rows = np.arange(len(dataset.target)) if spec.validation.refit_on_all else dataset.train
            for objective in objectives.list_objectives(spec, schema.task):
                objectives.check_labels(objective, schema.target, dataset.target[rows])


def _check_names(spec: Spec) -> None:
    paths: dict[str, str] = {}
    for section, names in (("learner.params", spec.learner.params), ("space", spec.space or {})):
        for name in names:
            path = f"spec.{section}.{name}"
            if name in _ADVICE_BY_RESERVED_NAME:
                raise InputError(f"{path}: is not set here; {_ADVICE_BY_RESERVED_NAME[name]}")
            if name not in PARAMETER_NAMES:
                raise InputError(
                    f"{path}: XGBoost has no such parameter; {format_suggestion(name, sorted(PARAMETER_NAMES))}"
                )
            if (other_path := paths.setdefault(ALIASES.get(name, name), path)) != path:
                raise InputError(f"{path}: is the same parameter as {other_path}; keep one")


def _list_settings(spec: Spec) -> Iterator[tuple[str, Params]]:
    """Yield the extreme settings, each with a value for the tuned parameters that an objective requires."""
    space = spec.space or {}
    required = {
        name: Dimension(name, space[name]).decode(0.5)
        for name in ("quantile_alpha", "expectile_alpha")
        if name in space
    }
    for path, params in generate_extreme_params(spec):
        yield path, required | params


def _check_values(params: Params, config: LearnerConfig, schema: Schema, scaling: Scaling) -> None:
    if params.get("booster") == "gblinear":
        raise InputError("booster may be gbtree or dart; for a linear model use learner type sklearn")
    uses_impact = is_impact_encoded(config.spec, schema)
    has_categories = any(column.kind == "category" for column in schema.columns)
    if params.get("tree_method") == "exact" and has_categories and not uses_impact:
        raise InputError("tree_method exact takes no categories; set learner.encoding to impact")
    objective = objectives.get_objective(params, schema.task)
    for name in ("quantile_alpha", "expectile_alpha"):
        if params.get(name) is not None:
            objectives.parse_loss_parameter(name, params[name])
        elif objectives.LOSS_PARAMETERS.get(objective) == name:
            raise InputError(f"objective {objective} requires {name}, such as {name}: 0.9")
    booster_params = scaling.convert_params(build_booster_params(params, schema, 1, 0, uses_impact))
    feature_count = len(booster_params.get("monotone_constraints", ())) or 1
    sample = xgboost.DMatrix(np.zeros((2, feature_count)), [1, 1], nthread=1)
    with warnings.catch_warnings(action="ignore"):
        booster = xgboost.Booster(booster_params, [sample])
        booster.save_config()
        # Some combinations are only refused in training. The feature indexes of constraints are already checked.
        booster.set_param({"device": "cpu", "interaction_constraints": ""})
        booster.update(sample, 0)


def _check_effects(spec: Spec, schema: Schema) -> None:
    space, fixed = resolve_aliases(spec.space or {}), resolve_aliases(spec.learner.fixed_params)
    for name in spec.space or {}:
        reason = find_unmet_requirement(
            ALIASES.get(name, name), space, fixed, schema, is_impact_encoded(spec, schema)
        )
        if reason:
            raise InputError(
                f"spec.space.{name}: has no effect {reason}; remove it, or use `when` to restrict it to the "
                "trials in which it has one"
            )


def check_gpu_training(device: str) -> None:
    """Train one round on `device`: with a driver that is too old, XGBoost only warns and uses the CPU."""
    try:
        with warnings.catch_warnings(action="ignore"):
            booster = xgboost.train({"device": device}, xgboost.DMatrix([[0], [1]], [0, 1], nthread=1), 1)
            actual = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    except xgboost.core.XGBoostError as error:
        raise InputError(
            f"spec.learner: XGBoost cannot train on {device}: {format_xgboost_error(error)}"
        ) from None
    if actual != device:
        cuda_version = ".".join(map(str, xgboost.build_info()["CUDA_VERSION"]))
        raise InputError(
            f"spec.learner: device is cuda, but XGBoost falls back from {device} to {actual}. It is built for CUDA "
            f"{cuda_version}; install an NVIDIA driver that supports that version, or use device cpu"
        )
