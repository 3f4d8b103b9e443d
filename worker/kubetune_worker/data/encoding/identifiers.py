"""Detect columns that only identify rows."""

import re

import numpy as np

from kubetune_worker.data.dataset import RowIndices
from kubetune_worker.data.parsing.exact_integers import Numbers, subtract
from kubetune_worker.data.parsing.text_column import TextColumn

IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid|index|idx)$|^(id[_ ]|unnamed: \d+$|row ?_?n))|[a-z](Id|ID)$"
)
# In fewer rows, an ordinary feature can be unique by chance.
_MIN_ROW_COUNT = 20
# This many rows rule out nearly every column.
_SAMPLE_SIZE = 1000


def is_identifier_column(name: str, values: Numbers | TextColumn, rows: RowIndices) -> bool:
    """Return whether a column is nearly unique text, or unique integers that are dense or named like an ID."""
    if len(rows) < _MIN_ROW_COUNT:
        return False
    if isinstance(values, TextColumn):
        return values.compute_distinct_fraction() > 0.95 and 2 * len(values.texts) > len(rows)
    if not _are_unique_integers(values[rows[:_SAMPLE_SIZE]]):
        return False
    numbers = values[rows]
    if not _are_unique_integers(numbers):
        return False
    # Halved, so that the difference cannot overflow.
    half_range = float(subtract(numbers.max() / 2, numbers.min() / 2))
    return bool(IDENTIFIER_NAME.search(name)) or 2 * half_range < 1.25 * len(values)


def _are_unique_integers(numbers: Numbers) -> bool:
    if not np.isfinite(numbers).all() or (numbers.real % 1).any():
        return False
    return len(np.unique(numbers)) == len(numbers)
