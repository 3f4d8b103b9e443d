"""Detect features that leak the target."""

import numpy as np
from numpy.typing import NDArray

from kubetune_core.errors import InputError
from kubetune_worker.data.dataset import Column, Dataset, RowIndices
from kubetune_worker.data.encoding.roles import ColumnRoles
from kubetune_worker.data.parsing.exact_integers import Numbers

# In fewer rows, an ordinary feature can match the target by chance.
_MIN_ROW_COUNT = 20
# Each test runs first on about this many rows, which rules out most features.
_SAMPLE_SIZE = 2000
# A feature counts as a leak only if an unrelated one would match the target with a lower probability.
_MAX_LOG_PROBABILITY = np.log(1e-6)
# With more categories, one class in each suggests repeated subjects, for which `collect_warnings` proposes groupBy.
_MAX_LEAK_LEVELS = 30
# With fewer distinct values, a feature may be an ordinary indicator, such as "has feathers" for the class "bird".
_MIN_DISTINCT_VALUES = 10


def check_target_leakage(dataset: Dataset, roles: ColumnRoles) -> None:
    """Raise InputError if a feature that is not in `data.keep` is a copy of the target in the training rows."""
    schema, features = dataset.schema, dataset.features
    column_indices = list(range(len(schema.columns)))
    if schema.sparse:
        # A copy is nonzero in at least the rows of the rarest class, which rules out most columns of a wide matrix.
        features = features.tocsc()
        min_nonzero_count = len(dataset.train) // 2
        if schema.classes:
            min_nonzero_count = int(np.unique(dataset.target[dataset.train], return_counts=True)[1].min())
        column_indices = np.flatnonzero(np.diff(features.indptr) >= min_nonzero_count).tolist()
    for index in column_indices:
        column = schema.columns[index]
        if column.source in roles.kept:
            continue
        values = features[:, index].toarray().ravel() if schema.sparse else features[:, index]
        if problem := _describe_leak(column, values, dataset):
            raise InputError(
                f"column {column.source!r} {problem}, so the score would be meaningless. Add it to data.drop "
                "(--drop), or to data.keep (--keep) if it is available at prediction time"
            )


def _describe_leak(column: Column, values: Numbers, dataset: Dataset) -> str | None:
    target, rows = dataset.target, dataset.train
    class_count = len(dataset.schema.classes)
    problem = f"is a copy of the target {dataset.schema.target!r}"
    if class_count and _leaks_by_missingness(values, target, rows):
        return f"{problem}: the class determines whether its value is missing"
    if column.part and not (class_count and column.part == "time"):
        return None
    if class_count and _leaks_by_placeholder(values, target, rows):
        return f"{problem}: it varies in one class, and has one other value in all remaining rows"
    if not class_count and _is_time_index(values, target):
        return None
    if _leaks_target(values, target, rows, is_classification=class_count > 0):
        return problem
    if not class_count and _is_binned_target(values, target, rows):
        return f"{problem}, rounded or binned: each of its values covers a separate range of the target"
    if class_count and _determines_class(values, target, rows, class_count, column.kind == "category"):
        return f"{problem} in more detail: each of its values occurs in only one class"
    return None


def _sample_rows(rows: RowIndices) -> RowIndices:
    return rows[:: max(len(rows) // _SAMPLE_SIZE, 1)]


def _leaks_target(
    values: Numbers, target: NDArray[np.float64], rows: RowIndices, is_classification: bool
) -> bool:
    """Return whether a feature is the target with other labels or, for a regression, in other units."""
    for sample in (_sample_rows(rows), rows):
        present_rows = sample[~np.isnan(values[sample])]
        if 2 * len(present_rows) < len(sample) or len(present_rows) < _MIN_ROW_COUNT:
            return False
        sorted_rows = present_rows[np.lexsort((target[present_rows], values[present_rows]))]
        sorted_values = values[sorted_rows]
        is_increase = sorted_values[1:] > sorted_values[:-1]
        # Halved, so that differences cannot overflow.
        sorted_target = target[sorted_rows] / 2
        distinct_target_count = len(np.unique(target[present_rows]))
        if is_classification:
            if np.diff(sorted_target)[~is_increase].any() or is_increase.sum() >= distinct_target_count:
                return False
        else:
            # Only the first row of each value counts, since a rounded copy has ties.
            is_first = np.concatenate([[True], is_increase])
            steps = np.diff(sorted_target[is_first])
            if not ((steps >= 0).all() or (steps <= 0).all()):
                return False
            distinct_counts = (is_first.sum(), distinct_target_count)
            if min(distinct_counts) < 0.9 * max(distinct_counts):
                return False
    return bool(is_increase.any())


def _is_monotonic(values: Numbers) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _is_evenly_spaced(values: Numbers) -> bool:
    steps = np.diff(values.astype(np.float64) / 2)
    return bool(np.allclose(steps, steps[0], rtol=0.01, atol=0))


def _is_time_index(values: Numbers, target: NDArray[np.float64]) -> bool:
    """Return whether a feature only counts the rows of a monotonic series, such as a cumulative total."""
    return _is_monotonic(target) and _is_evenly_spaced(values) and not _is_evenly_spaced(target)


def _is_binned_target(values: Numbers, target: NDArray[np.float64], rows: RowIndices) -> bool:
    """Return whether a feature's many values partition a regression target into ranges that do not overlap."""
    # In a monotonic series, any period such as the month does so.
    if len(rows) < _MIN_ROW_COUNT or _is_monotonic(target):
        return False
    for sample in (_sample_rows(rows), rows):
        present_rows = sample[~np.isnan(values[sample])]
        sorted_rows = present_rows[np.argsort(target[present_rows], kind="stable")]
        distinct_count = len(np.unique(values[sorted_rows]))
        if (
            2 * len(present_rows) < len(sample)
            or not _MIN_DISTINCT_VALUES <= distinct_count <= len(sorted_rows) / 1.1
        ):
            return False
        # A value with its own range of the target forms one run in this order.
        if np.count_nonzero(values[sorted_rows][1:] != values[sorted_rows][:-1]) >= distinct_count:
            return False
    return True


def _leaks_by_placeholder(values: Numbers, target: NDArray[np.float64], rows: RowIndices) -> bool:
    """Return whether a feature is filled for one class, and is a placeholder such as 0 or 9999-12-31 for the others."""
    for sample in (_sample_rows(rows), rows):
        sample_values, classes = values[sample], target[sample]
        distinct_values, row_counts = np.unique(sample_values, return_counts=True)
        if len(sample) < _MIN_ROW_COUNT or row_counts.max() < _MIN_ROW_COUNT / 2:
            return False
        is_filled = sample_values != distinct_values[row_counts.argmax()]
        if not is_filled.any() or not np.array_equal(is_filled, classes == classes[is_filled.argmax()]):
            return False
    return len(distinct_values) > _MIN_DISTINCT_VALUES


def _determines_class(
    values: Numbers, target: NDArray[np.float64], rows: RowIndices, class_count: int, is_category: bool
) -> bool:
    """Return whether each of a feature's few values occurs in one class only, as with a detailed status."""
    # A threshold on a number with many values is an ordinary strong feature.
    max_levels = max(_MAX_LEAK_LEVELS, 2 * class_count) if is_category else class_count + 2
    for sample in (_sample_rows(rows), rows):
        present_rows = sample[~np.isnan(values[sample])]
        if 2 * len(present_rows) < len(sample) or len(present_rows) < _MIN_ROW_COUNT:
            return False
        _, first_rows, levels = np.unique(values[present_rows], return_index=True, return_inverse=True)
        classes = target[present_rows].astype(np.intp)
        if len(first_rows) > max_levels or (classes != classes[first_rows][levels]).any():
            return False
    log_frequencies = np.log(np.bincount(classes)[classes] / len(classes))
    return bool(log_frequencies.sum() - log_frequencies[first_rows].sum() < _MAX_LOG_PROBABILITY)


def _leaks_by_missingness(values: Numbers, target: NDArray[np.float64], rows: RowIndices) -> bool:
    """Return whether the class determines if a feature is missing, as with a cancellation date."""
    if len(rows) < _MIN_ROW_COUNT:
        return False
    is_present = ~np.isnan(values[rows])
    if is_present.all() or not is_present.any():
        return False
    classes = target[rows].astype(np.intp)
    row_counts = np.bincount(classes)
    present_counts = np.bincount(classes[is_present], minlength=len(row_counts))
    is_exact = ((present_counts == 0) | (present_counts == row_counts)).all()
    if is_exact and len(row_counts) == 2:
        return True
    # An inexact leak must be present in one class only, and in most of its rows.
    class_row_count = row_counts[present_counts > 0].sum()
    if not is_exact and (np.count_nonzero(present_counts) > 1 or 2 * is_present.sum() <= class_row_count):
        return False
    # The hypergeometric probability that all rows with a value fall into these classes.
    draws = np.arange(is_present.sum())
    return bool(np.log((class_row_count - draws) / (len(rows) - draws)).sum() < _MAX_LOG_PROBABILITY)
