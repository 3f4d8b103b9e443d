"""Split rows into the holdout and the cross-validation folds.

The splits are hashed into `Dataset.fingerprint`, so any change in the use of the random generators stops stored
runs from resuming.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kubetune_core.errors import InputError
from kubetune_core.spec.data import Validation
from kubetune_worker.data.dataset import Fold, RowIndices

# Group sizes, as fractions of the smallest partition.
_LARGE_GROUP_FRACTION = 0.02
_HUGE_GROUP_FRACTION = 0.5


@dataclass(frozen=True)
class Splitter:
    """Makes stratified, grouped or time-ordered splits.

    Row indices refer to `groups`, `times` and `strata`. `strata` are class codes, or all zero for a regression.
    """

    validation: Validation
    seed: int
    groups: NDArray[np.intp] | None
    times: NDArray[np.float64] | None

    def split_holdout(self, rows: RowIndices, strata: NDArray[np.intp]) -> RowIndices:
        """Return the subset of `rows` to hold out."""
        fraction = self.validation.holdout
        if not fraction:
            return rows[:0]
        holdout_size = max(round(fraction * len(rows)), 2)
        rng = np.random.default_rng([self.seed, 0])
        if self.times is not None:
            rows = self._sort_by_time(rows)
            (start,) = self._find_time_boundaries(rows, [len(rows) - holdout_size])
            return np.sort(rows[start:])
        if self.groups is not None:
            partitions = self._partition_by_group(rows, strata, np.array([1 - fraction, fraction]), rng)
            return rows[np.flatnonzero(partitions)]
        return np.sort(_shuffle_stratified(rows, strata, rng)[-holdout_size:])

    def select_training_rows(self, rows: RowIndices, test_rows: RowIndices) -> RowIndices:
        """Return the subset of `rows` on which a model that is scored on `test_rows` may be trained."""
        rows = rows[~np.isin(rows, test_rows, kind="table")]
        if self.times is None or not len(test_rows):
            return rows
        rows = self._sort_by_time(rows)
        gap_seconds = self.validation.gap_seconds or 0
        gap_row_count = self.validation.gap if isinstance(self.validation.gap, int) else 0
        end = np.searchsorted(self.times[rows], self.times[test_rows].min() - gap_seconds)
        rows = rows[: max(end - gap_row_count, 0)]
        if self.groups is not None:
            rows = rows[~np.isin(self.groups[rows], self.groups[test_rows])]
        if len(rows) < 2:
            suggestions = []
            if self.validation.gap:
                suggestions.append("a smaller validation.gap")
            if self.groups is not None:
                suggestions.append("orderBy without groupBy")
            suggestions.append("fewer folds")
            raise InputError(
                "validation.orderBy leaves no earlier rows to train on for one of the splits; "
                f"try {' or '.join(suggestions)}"
            )
        return rows

    def split_folds(self, rows: RowIndices, strata: NDArray[np.intp]) -> list[Fold]:
        """Split `rows` into `validation.folds` folds, whose training rows are ordered as `Dataset.folds` requires."""
        if self.times is not None:
            return self._split_folds_by_time(rows)
        fold_count = self.validation.folds
        rng = np.random.default_rng([self.seed, 1])
        if self.groups is not None:
            row_folds = self._partition_by_group(rows, strata, np.full(fold_count, 1 / fold_count), rng)
        else:
            shuffled_indices = rng.permutation(len(rows))
            indices_by_stratum = shuffled_indices[np.argsort(strata[rows[shuffled_indices]], kind="stable")]
            row_folds = np.empty(len(rows), np.intp)
            row_folds[indices_by_stratum] = np.arange(len(rows)) % fold_count
        shuffle_rng = np.random.default_rng([self.seed, 2])
        folds = []
        for fold_index in range(fold_count):
            train = _shuffle_stratified(rows[row_folds != fold_index], strata, shuffle_rng)
            folds.append(Fold(train, np.sort(rows[row_folds == fold_index])))
        return folds

    def _split_folds_by_time(self, rows: RowIndices) -> list[Fold]:
        """Make expanding-window folds: each is scored on one block of rows, and trained on the blocks before it."""
        rows = self._sort_by_time(rows)
        block_count = self.validation.folds + 1
        even_boundaries = [round(len(rows) * index / block_count) for index in range(1, block_count)]
        boundaries = self._find_time_boundaries(rows, even_boundaries)
        blocks = [np.sort(rows[start:end]) for start, end in pairwise([*boundaries, len(rows)])]
        return [Fold(self.select_training_rows(rows, block), block) for block in blocks]

    def _sort_by_time(self, rows: RowIndices) -> RowIndices:
        assert self.times is not None
        return rows[np.argsort(self.times[rows], kind="stable")]

    def _find_time_boundaries(self, sorted_rows: RowIndices, desired_indices: list[int]) -> list[int]:
        """Return the distinct indices nearest to `desired_indices` at which the time changes."""
        assert self.times is not None
        change_indices = np.flatnonzero(np.diff(self.times[sorted_rows])) + 1
        if len(change_indices) < len(desired_indices):
            raise InputError(
                f"validation.orderBy: {self.validation.order_by!r} has too few different values for the holdout "
                f"and {self.validation.folds} folds; at least {self.validation.folds + 2} are required"
            )
        boundaries = []
        start = 0
        for number, desired_index in enumerate(desired_indices, 1):
            # One change is reserved for each remaining boundary.
            end = len(change_indices) - (len(desired_indices) - number)
            nearest = start + int(np.abs(change_indices[start:end] - desired_index).argmin())
            boundaries.append(int(change_indices[nearest]))
            start = nearest + 1
        return boundaries

    def _partition_by_group(
        self,
        rows: RowIndices,
        strata: NDArray[np.intp],
        fractions: NDArray[np.float64],
        rng: np.random.Generator,
    ) -> NDArray[np.intp]:
        """Return each row's partition. No group is split, and a partition has about its fraction of every class."""
        assert self.groups is not None
        _, row_groups, group_sizes = np.unique(self.groups[rows], return_inverse=True, return_counts=True)
        if len(group_sizes) < len(fractions):
            raise InputError(
                f"validation.groupBy: {self.validation.group_by!r} has too few groups for the holdout and "
                f"{self.validation.folds} folds; each requires at least one"
            )
        # A group's stratum is its rarest class, identified by its rank in frequency.
        class_ranks = np.argsort(np.argsort(np.bincount(strata[rows]), kind="stable"))
        group_strata = np.full(len(group_sizes), len(class_ranks))
        np.minimum.at(group_strata, row_groups, class_ranks[strata[rows]])
        shuffled_groups = rng.permutation(len(group_sizes))
        group_partitions = np.empty(len(group_sizes), np.intp)
        partition_sizes = np.zeros(len(fractions))
        for stratum in np.unique(group_strata):
            members = shuffled_groups[group_strata[shuffled_groups] == stratum]
            group_partitions[members] = _assign_groups(group_sizes[members], fractions, partition_sizes)
            partition_sizes += np.bincount(group_partitions[members], group_sizes[members], len(fractions))
        return group_partitions[row_groups]


def _assign_groups(
    group_sizes: NDArray[np.intp], fractions: NDArray[np.float64], previous_sizes: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Return a partition for each group of one stratum.

    Args:
        fractions: The desired fraction of the rows in each partition.
        previous_sizes: Each partition's row count from the previous strata, which breaks ties.
    """
    partitions = np.empty(len(group_sizes), np.intp)
    assigned_sizes = np.zeros(len(fractions))
    relative_sizes = group_sizes / (fractions.min() * group_sizes.sum())
    # Large groups are assigned greedily to the partition that is furthest below its fraction, the huge ones first.
    large_groups = np.flatnonzero(relative_sizes > _LARGE_GROUP_FRACTION)
    sort_keys = np.where(relative_sizes[large_groups] > _HUGE_GROUP_FRACTION, -group_sizes[large_groups], 0)
    for group in large_groups[np.argsort(sort_keys, kind="stable")]:
        partitions[group] = np.lexsort((previous_sizes / fractions, assigned_sizes / fractions))[0]
        assigned_sizes[partitions[group]] += group_sizes[group]
    # Small groups fill the remaining deficits in one vectorized step.
    small_groups = np.flatnonzero(relative_sizes <= _LARGE_GROUP_FRACTION)
    small_sizes = group_sizes[small_groups]
    cumulative_deficits = np.cumsum(np.maximum(fractions * group_sizes.sum() - assigned_sizes, 0))
    midpoints = np.cumsum(small_sizes) - small_sizes / 2
    partitions[small_groups] = np.searchsorted(
        cumulative_deficits, midpoints * cumulative_deficits[-1] / max(int(small_sizes.sum()), 1)
    )
    return partitions


def _shuffle_stratified(rows: RowIndices, strata: NDArray[np.intp], rng: np.random.Generator) -> RowIndices:
    """Shuffle `rows` so that every prefix is stratified, and the first rows include every stratum."""
    rows = rng.permutation(rows)
    stratum_sizes = np.bincount(strata[rows])
    if np.count_nonzero(stratum_sizes) < 2:
        return rows
    rows = rows[np.argsort(strata[rows].astype(np.int16), kind="stable")]
    quantiles = np.concatenate([np.arange(size) / max(size, 1) for size in stratum_sizes.tolist()])
    return rows.take(np.argsort(quantiles, kind="stable"))
