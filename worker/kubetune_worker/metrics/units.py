"""Rescaling of targets and weights, so that neither a fit nor a score depends on their units."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Default hyperparameters suit a target whose spread is in this range.
_MIN_ORDINARY_SIZE, _MAX_ORDINARY_SIZE = 0.25, 256
# A median up to this many spreads from zero leaves 16 of float32's 24 bits for the differences.
_MAX_OFFSET_RATIO = 2**8
# Sums of labels up to this many spreads can be squared in float32.
_MAX_OUTLIER_RATIO = 2**40


def compute_magnitude(values: Floats) -> float:
    """Return the largest power of two up to the largest absolute value. Division by it is exact."""
    return float(np.ldexp(0.5, np.frexp(np.abs(values).max(initial=0))[1]))


def compute_mean(values: Floats) -> float:
    """Compute the mean, even if the sum overflows float64."""
    magnitude = compute_magnitude(values)
    return float(np.mean(values / magnitude)) * magnitude


def normalize_weights(weights: Floats) -> Floats:
    """Scale `weights` to a mean of 1, so that regularization is as strong as without weights."""
    return weights / (compute_mean(weights) or 1)


def choose_unit(size: float) -> float:
    """Return 1 for a size that needs no rescaling, and otherwise the largest power of two up to it."""
    if size == 0 or _MIN_ORDINARY_SIZE <= size < _MAX_ORDINARY_SIZE:
        return 1.0
    return compute_magnitude(np.array(size))


class TargetTransform(NamedTuple):
    """target = label * scale + offset, where the labels are what a model is fitted on."""

    scale: float = 1.0
    offset: float = 0.0

    def encode(self, target: Floats) -> Floats:
        return target if self == IDENTITY else (target - self.offset) / self.scale

    def decode(self, labels: NDArray[Any]) -> NDArray[Any]:
        return labels if self == IDENTITY else labels.astype(np.float64) * self.scale + self.offset


IDENTITY = TargetTransform()


class TargetSummary(NamedTuple):
    median: float
    # The typical distance from the median. Outliers hardly change it.
    spread: float
    mean: float
    max_absolute: float

    def standardize(self) -> TargetTransform:
        """Return a transform to labels whose differences float32 resolves; the identity for an ordinary target."""
        offset = self.median if abs(self.median) > _MAX_OFFSET_RATIO * self.spread else 0.0
        return TargetTransform(choose_unit(self.spread), offset)


def summarize_target(target: Floats) -> TargetSummary:
    magnitude = compute_magnitude(target)
    scaled = target / magnitude
    median = float(np.quantile(scaled, 0.5, method="lower"))
    distances = np.abs(scaled[scaled != median] - median)
    spread = max(np.median(distances), distances.max() / _MAX_OUTLIER_RATIO) if len(distances) else 0
    return TargetSummary(
        median * magnitude, float(spread) * magnitude, compute_mean(target), float(np.abs(target).max())
    )
