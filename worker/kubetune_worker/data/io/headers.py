"""Find the header row of a text file or a sheet, and check that it is one."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.io.limits import check_column_count
from kubetune_worker.data.parsing.names import deduplicate_names, normalize_name, strip_padding

HEADER_SEARCH_LINES = 50
MAX_NAME_REPEATS = 1000
_SAMPLED_COLUMNS = 200
_NUMBER = re.compile(r"[$€£]?([-+]?(?:\d[\d.,]{0,40}|\.\d{1,40})(?:[eE][-+]?\d{1,2})?) ?[%€]?")
# Placeholders that are evidence of neither a name, a unit nor a number.
_PLACEHOLDERS = frozenset(
    ["", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none"]
)


def find_header(
    top_rows: Sequence[Sequence[str]], expected_names: Iterable[str], read_options: ReadOptions
) -> int | None:
    """Return the index of the header among a file's first rows, below any titles, or None if all are blank."""
    if read_options.header_line:
        if read_options.header_line > len(top_rows):
            raise InputError(
                f"data.read.headerLine is {read_options.header_line}, but there are {len(top_rows)} lines"
            )
        return read_options.header_line - 1
    value_counts = [sum(bool(strip_padding(value)) for value in row) for row in top_rows]
    if not any(value_counts):
        return None
    median_count = np.median([count for count in value_counts if count])
    candidate_indices = [index for index, count in enumerate(value_counts) if count > median_count / 2]
    expected_keys = set(map(normalize_name, expected_names))
    # Export metadata, or names for groups of columns, may precede the header.
    for row_index in candidate_indices:
        row = top_rows[row_index]
        for column_index, value in enumerate(row):
            if normalize_name(value) not in expected_keys:
                continue
            # An expected name that recurs in the same column is a data value.
            later_keys = (
                normalize_name(later_row[column_index])
                for later_row in top_rows[row_index + 1 :]
                if len(later_row) > column_index
            )
            if row_index == candidate_indices[0] or expected_keys.isdisjoint(later_keys):
                return row_index
        # The header is not below a full row of distinct values. An index column may be unnamed.
        full_count = max(value_counts) if strip_padding(row[0]) else max(value_counts) - 1
        if len(set(map(strip_padding, row)) - {""}) >= full_count:
            break
    return candidate_indices[0]


def contains_any_name(row: Iterable[str], names: Iterable[str]) -> bool:
    return not set(map(normalize_name, names)).isdisjoint(map(normalize_name, row))


def make_column_names(header: Sequence[str], origin: str) -> list[str]:
    check_column_count(len(header), origin)
    name_counts = Counter(filter(None, map(strip_padding, header)))
    if max(name_counts.values(), default=0) > MAX_NAME_REPEATS:
        name, count = name_counts.most_common(1)[0]
        raise InputError(
            f"the header of {origin} has {count:,} columns named {name[:80]!r}; the limit is {MAX_NAME_REPEATS:,}"
        )
    return deduplicate_names(header)


def check_header(
    top_rows: Sequence[Sequence[str]],
    expected_names: Sequence[str],
    read_options: ReadOptions,
    origin: str,
    line_number: int,
) -> None:
    """Raise InputError if `top_rows[0]`, the header at `line_number`, is evidently a data row."""
    header = top_rows[0]
    if read_options.header_line:
        return
    # In prediction the names of all features are known. In training, a lone target name may equal a value.
    if len(expected_names) > 1 and set(map(normalize_name, expected_names)) <= set(
        map(normalize_name, header)
    ):
        return
    rows = [row for row in top_rows[1:] if len(row) >= len(header) and row != header]
    if _is_data_row(header[:_SAMPLED_COLUMNS], rows):
        excerpt = ", ".join(map(strip_padding, header[:8]))[:80]
        raise InputError(
            f"{origin} has no header: line {line_number} ({excerpt}) holds values like the rows below it. Add a "
            f"first line with the column names, or set data.read.headerLine to {line_number} if these are the names"
        )


def is_placeholder(value: str) -> bool:
    return strip_padding(value).lower() in _PLACEHOLDERS


def estimate_number(value: str) -> float | None:
    """Parse a number well enough to compare magnitudes: its last "." or "," counts as the decimal mark."""
    if not (match := _NUMBER.fullmatch(strip_padding(value))):
        return None
    return float(re.sub(r"\.(?=.*\.)", "", match[1].replace(",", ".")))


def estimate_numbers(values: Iterable[str]) -> list[float]:
    """Return the numbers of a numeric column, or an empty list for any other column."""
    estimates = [estimate_number(value) for value in values if not is_placeholder(value)]
    numbers = [number for number in estimates if number is not None]
    return numbers if len(numbers) >= 0.8 * len(estimates) else []


def _is_data_row(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    numeric_names = []
    name_count = typical_number_count = repeated_text_count = 0
    for index, name in enumerate(header):
        if is_placeholder(name):
            continue
        name_count += 1
        values = [row[index] for row in rows]
        if numbers := estimate_numbers(values):
            if (number := estimate_number(name)) is None:
                return False
            numeric_names.append(number)
            margin = 3 * (max(numbers) - min(numbers))
            if min(numbers) - margin <= number <= max(numbers) + margin:
                typical_number_count += 1
        elif name in values or (re.fullmatch(r"\d[-\d/.:T ]+", name) and _has_same_shape(name, values)):
            repeated_text_count += 1
    if _is_label_sequence(numeric_names, name_count):
        typical_number_count = 0
    return 2 * (typical_number_count + repeated_text_count) > name_count


def _has_same_shape(name: str, values: Sequence[str]) -> bool:
    """Return whether a value differs from `name` only in its digits, as dates and times do."""
    return re.sub(r"\d", "0", name) in (re.sub(r"\d", "0", value) for value in values)


def _is_label_sequence(numbers: Sequence[float], name_count: int) -> bool:
    """Return whether numbers are common column names: pandas' default indices, years, or a measurement scale."""
    if not numbers or len(set(numbers)) < len(numbers):
        return False
    steps = np.diff(numbers)
    is_increasing = len(numbers) >= 2 and bool((steps > 0).all())
    if all(number.is_integer() for number in numbers):
        if all(1800 <= number <= 2200 for number in numbers):
            return True
        if len(numbers) == name_count and sorted(numbers) == list(range(name_count)):
            return True
        # Indices of which some have been dropped.
        if is_increasing and numbers[0] >= 0 and numbers[-1] < 2 * len(numbers):
            return True
    is_evenly_spaced = len(numbers) >= 3 and is_increasing and np.allclose(steps, steps[0])
    is_monotonic = len(numbers) >= 7 and abs(np.sign(steps).sum()) == len(steps)
    return bool(is_evenly_spaced or is_monotonic)
