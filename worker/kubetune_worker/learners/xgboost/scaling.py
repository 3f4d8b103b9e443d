"""Convert labels, parameters and boosters between the user's units and those that XGBoost trains in."""

import json
from dataclasses import dataclass

import numpy as np
import xgboost

from kubetune_core.records import Params
from kubetune_worker.data.dataset import Dataset
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.xgboost import objectives
from kubetune_worker.metrics.units import (
    IDENTITY,
    TargetSummary,
    TargetTransform,
    choose_unit,
    summarize_target,
)
from kubetune_worker.models.ubjson import parse_ubjson

_FLOAT32 = np.finfo(np.float32)
# A booster sums its trees in float32. Within these limits it can do so in the user's units.
_MIN_EXPORT_SCALE, _MAX_EXPORT_VALUE, _MAX_EXPORT_OFFSET_RATIO = 2.0**-100, 2.0**124, 2**13
# Under a log link, XGBoost raises a base_score below 1e-6 to that value when it loads the model.
_MIN_LOG_LINK_EXPORT_SCALE = 1e-4


@dataclass(frozen=True)
class Scaling:
    # Of the training rows. None if the target is used as it is.
    summary: TargetSummary | None = None

    def get_transform(self, params: Params) -> TargetTransform:
        objective = objectives.get_objective(params, "regression")
        if self.summary and objective in objectives.IDENTITY_LINK:
            return self.summary.standardize()
        if self.summary and objective in objectives.LOG_LINK:
            return TargetTransform(choose_unit(self.summary.mean))
        return IDENTITY

    def _get_exponents(self, params: Params) -> dict[str, float]:
        """Return the power of the target's unit that each parameter is measured in."""
        objective = objectives.get_objective(params, "regression")
        if objective not in objectives.LOG_LINK:
            return {"alpha": 1, "gamma": 2, "max_delta_step": 1, "huber_slope": 1}
        tweedie_power = float(params.get("tweedie_variance_power") or objectives.DEFAULT_TWEEDIE_POWER)
        variance_power = {"count:poisson": 1, "reg:gamma": 2, "reg:tweedie": tweedie_power}[objective]
        return dict.fromkeys(("alpha", "gamma", "lambda", "min_child_weight"), 2 - variance_power)

    def get_range_factors(self, params: Params) -> dict[str, float]:
        """Return the factors for `Learner.range_factors`."""
        if not self.summary:
            return {}
        scale, exponents = self.get_transform(params).scale, self._get_exponents(params)
        factors = {name: scale ** exponents.get(name, 0) for name in ("alpha", "lambda", "min_child_weight")}
        # The L1 penalty is compared with gradients, which under a nonlinear link may be small at any scale.
        objective = objectives.get_objective(params, "regression")
        if objective not in objectives.IDENTITY_LINK:
            size = self.summary.mean if objective in objectives.LOG_LINK else 1 + abs(self.summary.mean)
            factors["alpha"] *= choose_unit(min(self.summary.spread / size, 1))
        return factors

    def convert_params(self, params: Params) -> Params:
        """Return parameters with the same effect on the transformed labels as `params` have on the target."""
        converted, transform = dict(params), self.get_transform(params)
        if self.summary and params.get("objective") in objectives.SQUARED_LOG:
            # The deprecated reg:squaredlogerror has the same loss, but makes no split on labels above about 30.
            converted["objective"] = objectives.SQUARED_LOG[0]
        if transform == IDENTITY:
            return converted
        for name, exponent in self._get_exponents(params).items():
            if params.get(name):
                # In two steps, since the square of the scale may overflow.
                root = transform.scale ** (exponent / 2)
                converted[name] = _clip_to_float32(float(params[name]) / root / root)
        if params.get("base_score") is not None:
            base_score = objectives.parse_loss_parameter("base_score", params["base_score"])
            converted["base_score"] = float(transform.encode(np.array(base_score)))
        return converted

    def export_booster(
        self, booster: xgboost.Booster, params: Params
    ) -> tuple[xgboost.Booster, TargetTransform]:
        """Return a booster in the user's units if float32 allows, and the transform that it still needs."""
        transform = self.get_transform(params)
        if (
            self.summary is None
            or transform == IDENTITY
            or transform.scale < _MIN_EXPORT_SCALE
            or self.summary.max_absolute > _MAX_EXPORT_VALUE
            or abs(transform.offset) > _MAX_EXPORT_OFFSET_RATIO * self.summary.spread
        ):
            return booster, transform
        is_identity_link = objectives.get_objective(params, "regression") in objectives.IDENTITY_LINK
        if not is_identity_link and transform.scale < _MIN_LOG_LINK_EXPORT_SCALE:
            return booster, transform
        content = booster.save_raw("ubj")
        learner = parse_ubjson(content)["learner"]
        if is_identity_link:
            for tree in learner["gradient_booster"]["model"]["trees"]:
                tree["base_weights"] *= transform.scale
                # A leaf keeps its value in place of a threshold.
                tree["split_conditions"][tree["left_children"] < 0] *= transform.scale
        base_score = np.array(json.loads(learner["learner_model_param"]["base_score"]), np.float32)
        exported = xgboost.Booster(model_file=content)
        exported.set_param({"base_score": transform.decode(base_score).item(), "nthread": params["nthread"]})
        return exported, IDENTITY


def fit_scaling(config: LearnerConfig, dataset: Dataset) -> Scaling:
    if dataset.schema.task != "regression" or not config.normalize_units:
        return Scaling()
    return Scaling(summarize_target(dataset.target[dataset.train]))


def _clip_to_float32(value: float) -> float:
    """Clip `value`, since XGBoost refuses a parameter that overflows or underflows."""
    return float(np.sign(value) * np.clip(abs(value), 2 * float(_FLOAT32.tiny), float(_FLOAT32.max) / 2))
