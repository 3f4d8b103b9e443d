"""Decide whether a row at the end of a table aggregates the rows above it, or is a data row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import DecimalMark
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.headers import estimate_number, estimate_numbers, is_placeholder
from kubetune_worker.data.parsing.names import PADDING, normalize_name, strip_padding
from kubetune_worker.data.parsing.numbers import parse_numbers

_TOTAL_LABELS = ("total", "totals", "total:", "grand total", "sum")
_MEAN_LABELS = ("average", "avg", "mean")
_STATISTIC_LABELS = (
    *_MEAN_LABELS,
    "median",
    "min",
    "minimum",
    "max",
    "maximum",
    "count",
    "std",
    "stdev",
    "sd",
)
# The maximum number of rows in a footer, which has the totals, other statistics and notes.
_MAX_FOOTER_ROWS = 8
_COMPARED_COLUMNS = 50
_COMPARED_ROWS = 50
# With fewer rows, a data value may equal the sum or exceed the others by chance.
_MIN_CONCLUSIVE_ROWS = 10


@dataclass
class _ColumnSummary:
    """Statistics of the rows above the last one, and the last row's value."""

    last_value: str
    last_number: float = np.nan
    present_count: int = 0
    number_count: int = 0
    nonzero_count: int = 0
    total: float = 0.0
    max_magnitude: float = 0.0
    contains_last_value: bool = False

    def add_values(self, column: Any, decimal_mark: DecimalMark) -> None:
        counts = pc.value_counts(pc.utf8_trim(column, PADDING))
        values, frequencies = counts.field("values"), counts.field("counts").to_numpy()
        # Parsed together, so that the last value is read with the column's decimal mark.
        texts = pa.concat_arrays([values, pa.array([self.last_value])])
        numbers = parse_numbers(texts, decimal_mark, uses_semicolons=False).numbers
        self.last_number, numbers = float(numbers[-1]), numbers[:-1]
        is_number = np.isfinite(numbers)
        is_present = is_number.copy()
        is_present[~is_number] = [
            not is_placeholder(value) for value in values.filter(~is_number).to_pylist()
        ]
        self.present_count += int(frequencies[is_present].sum())
        self.number_count += int(frequencies[is_number].sum())
        self.nonzero_count += int(frequencies[is_number & (numbers != 0)].sum())
        self.total += float(numbers[is_number] @ frequencies[is_number])
        self.max_magnitude = max(self.max_magnitude, np.abs(numbers[is_number]).max(initial=0))
        self.contains_last_value |= pc.index(pc.utf8_lower(values), self.last_value.lower()).as_py() >= 0

    @property
    def is_numeric(self) -> bool:
        return self.number_count > 0.8 * self.present_count

    def equals_last_number(self, number: float) -> bool:
        """Allow for the rounding of the last value, and for that of the values above it."""
        fraction = re.search(r"[.,](\d+)\D*$", self.last_value)
        tolerance = 0.0
        if not (float(number).is_integer() and self.last_number.is_integer()):
            tolerance = 0.5 * 10.0 ** -(len(fraction[1]) if fraction else 0) * np.sqrt(self.number_count)
        return abs(number - self.last_number) <= min(tolerance, 0.01 * abs(number)) + 1e-9 * abs(number)


def find_footer_candidates(batch: Batch) -> list[int]:
    """Return the ascending indices of the rows that may be aggregates, and have only statistics and notes below."""
    if batch.table.num_columns < 2:
        return []
    label_index = _find_label_index(batch)
    candidates: list[int] = []
    for index in reversed(range(max(batch.row_count - _MAX_FOOTER_ROWS, 0), batch.row_count)):
        label, *values = (
            column[index].as_py() for column in batch.table.columns[label_index:][:_COMPARED_COLUMNS]
        )
        label = normalize_name(label)
        is_statistic = label.removesuffix(":") in _STATISTIC_LABELS
        if label in _TOTAL_LABELS or label.removesuffix(":") in _MEAN_LABELS or _may_hold_sums(batch, index):
            candidates.insert(0, index)
        elif not is_statistic and any(map(strip_padding, values)):
            break
    return candidates


def _may_hold_sums(batch: Batch, index: int) -> bool:
    """Compare a row with a few rows above it, which spares ordinary tables a second pass."""
    sum_count = numeric_count = 0
    for column in batch.table.columns[:_COMPARED_COLUMNS]:
        if (number := estimate_number(column[index].as_py())) is None:
            continue
        if numbers := estimate_numbers(column[max(index - _COMPARED_ROWS, 0) : index].to_pylist()):
            numeric_count += 1
            sum_count += abs(number) > 3 * max(map(abs, numbers)) > 0
    return sum_count > 0 and 3 * sum_count >= numeric_count


def _find_label_index(batch: Batch) -> int:
    """Return the first column with a value in the first or last row: a sheet's table may start in any column."""
    for index, column in enumerate(batch.table.columns):
        if strip_padding(column[0].as_py()) or strip_padding(column[-1].as_py()):
            return index
    return 0


def is_totals_row(
    last_batch: Batch, row: int, all_batches: Iterator[Batch], read_options: ReadOptions
) -> bool:
    """Classify the row with index `row` in `last_batch`.

    Raises:
        InputError: If it is the last row and has a total's label, but its values are ambiguous.
    """
    assert last_batch.line_numbers is not None
    line_number, label_index = last_batch.line_numbers[row], _find_label_index(last_batch)
    values = [strip_padding(column[row].as_py()) for column in last_batch.table.columns]
    other_indices = sorted(range(label_index + 1, len(values)), key=lambda index: not values[index])
    summaries = {
        index: _ColumnSummary(values[index]) for index in [label_index, *other_indices[:_COMPARED_COLUMNS]]
    }
    decimal_mark = read_options.decimal or ("comma" if last_batch.uses_semicolons else "point")
    row_count = 0
    for batch in all_batches:
        assert batch.line_numbers is not None
        earlier_rows = batch.table[: int(np.searchsorted(batch.line_numbers, line_number))]
        if not len(earlier_rows):
            continue
        row_count += len(earlier_rows)
        for index, summary in summaries.items():
            summary.add_values(earlier_rows[index].combine_chunks(), decimal_mark)
    label, *columns = summaries.values()
    if row_count < 2 or (label.contains_last_value and label.last_value):
        return False
    if row < last_batch.row_count - 1 or normalize_name(label.last_value) not in _TOTAL_LABELS:
        return row_count >= _MIN_CONCLUSIVE_ROWS and _has_exact_aggregates(label, columns)
    is_totals = _classify_row(label, columns, row_count)
    if is_totals is None:
        raise InputError(
            f"line {line_number:,} of {last_batch.origin} begins with {label.last_value!r}, but its values do not show "
            "whether it holds totals or data. Delete the line if it holds totals, or else move it above another row"
        )
    return is_totals


def _has_category(column: _ColumnSummary) -> bool:
    return not column.is_numeric and column.contains_last_value and not is_placeholder(column.last_value)


def _has_exact_aggregates(label: _ColumnSummary, columns: list[_ColumnSummary]) -> bool:
    """Return whether the values alone prove that a row holds sums, or means if its label says so."""
    numeric_columns = [
        column for column in (label, *columns) if column.is_numeric and np.isfinite(column.last_number)
    ]
    if normalize_name(label.last_value).removesuffix(":") in _MEAN_LABELS:
        if any(map(_has_category, columns)):
            return False
        return bool(numeric_columns) and all(
            column.equals_last_number(column.total / column.number_count) for column in numeric_columns
        )
    sum_count = sum(
        column.equals_last_number(column.total) and abs(column.last_number) > 3 * column.max_magnitude
        for column in numeric_columns
    )
    return sum_count > 0 and 3 * sum_count >= len(numeric_columns)


def _classify_row(label: _ColumnSummary, columns: list[_ColumnSummary], row_count: int) -> bool | None:
    """Return True for totals, False for data, and None if the evidence is inconclusive."""
    numeric_columns = [column for column in columns if column.is_numeric and np.isfinite(column.last_number)]
    sum_count = sum(
        column.nonzero_count > 1 and column.equals_last_number(column.total) for column in numeric_columns
    )
    has_category = any(map(_has_category, columns))
    has_missing_value = any(
        is_placeholder(column.last_value) and column.present_count == row_count for column in columns
    )
    has_outlier = any(abs(column.last_number) > 3 * column.max_magnitude > 0 for column in numeric_columns)
    is_conclusive = row_count >= _MIN_CONCLUSIVE_ROWS
    if sum_count:
        # A column of positive and negative values may have a sum as small as a data value.
        if (is_conclusive and has_outlier) or (2 * sum_count >= len(numeric_columns) and not has_category):
            return True
        return None
    if label.is_numeric:
        # The label is not a value of its column, unless the numbers there are codes.
        return True if has_missing_value or has_outlier else None
    if has_category:
        return False
    has_means = bool(numeric_columns) and all(
        not column.contains_last_value and column.equals_last_number(column.total / column.number_count)
        for column in numeric_columns
    )
    if has_missing_value and is_conclusive and not any(column.last_value for column in columns):
        return True
    if has_missing_value or (is_conclusive and (has_outlier or has_means)):
        return None
    return False
