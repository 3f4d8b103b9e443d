"""Rescale the target and the features, so that a fit does not depend on their magnitude or offset."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import check_array

from kubetune_worker.data.dataset import Matrix
from kubetune_worker.learners.sklearn.aliases import get_components, has_base_class
from kubetune_worker.learners.sklearn.families import get_family, matches_class
from kubetune_worker.learners.sklearn.losses import get_loss_name
from kubetune_worker.metrics import Array
from kubetune_worker.metrics.units import compute_magnitude, summarize_target

# The `if_extreme` modes leave a target of ordinary magnitude in the user's units. The `divide` modes never shift.
TargetMode = Literal["standardize", "standardize_if_extreme", "divide", "divide_if_extreme", "none"]

# Their predictions follow the target's units. scikit-learn's other regressors have penalties, tolerances or priors
# that assume a target of unit variance.
_UNIT_INDEPENDENT_CLASSES = (
    "BaseEnsemble|BaseHistGradientBoosting|BaseDecisionTree|NeighborsBase|MetaEstimatorMixin|Pipeline"
    "|LinearRegression|Dummy|IsotonicRegression"
)
# Outside these limits float32 gradients, or the libraries' absolute tolerances, degrade a fit.
_MIN_TARGET_SPREAD, _MAX_TARGET_SPREAD, _MAX_OFFSET_IN_SPREADS = 1e-2, 1e9, 1e3
_GAP_SAMPLE_ROWS = 1000


def select_target_mode(estimator: Any) -> TargetMode:
    components = get_components(estimator).values()
    losses = {get_loss_name(component) for component in components}
    if losses & {"logistic", "squared_log_error"}:
        return "none"
    if losses & {"poisson", "gamma", "tweedie", "mape"}:
        is_linear = any(matches_class(component, "Poisson|Gamma|Tweedie|MLP") for component in components)
        return "divide" if is_linear else "divide_if_extreme"
    if any(matches_class(component, "TransformedTarget") for component in components):
        return "standardize_if_extreme"
    if "huber" in losses or any(_depends_on_units(component) for component in components):
        return "standardize"
    return "standardize_if_extreme"


def _depends_on_units(estimator: Any) -> bool:
    if get_family(estimator).scales_target:
        return True
    is_library_regressor = type(estimator).__module__.startswith("sklearn.") and has_base_class(
        estimator, "RegressorMixin"
    )
    return is_library_regressor and not matches_class(estimator, _UNIT_INDEPENDENT_CLASSES)


def _compute_offset_and_scale(target: Array, mode: TargetMode) -> tuple[float, float] | None:
    summary = summarize_target(target)
    spread = summary.spread or summary.max_absolute or 1.0
    has_ordinary_scale = _MIN_TARGET_SPREAD <= spread <= _MAX_TARGET_SPREAD
    has_large_offset = abs(summary.median) / _MAX_OFFSET_IN_SPREADS > spread
    if mode == "standardize":
        # StandardScaler's variance would overflow or underflow beyond 1e154 and 1e-154.
        magnitude = compute_magnitude(target)
        return summary.mean, float(np.std(target / magnitude)) * magnitude or spread
    if mode == "standardize_if_extreme" and has_large_offset:
        # The result stays positive, outliers aside, since an unknown estimator may take its logarithm.
        lowest = max(float(target.min()), summary.median - _MAX_OFFSET_IN_SPREADS * spread)
        return lowest - spread, spread
    if mode == "standardize_if_extreme" and not has_ordinary_scale:
        return 0.0, spread
    if mode == "divide" or (mode == "divide_if_extreme" and not has_ordinary_scale):
        return 0.0, abs(summary.mean) or spread
    return None


def fit_target_transform(target: Array, mode: TargetMode) -> Any:
    """Return a fitted TransformedTargetRegressor with a placeholder regressor, or None to keep the target."""
    if (statistics := _compute_offset_and_scale(target, mode)) is None:
        return None
    offset, scale = statistics
    # Estimators predict in their input's float32, which could hold neither the offset nor the magnitude.
    to_float64 = FunctionTransformer(
        inverse_func=check_array,
        inv_kw_args={"dtype": "float64", "ensure_all_finite": False},
        check_inverse=False,
    )
    transform = TransformedTargetRegressor(
        DummyRegressor(), transformer=make_pipeline(StandardScaler(), to_float64), check_inverse=False
    ).fit(np.zeros((2, 1)), [-1.0, 1.0])
    _set_statistics(transform.transformer_[0], np.array([offset]), np.array([scale]))
    return transform


def fit_feature_rescaler(features: Matrix, categories: list[int], *, for_trees: bool) -> Any:
    """Return a fitted step that divides columns of extreme magnitude by powers of two, or None if there are none."""
    exponents = np.frexp(_compute_ranges(features))[1]
    if for_trees and not issparse(features):
        # Trees never split values that differ by less than 1e-7. The gaps decide, because scaling a column down
        # for the sake of one huge value would merge all others.
        gap_exponents = _compute_gap_exponents(features)
        is_extreme = (gap_exponents < -16) | (gap_exponents > 60)
        exponents = np.where(is_extreme, np.maximum(gap_exponents, exponents - 120), 0)
    else:
        # Scalers overflow float32 on huge columns, and take tiny ones for constant.
        exponents = np.where((exponents < -10) | (exponents > 60), exponents, 0)
    exponents[categories] = 0
    if not exponents.any():
        return None
    rescaler = StandardScaler(with_mean=False).fit(np.zeros((2, len(exponents))))
    _set_statistics(rescaler, np.zeros(len(exponents)), np.ldexp(1.0, exponents.clip(-126, 126)))
    return rescaler


def _compute_ranges(features: Matrix) -> Array:
    """Return each column's range, or for a sparse or constant column its largest absolute value."""
    if issparse(features):
        magnitudes = np.zeros(features.shape[1], features.dtype)
        np.fmax.at(magnitudes, features.indices, np.abs(features.data))
        return magnitudes
    maxima = np.fmax.reduce(features, axis=0).astype(float)
    ranges = maxima - np.fmin.reduce(features, axis=0)
    nonzero_ranges: Array = np.where(ranges > 0, ranges, np.nan_to_num(np.abs(maxima)))
    return nonzero_ranges


def _compute_gap_exponents(features: Matrix) -> Array:
    """Return for each column the mean binary exponent of the differences between adjacent distinct values."""
    sample = features[:: max(len(features) // _GAP_SAMPLE_ROWS, 1)]
    gaps = np.diff(np.sort(sample, axis=0).astype(float), axis=0)
    is_gap = gaps > 0
    exponents: Array = np.frexp(gaps)[1].sum(axis=0, where=is_gap) // np.maximum(is_gap.sum(axis=0), 1)
    return exponents


def _set_statistics(scaler: Any, mean: Array, scale: Array) -> None:
    with np.errstate(over="ignore"):
        scaler.mean_, scaler.scale_, scaler.var_ = mean, scale, scale**2
