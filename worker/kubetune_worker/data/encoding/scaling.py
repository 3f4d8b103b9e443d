"""Fit and apply monotonic transforms for the numeric features that would lose precision in float32."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kubetune_worker.data.dataset import Scaling
from kubetune_worker.data.parsing.exact_integers import (
    MAX_FLOAT64_INTEGER,
    Numbers,
    from_scalars,
    subtract,
    to_scalar,
)
from kubetune_worker.data.parsing.precision import (
    MAX_FLOAT32_INTEGER,
    MIN_SPREAD,
    compute_spread,
    fits_float32,
    take_sample,
)

MAX_KNOTS = 10_000


def fit_scaling(numbers: Numbers, *, preserve_zero: bool = False) -> Scaling | None:
    """Return the simplest transform after which float32 represents `numbers` well, or None if they need none."""
    if numbers.dtype == np.float32:
        # The column has passed `needs_float64`, so only its spread can be too small, which a sample shows.
        sample = np.unique(take_sample(numbers)).astype(np.float64)
        sample = sample[np.isfinite(sample)]
        if len(sample) and compute_spread(sample) >= MIN_SPREAD:
            return None
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers) or fits_float32(numbers, numbers.real):
        return None
    distinct_values = np.unique(numbers)
    # A power of two, so that the division is exact.
    scale = math.ldexp(0.5, math.frexp(compute_spread(distinct_values) or abs(distinct_values[0].real))[1])
    candidates = [Scaling(scale=scale)]
    if not preserve_zero:
        median = distinct_values[len(distinct_values) // 2]
        candidates.append(Scaling(offset=to_scalar(median), scale=scale))
    for scaling in candidates:
        if fits_float32(numbers, apply_scaling(numbers, scaling), strict=True):
            return scaling
    return _make_rank_scaling(distinct_values)


def apply_scaling(numbers: Numbers, scaling: Scaling | None) -> Numbers:
    if scaling is None:
        return numbers.real
    if not np.iscomplexobj(numbers):
        numbers = numbers.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if not scaling.knots:
            return _divide_differences(numbers, from_scalars([scaling.offset])[0], scaling.scale, 0.0)
        knots = from_scalars(scaling.knots)
        lower_indices = np.clip(np.searchsorted(knots, numbers, side="right") - 1, 0, len(knots) - 2)
        lower_knots = knots[lower_indices]
        fractions = _divide_differences(numbers, lower_knots, knots[lower_indices + 1], lower_knots)
    # Ranks start at 1, since a sparse matrix does not store 0.
    ranks = lower_indices + 1 + np.clip(np.nan_to_num(fractions), 0, 1)
    return np.where(np.isfinite(numbers), ranks, numbers.real)


def needs_exact_integers(scaling: Scaling | None) -> bool:
    """Return whether the training values differed in digits that float64 does not represent."""
    if scaling is None:
        return False
    if scaling.knots:
        return len(set(map(float, scaling.knots))) < len(scaling.knots)
    return (
        abs(scaling.offset) >= MAX_FLOAT64_INTEGER
        and isinstance(scaling.offset, int)
        and math.ulp(scaling.offset) > scaling.scale / 16
    )


def merge_scalings(scalings: Sequence[Scaling]) -> Scaling | None:
    """Combine the transforms that several parties fitted to the same column."""
    if not scalings:
        return None
    first_scaling = scalings[0]
    if all(
        not scaling.knots and abs(scaling.offset - first_scaling.offset) <= 256 * scaling.scale
        for scaling in scalings
    ):
        return first_scaling
    knots: list[int | float] = []
    for scaling in scalings:
        # An affine transform has most of its values within a few `scale` of its offset.
        steps = scaling.scale * np.array([-256.0, -16, -2, 0, 2, 16, 256])
        if scaling.knots:
            knots += scaling.knots
        elif abs(scaling.offset) >= MAX_FLOAT32_INTEGER and scaling.scale >= 1:
            knots += [int(scaling.offset) + int(step) for step in steps]
        else:
            knots += (scaling.offset + steps).tolist()
    return _make_rank_scaling(np.unique(from_scalars(knots)))


def _divide_differences(a: Any, b: Any, c: Any, d: Any) -> NDArray[np.float64]:
    """Compute (a - b) / (c - d), also where a difference exceeds the range of float64."""
    numerators, denominators = subtract(a, b), subtract(c, d)
    is_overflow = np.isinf(numerators) | np.isinf(denominators)
    if not is_overflow.any():
        return numerators / denominators
    quotients_of_halves = (np.real(a) / 2 - np.real(b) / 2) / (np.real(c) / 2 - np.real(d) / 2)
    return np.where(is_overflow, quotients_of_halves, numerators / denominators)


def _make_rank_scaling(distinct_values: Numbers) -> Scaling:
    knot_count = min(len(distinct_values), MAX_KNOTS)
    indices = np.linspace(0, len(distinct_values) - 1, knot_count).round().astype(np.intp)
    return Scaling(knots=[to_scalar(knot) for knot in distinct_values[indices]])
