"""Drop the rows of a text file or a sheet that are not data: blank rows, rules, units and totals.

Only the file's content decides, so training and prediction drop the same rows.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import RowIndices
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.headers import (
    HEADER_SEARCH_LINES,
    estimate_number,
    estimate_numbers,
    is_placeholder,
)
from kubetune_worker.data.io.totals import find_footer_candidates, is_totals_row
from kubetune_worker.data.parsing.names import PADDING, strip_padding

# With so few columns all values of a row may be missing, and the row must still get a prediction.
MAX_NARROW_COLUMNS = 4
_RULE = re.compile("[:+]?[-=_\u2013\u2014\u2500]+[:+]?")
_SIMPLE_UNIT = (
    r"(?:[kmcdnµμughpt]?(?:m|g|s|l|w|wh|v|a|j|n|pa|hz|b|mol|bar|cal|t)|[%‰°$€£¥#1]|°[cf]|deg ?[cf]?|[cfkhd]"
    r"|(?:sec|second|min|minute|hr|hour|day|week|month|yr|year|mile|meter|metre|gram|lb|degree|dollar|euro|unit"
    r"|point|count|item)s?|mi|ft|in|inch|oz|gal|ha|sq ?ft|mph|kph|mpg|rpm|bpm|b?hp|psi|ppm|ppb|mmhg|cc|rad|pcs"
    r"|percent|pct|usd|eur|gbp|chf|jpy|inr|cad|aud|cny)(?:\^?-?[123]|[²³])?"
)
_UNIT = re.compile(rf"\[.*\]|\(\D.*\)|{_SIMPLE_UNIT}(?:[/*· ]{_SIMPLE_UNIT}){{0,3}}", re.IGNORECASE)


def drop_blank_rows(
    table: Any, line_numbers: RowIndices, has_fields: Callable[[RowIndices], list[bool]] | None = None
) -> tuple[Any, RowIndices]:
    """Return an Arrow table of strings and its line numbers without the rows whose values are all blank.

    Args:
        has_fields: Tells for each given line number whether the line has separators. In a narrow table such a
            row is kept, unless it is at the end.
    """
    row_count = len(line_numbers)
    blank_indices = np.arange(row_count)
    for column in table.columns:
        if not len(blank_indices):
            break
        is_blank = pc.equal(pc.utf8_trim(column.take(blank_indices), PADDING), "").to_numpy()
        blank_indices = blank_indices[is_blank]
    if len(blank_indices) and has_fields and table.num_columns <= MAX_NARROW_COLUMNS:
        is_trailing = blank_indices == np.arange(row_count - len(blank_indices), row_count)
        blank_indices = blank_indices[is_trailing | ~np.array(has_fields(line_numbers[blank_indices]))]
    if not len(blank_indices):
        return table, line_numbers
    kept_indices = np.delete(np.arange(row_count), blank_indices)
    return table.take(kept_indices), line_numbers[kept_indices]


def select_data_rows(
    read_batches: Callable[[], Iterator[Batch]], read_options: ReadOptions
) -> Iterator[Batch]:
    """Yield the batches without subheaders and a footer of totals.

    `read_batches` is called again only to sum the columns of several batches.
    """
    pending_batch, batch_count = None, 0
    candidates: list[int] = []
    for batch in _drop_subheaders(read_batches(), read_options):
        if batch.row_count:
            batch_count += 1
            if pending_batch is not None:
                yield pending_batch
            pending_batch = None
            if candidates := find_footer_candidates(batch):
                pending_batch = batch
                continue
        if pending_batch is None:
            yield batch
    if pending_batch is None:
        return
    for index in candidates:
        all_batches = (
            iter([pending_batch]) if batch_count == 1 else _drop_subheaders(read_batches(), read_options)
        )
        if is_totals_row(pending_batch, index, all_batches, read_options):
            pending_batch = _drop_row(pending_batch, index, "totals")
            while pending_batch.row_count > index:
                pending_batch = _drop_row(pending_batch, index, "a statistic or a note below the totals")
            break
    yield pending_batch


def _drop_subheaders(batches: Iterator[Batch], read_options: ReadOptions) -> Iterator[Batch]:
    """Drop a rule and a row of units below the header, in either order, and later copies of the rule."""
    rule = None
    for batch_index, batch in enumerate(batches):
        if batch_index == 0:
            batch, rule = _drop_leading_subheaders(batch, read_options)
        if rule and batch.row_count and max(map(len, rule)) > 2:
            is_data = np.zeros(batch.row_count, bool)
            for column, value in zip(batch.table.columns, rule, strict=True):
                is_data |= pc.not_equal(pc.utf8_trim(column, PADDING), value).to_numpy()
            batch = _take_rows(batch, np.flatnonzero(is_data))
        yield batch


def _drop_leading_subheaders(batch: Batch, read_options: ReadOptions) -> tuple[Batch, list[str] | None]:
    """Return the first batch without up to two subheaders, and the values of the rule if there is one."""
    rule = None
    for _ in range(2):
        if batch.row_count and _starts_with_rule(batch, read_options):
            rule = _get_row(batch, 0)
            batch = _drop_row(batch, 0, "only dashes")
        elif batch.row_count and _starts_with_units(batch, read_options):
            batch = _drop_row(batch, 0, "units")
        else:
            break
    return batch, rule


def _starts_with_rule(batch: Batch, read_options: ReadOptions) -> bool:
    values = set(_get_row(batch, 0)) - {""}
    if not values or not all(map(_RULE.fullmatch, values)) or values <= set(read_options.missing or ()):
        return False
    if max(map(len, values)) > 2:
        return True
    if batch.table.num_columns == 1:
        return False
    # One or two dashes also stand for a missing value.
    for column in batch.table[1:].columns:
        if not values.isdisjoint(
            pc.utf8_trim(column.filter(pc.less(pc.utf8_length(column), 9)), PADDING).unique().to_pylist()
        ):
            assert batch.line_numbers is not None
            raise InputError(
                f"line {batch.line_numbers[0]:,} of {batch.origin} holds only {min(values)!r}, which also occurs in "
                "later rows, so it may be a rule below the header or a row of missing values. Delete the line, or "
                f"add {min(values)!r} to data.read.missing to keep it"
            )
    return True


def _starts_with_units(batch: Batch, read_options: ReadOptions) -> bool:
    """Return whether numeric columns start with names of units, and no column starts with one of its values."""
    unit_count = other_word_count = 0
    for column in batch.table.columns:
        first_value = strip_padding(column[0].as_py())
        if is_placeholder(first_value) or first_value in (read_options.missing or ()):
            continue
        if estimate_number(first_value) is not None:
            return False
        later_values = [strip_padding(value) for value in column[1:HEADER_SEARCH_LINES].to_pylist()]
        if first_value in later_values:
            return False
        if not estimate_numbers(later_values):
            continue
        if _UNIT.fullmatch(first_value):
            unit_count += 1
        else:
            other_word_count += 1
    return unit_count > 0 and unit_count >= other_word_count


def _get_row(batch: Batch, index: int) -> list[str]:
    return [strip_padding(column[index].as_py()) for column in batch.table.columns]


def _take_rows(batch: Batch, indices: RowIndices) -> Batch:
    assert batch.line_numbers is not None
    return replace(batch, table=batch.table.take(indices), line_numbers=batch.line_numbers[indices])


def _drop_row(batch: Batch, index: int, description: str) -> Batch:
    assert batch.line_numbers is not None
    warning = f"Line {batch.line_numbers[index]:,} of {batch.origin} holds {description}, and is dropped."
    return replace(
        _take_rows(batch, np.delete(np.arange(batch.row_count), index)), warnings=[*batch.warnings, warning]
    )
