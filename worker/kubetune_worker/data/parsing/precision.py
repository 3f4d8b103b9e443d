"""Test whether float32 represents a column of numbers well enough for learning."""

import numpy as np
from numpy.typing import NDArray

from kubetune_worker.data.parsing.exact_integers import Numbers, subtract

MAX_FLOAT32_INTEGER = 2**24
# scikit-learn's trees and scalers ignore differences below about 1e-7, whatever the magnitude.
MIN_SPREAD = 2.0**-14
# Leaves a margin below float32's 3.4e38 for sums and for larger values in new rows.
MAX_MAGNITUDE = 1e30
_SAMPLE_SIZE = 2000
# The fractions of distinct values that may merge. A large column always has a few merges by chance, and
# adjacent measurements are interchangeable, while adjacent codes are not.
_MAX_MERGED_MEASUREMENTS = 0.1
_MAX_MERGED_CODES = 0.001


def needs_float64(numbers: NDArray[np.float64]) -> bool:
    """Return whether one batch of a column must keep its precision until the whole column has been read."""
    if np.fmax.reduce(np.abs(numbers), initial=0) > MAX_FLOAT32_INTEGER:
        return True
    if np.array_equal(numbers, numbers.astype(np.float32), equal_nan=True):
        return False
    sample = take_sample(numbers[np.isfinite(numbers)])
    # Other batches may differ from a constant one in the last digits.
    return sample.min() == sample.max() or not fits_float32(sample, sample)


def take_sample(numbers: Numbers) -> Numbers:
    return numbers[:: max(len(numbers) // _SAMPLE_SIZE, 1)]


def compute_spread(sorted_values: Numbers) -> float:
    """Return half the range of the central 80% of `sorted_values`, which outliers do not affect."""
    margin = len(sorted_values) // 10
    return float(subtract(sorted_values[-1 - margin] / 2, sorted_values[margin] / 2))


def fits_float32(numbers: Numbers, transformed: Numbers, *, strict: bool = False) -> bool:
    """Return whether `transformed` keeps the finite `numbers` distinct in float32, at a magnitude that learners accept.

    Args:
        strict: Tolerate only chance merges. This suits a column that is transformed in any case.
    """
    magnitude = float(np.abs(transformed).max())
    if magnitude > MAX_MAGNITUDE or 0 < magnitude < 1 / MAX_MAGNITUDE:
        return False
    # Large integers may be codes, of which a sample would miss the rare ones.
    if np.abs(numbers.real).max() > MAX_FLOAT32_INTEGER and not (numbers.real % 1).any():
        distinct_count = len(np.unique(numbers))
        if 2 * distinct_count <= len(numbers):
            merged_count = distinct_count - len(np.unique(transformed.astype(np.float32)))
            if merged_count > _MAX_MERGED_CODES * distinct_count:
                return False
    sample = take_sample(numbers)
    distinct_values, indices = np.unique(sample, return_index=True)
    transformed_values = take_sample(transformed)[indices]
    if 0 < compute_spread(transformed_values.astype(np.float64)) < MIN_SPREAD:
        return False
    is_merged = np.diff(transformed_values.astype(np.float32)) == 0
    if not is_merged.any():
        return True
    if not strict and (distinct_values.real % 1).any():
        # Rounding errors, as between 0.3 and 0.1 + 0.2, are not differences in the data.
        tolerances = np.minimum(
            1e-13 * np.abs(distinct_values.real[1:]), 1e-9 * compute_spread(distinct_values)
        )
        is_merged &= np.diff(distinct_values.real) >= tolerances
    has_codes = strict or 2 * len(distinct_values) <= len(sample)
    max_merged_fraction = _MAX_MERGED_CODES if has_codes else _MAX_MERGED_MEASUREMENTS
    return bool(is_merged.sum() <= max_merged_fraction * len(distinct_values))
