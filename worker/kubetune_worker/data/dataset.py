"""The encoded and split table that learners train on, and the schema that describes its encoding."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kubetune_core.records import Record
from kubetune_core.spec.data import ReadOptions, Task
from kubetune_core.state.experiment import DataProfile

RowIndices = NDArray[np.intp]
# A float32 array or SciPy CSR matrix. Categories are codes, and NaN is missing.
Matrix = Any
# In UTC. `time` is fractional days since 1970, and Monday is weekday 0.
DatePart = Literal["time", "month", "day", "weekday", "hour"]
# How a time with two fields, such as 12:30, is parsed. "seconds" is for a typed duration, and accepts plain numbers.
# "months" is for durations such as 6M beside 1Y, whose unit "m" is not minutes.
TimeFormat = Literal["hours:minutes", "minutes:seconds", "seconds", "months"]
DecimalMark = Literal["point", "comma"]
WarningHandler = Callable[[str], None]

_BLOCK_VALUE_COUNT = 2**23


def ignore_warning(message: str) -> None:
    """Discard `message`. This is the default `WarningHandler`."""


class Scaling(Record):
    """A monotonic transform that precedes the cast to float32: `(value - offset) / scale`, unless it has knots."""

    offset: int | float = 0
    scale: float = 1.0
    # Ascending values that map to 1, 2, 3 and so on. Others are interpolated linearly, or clipped.
    knots: list[int | float] = []


class Column(Record):
    """The encoding of one feature."""

    name: str
    kind: Literal["number", "category"]
    # A category's code is its index in this list.
    levels: list[str] = []
    # For a feature that is derived from a date: the source column, and the extracted part.
    date: str | None = None
    part: DatePart | None = None
    # Whether the day preceded the month in training. None if the date format made no difference.
    day_first: bool | None = None
    scaling: Scaling | None = None
    # For numbers with units: the source column, and the unit of this feature's values ("" for none).
    # Each unit of a source column has its own feature, which is missing in the rows of the other units.
    quantity: str | None = None
    unit: str | None = None
    # For times of day and durations, whose feature is in seconds.
    time_format: TimeFormat | None = None

    @property
    def source(self) -> str:
        """The name of the table column that this feature is derived from."""
        return self.date or self.quantity or self.name


class Schema(Record):
    """The fitted state of a `TableEncoder`.

    Its JSON is saved with the model and hashed into `Dataset.fingerprint`. Renaming or reordering a field here,
    in `Column` or in `Scaling` stops stored runs from resuming.
    """

    columns: list[Column]
    target: str
    task: Task
    # A class's code is its index in this list. In a binary task the positive class is 1.
    classes: list[str] = []
    # Whether the features are a sparse matrix, in which XGBoost treats a zero as a missing value.
    sparse: bool = False
    # The settings of `data.read` that also apply to new files.
    read: ReadOptions = ReadOptions()
    # The decimal mark of each source column that had one, and whether semicolons separated the fields.
    decimals: dict[str, DecimalMark] = {}
    semicolons: bool = False
    # The currency symbol or percent sign of each source column that had one. None if that was not recorded.
    symbols: dict[str, str] | None = None
    # The type of the labels in a DataFrame or a typed file, as pandas' `infer_dtype` names it.
    label_type: str | None = None


class Fold(NamedTuple):
    train: RowIndices
    valid: RowIndices


@dataclass(frozen=True)
class Dataset:
    """Encoded features and targets with their splits. Row indices refer to the rows of `features`."""

    schema: Schema
    profile: DataProfile
    fingerprint: str
    features: Matrix
    # Class codes, or the numbers to predict.
    target: NDArray[np.float64]
    weights: NDArray[np.float64] | None
    # Every row outside the holdout, except those that ordered validation excludes before it.
    train: RowIndices
    holdout: RowIndices
    # Every prefix of a fold's training rows is a representative sample: they are shuffled and stratified, or
    # sorted by time for ordered data. The subsets for data fractions are therefore nested.
    folds: list[Fold]
    # Each row's zero-based index in the source, counting the rows without a target too.
    # With `validation.holdoutSource`, a holdout row has its index in that table.
    source_rows: RowIndices
    # With `validation.groupBy`, a code for each row's group.
    groups: NDArray[np.intp] | None = None
    # With `validation.orderBy`, each row's number (its rank beyond 2**53), or its time in seconds.
    times: NDArray[np.float64] | None = None
    # The table columns that could be features, including those that were dropped as empty or as identifiers.
    candidate_columns: list[str] = field(default_factory=list)

    @property
    def is_memory_mapped(self) -> bool:
        """Whether `features` is a read-only mapping of a file. `iter_blocks` reads it in bounded memory."""
        return isinstance(getattr(self.features, "base", None), mmap.mmap)

    def release_pages(self) -> None:
        """Release the resident pages of memory-mapped features."""
        if self.is_memory_mapped:
            self.features.base.madvise(mmap.MADV_DONTNEED)

    def iter_blocks(self, rows: RowIndices) -> Iterator[tuple[RowIndices, Matrix]]:
        """Yield consecutive blocks of the sorted `rows`, each with its features."""
        block_size = max(_BLOCK_VALUE_COUNT // len(self.schema.columns), 1)
        for start in range(0, len(rows), block_size):
            block_rows = rows[start : start + block_size]
            features = self.features[block_rows]
            self.release_pages()
            yield block_rows, features

    def get_fold_rows(self, fold: int, fraction: float) -> RowIndices:
        """Return the sorted training rows of the fold with index `fold` at a data fraction."""
        rows = self.folds[fold].train
        row_count = max(round(fraction * len(rows)), 2 * len(self.schema.classes), 2)
        return np.sort(rows[:row_count])

    def get_weights(self, rows: RowIndices) -> NDArray[np.float64] | None:
        return None if self.weights is None else self.weights[rows]
